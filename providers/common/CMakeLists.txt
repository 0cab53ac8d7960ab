target_sources(parcelport_objects PRIVATE
    proof.c
    ring.c
    tuner.c)

target_sources(parcelport_objects PRIVATE
    descriptor.c
    proof.c
    ring.c
    tuner.c)

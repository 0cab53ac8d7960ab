target_sources(parcelport_objects PRIVATE
    descriptor.c
    greeting.c
    ring.c
    tuner.c)

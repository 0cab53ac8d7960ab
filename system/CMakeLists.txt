target_sources(parcelport_objects PRIVATE
    descriptors.c
    interfaces.c
    locality.c
    net.c
    waiter.c)

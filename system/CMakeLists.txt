target_sources(parcelport_objects PRIVATE
    locality.c
    waiter.c)

target_sources(parcelport_objects PRIVATE
    rail.c
    traffic.c)

target_sources(parcelport_objects PRIVATE
    devices.c
    filter.c
    selection.c
    spec.c)

target_sources(parcelport_objects PRIVATE
    error.c
    log.c
    settings.c
    settings_load.c
    units.c)

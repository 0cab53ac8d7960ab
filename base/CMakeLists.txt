target_sources(parcelport_objects PRIVATE
    error.c
    heap.c
    json.c
    line.c
    log.c
    long_copy.c
    packed.c
    pool.c
    sigpipe.c
    table.c
    timer.c
    units.c
    settings/affinity.c
    settings/load.c
    settings/provider_list.c
    settings/settings.c
    settings/text.c)

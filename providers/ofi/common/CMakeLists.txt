target_sources(parcelport_objects PRIVATE
    address.c
    buffers.c
    connect_errors.c
    descriptors.c
    domain.c
    library.c
    memory.c
    msg_events.c
    msg_link.c
    msg_listener.c
    msg_rail.c
    pacer.c
    queue.c
    registration_cache.c
    signals.c)

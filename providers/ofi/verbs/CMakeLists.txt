target_sources(parcelport_objects PRIVATE
    heap_registrations.c
    memory.c
    progress.c
    queues.c
    rail.c
    receive_credits.c
    resolver.c
    traffic.c)

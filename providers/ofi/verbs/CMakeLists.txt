add_provider(verbs
    memory.c
    progress.c
    queues.c
    rail.c
    receive_credits.c
    resolver.c
    traffic.c)

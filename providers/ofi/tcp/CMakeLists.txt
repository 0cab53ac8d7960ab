add_provider(tcp
    rail.c
    traffic.c)

target_sources(parcelport_objects PRIVATE
    background.c
    exchange.c
    gap.c
    pollers.c
    port.c
    rails.c
    roll.c
    waiter.c)

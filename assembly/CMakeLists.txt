target_sources(parcelport_objects PRIVATE
    address_exchange.c
    agreement.c
    background.c
    pollers.c
    port.c
    rails.c
    start.c
    unreachable.c
    waiter.c)

target_sources(parcelport_objects PRIVATE
    exchange.c
    pollers.c
    port.c
    rails.c
    roll.c)

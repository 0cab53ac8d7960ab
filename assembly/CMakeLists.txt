target_sources(parcelport_objects PRIVATE
    exchange.c
    port.c)

target_sources(parcelport_objects PRIVATE
    address_exchange.c
    agreement.c
    background.c
    pollers.c
    port.c
    rails.c
    service.c
    service_api.c
    service_caller.c
    service_contact.c
    service_listener.c
    service_rails.c
    service_session.c
    start.c
    unreachable.c
    waiter.c)

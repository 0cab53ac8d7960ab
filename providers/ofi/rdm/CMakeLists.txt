target_sources(parcelport_objects PRIVATE
    control_socket.c
    endpoint.c
    handshake.c
    link.c
    loss_check.c
    offers.c
    rail.c
    receive.c
    registration.c
    selection.c
    send.c
    sleep.c)

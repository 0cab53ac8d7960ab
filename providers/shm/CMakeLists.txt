target_sources(parcelport_objects PRIVATE
    handshake.c
    link.c
    local_memory.c
    mappings.c
    rail.c
    socket.c
    traffic.c
    transfer.c)

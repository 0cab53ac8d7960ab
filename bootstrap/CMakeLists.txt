target_sources(parcelport_objects PRIVATE
    ../system/descriptors.c
    ../system/interfaces.c
    abort.c
    allgather.c
    ancestors.c
    bootstrap.c
    channel.c
    dial.c
    door.c
    launcher.c
    meeting_attend.c
    meeting_host.c
    net.c
    nodelist.c
    pmi.c
    pmix_absent.c
    secret.c
    tree.c
    watch.c
    whereabouts.c)

pkg_check_modules(LIBCRYPTO REQUIRED IMPORTED_TARGET GLOBAL libcrypto)
target_link_libraries(parcelport_dependencies INTERFACE PkgConfig::LIBCRYPTO)
set_property(GLOBAL APPEND PROPERTY PARCELPORT_PRIVATE_LIBS -lcrypto)

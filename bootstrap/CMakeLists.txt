target_sources(parcelport_objects PRIVATE
    abort.c
    allgather.c
    ancestors.c
    atlas.c
    bootstrap.c
    channel.c
    deadline.c
    dial.c
    door.c
    guard.c
    handshake.c
    invitation.c
    knock.c
    launcher.c
    meeting.c
    meeting_attend.c
    meeting_host.c
    mend.c
    news.c
    nodelist.c
    outage.c
    parting.c
    pmi.c
    pprun.c
    root.c
    secret.c
    shape.c
    tree.c
    watch.c
    whereabouts.c)

pkg_check_modules(LIBCRYPTO REQUIRED IMPORTED_TARGET GLOBAL libcrypto)
target_link_libraries(parcelport_dependencies INTERFACE PkgConfig::LIBCRYPTO)
set_property(GLOBAL APPEND PROPERTY PARCELPORT_PRIVATE_LIBS -lcrypto)

# Only PMIx's headers are needed here: the library is loaded at run time.
option(PARCELPORT_PMIX "Start under PMIx launchers, if PMIx's headers are found" ON)
if(PARCELPORT_PMIX)
    pkg_check_modules(PMIX pmix>=3)
endif()
if(PARCELPORT_PMIX AND PMIX_FOUND)
    target_sources(parcelport_objects PRIVATE pmix.c)
    target_include_directories(parcelport_objects SYSTEM PRIVATE ${PMIX_INCLUDE_DIRS})
    set_source_files_properties(pmix.c TARGET_DIRECTORY parcelport_objects
        PROPERTIES COMPILE_DEFINITIONS PPI_PMIX_FOLDER="${PMIX_LIBDIR}")
else()
    target_sources(parcelport_objects PRIVATE pmix_absent.c)
endif()

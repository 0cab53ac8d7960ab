target_sources(parcelport_objects PRIVATE
    abort.c
    allgather.c
    ancestors.c
    atlas.c
    bootstrap.c
    channel.c
    deadline.c
    dial.c
    dispute.c
    door.c
    guard.c
    handshake.c
    invitation.c
    knock.c
    launcher.c
    listing.c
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
    split.c
    tree.c
    watcher.c
    whereabouts.c)

if(with_pmix)
    target_sources(parcelport_objects PRIVATE pmix.c)
    set_source_files_properties(pmix.c TARGET_DIRECTORY parcelport_objects
        PROPERTIES COMPILE_DEFINITIONS PPI_PMIX_FOLDER="${PARCELPORT_LIBPMIX_LIBDIR}")
else()
    target_sources(parcelport_objects PRIVATE pmix_absent.c)
endif()

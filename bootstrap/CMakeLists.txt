target_sources(parcelport_objects PRIVATE
    bootstrap.c
    monitor.c
    exchange/allgather.c
    exchange/exchange.c
    exchange/fixed_root.c
    exchange/locations.c
    exchange/non_root.c
    exchange/published_root.c
    exchange/root.c
    exchange/secret.c
    launchers/environment.c
    launchers/launcher.c
    launchers/nodelist.c
    launchers/pmi.c
    launchers/pprun.c
    launchers/rank_list.c
    launchers/rank_only.c
    launchers/slurm.c
    membership/arbitration.c
    membership/detector.c
    membership/loss_notices.c
    membership/neighbours.c
    membership/outage.c
    membership/partition.c
    membership/repair.c
    membership/shutdown.c
    tree/abort.c
    tree/contact.c
    tree/contact_table.c
    tree/lifeline.c
    tree/reconnect.c
    tree/tree.c)

if(with_pmix)
    target_sources(parcelport_objects PRIVATE launchers/pmix.c)
    set_source_files_properties(launchers/pmix.c TARGET_DIRECTORY parcelport_objects
        PROPERTIES COMPILE_DEFINITIONS PPI_PMIX_FOLDER="${PARCELPORT_LIBPMIX_LIBDIR}")
else()
    target_sources(parcelport_objects PRIVATE launchers/pmix_absent.c)
endif()

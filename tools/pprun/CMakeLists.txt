# Everything but main.c is a library, so that tests can link it too.
add_library(pprun_parts STATIC
    daemon/binding.c
    daemon/daemon.c
    daemon/host_setup.c
    daemon/notification.c
    daemon/program.c
    daemon/rank_output.c
    daemon/ranks.c
    daemon/reaper.c
    daemon/root_port.c
    daemon/timeout_report.c
    frontend/frontend.c
    frontend/output_thread.c
    job/allocation.c
    job/flux.c
    job/hostfile.c
    job/hosts.c
    job/job.c
    job/local_host.c
    job/options.c
    job/slurm.c
    trace/clock_sync.c
    trace/merge.c
    tree/channel.c
    tree/login_throttle.c
    tree/remote_shell.c
    tree/stdin_forwarding.c
    tree/tree.c
    util/buffer.c
    util/poller.c
    util/signals.c
    util/system.c)
target_link_libraries(pprun_parts PUBLIC
    parcelport_internal PkgConfig::PARCELPORT_HWLOC Threads::Threads)

add_executable(pprun main.c)
target_link_libraries(pprun PRIVATE pprun_parts)
# pprun starts once on every host, so it loads only the libraries that it uses.
target_link_options(pprun PRIVATE LINKER:--as-needed)
# A remote login may lack the LD_LIBRARY_PATH that leads to an hwloc outside the system's folders.
set_target_properties(pprun PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
add_executable(parcelport::pprun ALIAS pprun)
install(TARGETS pprun EXPORT parcelport)

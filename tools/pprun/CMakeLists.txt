# All but main, so that tests can link it too.
add_library(pprun_parts STATIC
    daemon/binding.c
    daemon/daemon.c
    daemon/host_setup.c
    daemon/notification.c
    daemon/rank_output.c
    daemon/ranks.c
    daemon/reaper.c
    daemon/timeout_report.c
    frontend/frontend.c
    frontend/output_thread.c
    job/allocation.c
    job/hostfile.c
    job/hosts.c
    job/job.c
    job/options.c
    trace/clock_sync.c
    trace/merge.c
    tree/channel.c
    tree/remote_shell.c
    tree/stdin_forwarding.c
    tree/tree.c
    util/buffer.c
    util/poller.c
    util/system.c)
target_link_libraries(pprun_parts PUBLIC
    parcelport_internal PkgConfig::PARCELPORT_HWLOC Threads::Threads)

add_executable(pprun main.c)
target_link_libraries(pprun PRIVATE pprun_parts)
# It starts once on every host, so it loads none of the library's dependencies that it doesn't use.
target_link_options(pprun PRIVATE LINKER:--as-needed)
add_executable(parcelport::pprun ALIAS pprun)
install(TARGETS pprun EXPORT parcelport)

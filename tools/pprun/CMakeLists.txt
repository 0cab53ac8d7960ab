# All but main, so that tests can link it too.
add_library(pprun_parts STATIC
    alignment.c
    allocation.c
    binding.c
    buffer.c
    channel.c
    daemon.c
    head.c
    hostfile.c
    hosts.c
    input.c
    job.c
    keeper.c
    merge.c
    notice.c
    options.c
    poller.c
    printer.c
    ranks.c
    roll_call.c
    shell.c
    site.c
    stream.c
    system.c
    tree.c)
target_link_libraries(pprun_parts PUBLIC
    parcelport_internal PkgConfig::PARCELPORT_HWLOC Threads::Threads)

add_executable(pprun main.c)
target_link_libraries(pprun PRIVATE pprun_parts)
# It starts once on every host, so it loads none of the library's dependencies that it doesn't use.
target_link_options(pprun PRIVATE LINKER:--as-needed)
add_executable(parcelport::pprun ALIAS pprun)
install(TARGETS pprun EXPORT parcelport)

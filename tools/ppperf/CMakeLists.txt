# All but main, so that tests can link it too.
add_library(ppperf_parts STATIC
    accesses.c batch.c buffers.c calls.c channel.c collectives.c command.c groups.c help.c job.c
    layout.c loopback.c message.c meter.c options.c parcels.c ping_pong.c plan.c report.c run.c
    server.c session.c sockets.c syntax.c team.c test.c trial.c validation.c)
target_include_directories(ppperf_parts PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(ppperf_parts PUBLIC tools_json Threads::Threads)

add_executable(ppperf main.c)
target_link_libraries(ppperf PRIVATE ppperf_parts parcelport)
install(TARGETS ppperf)

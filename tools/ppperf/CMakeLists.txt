add_executable(ppperf calls.c collectives.c main.c meter.c one_sided.c options.c
               parcels.c report.c run.c)
target_link_libraries(ppperf PRIVATE parcelport)
install(TARGETS ppperf)

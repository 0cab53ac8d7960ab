add_executable(ppperf main.c meter.c options.c parcels.c report.c run.c)
target_link_libraries(ppperf PRIVATE parcelport)
install(TARGETS ppperf)

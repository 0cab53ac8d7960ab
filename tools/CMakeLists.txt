add_subdirectory(pprun)
add_subdirectory(ppperf)

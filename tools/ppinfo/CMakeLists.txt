add_executable(ppinfo
    check.c devices.c fabrics.c host.c json.c main.c matrix.c memory.c options.c settings.c
    table.c trial.c)
target_include_directories(ppinfo SYSTEM PRIVATE ${loaded_headers})
target_link_libraries(ppinfo PRIVATE parcelport_internal)
install(TARGETS ppinfo)

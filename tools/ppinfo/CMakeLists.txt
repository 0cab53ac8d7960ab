add_executable(ppinfo
    check.c devices.c fabrics.c host.c main.c matrix.c memory.c options.c settings.c
    table.c trial.c)
target_include_directories(ppinfo SYSTEM PRIVATE ${loaded_headers})
target_link_libraries(ppinfo PRIVATE parcelport_internal tools_json)
install(TARGETS ppinfo)

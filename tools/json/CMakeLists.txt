# With its own copy of the library's escaper, which ppperf cannot reach through the public API.
add_library(tools_json STATIC json.c ${PROJECT_SOURCE_DIR}/base/json.c)
target_include_directories(tools_json PUBLIC . PRIVATE ${PROJECT_SOURCE_DIR})

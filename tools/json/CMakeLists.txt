# It compiles its own copy of base/json.c, because ppperf links only the library's public API.
add_library(tools_json STATIC json.c ${PROJECT_SOURCE_DIR}/base/json.c)
target_include_directories(tools_json PUBLIC . PRIVATE ${PROJECT_SOURCE_DIR})

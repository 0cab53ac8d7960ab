add_library(tools_json STATIC json.c)
target_include_directories(tools_json PUBLIC .)

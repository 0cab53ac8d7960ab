# The benchmark does not link the adapter, so that one binary also measures HPX's own parcelports.
add_executable(actions actions.cpp)
target_link_libraries(actions PRIVATE HPX::hpx)

# An HPX program that uses the installed adapter.
cmake_minimum_required(VERSION 3.21)
project(hello LANGUAGES C CXX)

find_package(parcelport_hpx REQUIRED)
add_executable(hello hello.cpp)
target_link_libraries(hello PRIVATE HPX::wrap_main parcelport::hpx)

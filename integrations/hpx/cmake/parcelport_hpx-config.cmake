# What find_package(parcelport_hpx) reads. It defines parcelport::hpx.
include(CMakeFindDependencyMacro)
find_dependency(parcelport)
find_dependency(HPX)
include("${CMAKE_CURRENT_LIST_DIR}/parcelport_hpx-targets.cmake")

# What find_package(parcelport) reads. It defines parcelport::parcelport,
# parcelport::parcelport_static and parcelport::pprun.
include("${CMAKE_CURRENT_LIST_DIR}/parcelport-targets.cmake")

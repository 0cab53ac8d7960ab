# Decides whether to build the tests, and finds what they need.

if(NOT PROJECT_IS_TOP_LEVEL)
    set(BUILD_TESTING OFF) # For our folders alone.
    return()
endif()

# Someone who only wants the library need not have these, or know how to say so.
if(NOT DEFINED BUILD_TESTING)
    pkg_check_modules(CMOCKA QUIET cmocka)
    find_package(Python3 3.11 QUIET COMPONENTS Interpreter)
    if(NOT CMOCKA_FOUND OR NOT Python3_FOUND)
        message(STATUS "parcelport: the tests need cmocka and Python 3.11, so they are left out")
        return()
    endif()
endif()

option(BUILD_TESTING "Build the tests" ON)
if(BUILD_TESTING)
    pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
    find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)
endif()

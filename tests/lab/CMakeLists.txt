add_python_test(lab test_lab LABELS release-only)

# add_guest_boot(NAME LABEL argument...) is a test that boots the Soft-RoCE guest, with lab.guest.
function(add_guest_boot name label)
    add_test(NAME ${name} COMMAND Python3::Interpreter -B -m lab.guest --timeout 4500 ${ARGN})
    set_tests_properties(${name} PROPERTIES
        ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/tests
        LABELS ${label}
        RUN_SERIAL ON
        SKIP_RETURN_CODE 77
        TIMEOUT 4800)
endfunction()

# A boot is slow, so the guest's tests share one: `guest`, or `guest.soak`.
foreach(boot guest guest.soak)
    add_custom_target(${boot})
    set(list ${PROJECT_BINARY_DIR}/tests/${boot}.list)
    file(GENERATE OUTPUT ${list} CONTENT "$<GENEX_EVAL:$<TARGET_PROPERTY:${boot},TESTS>>")
    add_guest_boot(${boot} release-only --list ${list})
endforeach()
set_property(TEST guest.soak APPEND PROPERTY LABELS soak)

# add_guest_test(NAME [SOAK] COMMAND word...) joins a boot. Name a program as $<TARGET_FILE:target>.
# The test must leave the network as it found it.
function(add_guest_test name)
    cmake_parse_arguments(PARSE_ARGV 1 test SOAK "" COMMAND)
    set(boot guest)
    if(test_SOAK)
        set(boot guest.soak)
    endif()
    list(JOIN test_COMMAND "\t" words)
    set_property(TARGET ${boot} APPEND_STRING PROPERTY TESTS "${name}\t${words}\n")
endfunction()

add_guest_test(lab.devices COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/test_guest.sh devices)
add_guest_test(lab.faults SOAK COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/test_guest.sh faults)

# The Python package, imported from the build tree.
set(PARCELPORT_TORCH_PYTHON "" CACHE FILEPATH "A Python that has torch, for the backend's tests")

set(environment PYTHONPATH=${PROJECT_SOURCE_DIR}/tests:${PROJECT_BINARY_DIR}/python)

function(add_skipped_test name reason)
    add_test(NAME ${name} COMMAND sh -c "echo 'This test needs ${reason}.'; exit 77")
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 LABELS "${ARGN}")
endfunction()

# Takes the test's name, a list of modules, classes or methods, and its labels.
function(add_torch_test name tests)
    if(NOT PARCELPORT_TORCH_PYTHON)
        add_skipped_test(python.${name} "torch, in PARCELPORT_TORCH_PYTHON" ${ARGN})
        return()
    endif()
    list(TRANSFORM tests PREPEND python.)
    add_test(NAME python.${name} COMMAND ${PARCELPORT_TORCH_PYTHON} -B -m unittest -v ${tests})
    set_tests_properties(python.${name} PROPERTIES TIMEOUT 1800 LABELS "${ARGN}"
                         ENVIRONMENT "BUILD_DIR=${PROJECT_BINARY_DIR};${environment}")
endfunction()

# Python itself is not built with a sanitizer, so it has to load gcc's runtime first.
if(PARCELPORT_SANITIZE)
    if(NOT TARGET python_package)
        return()
    endif()
    execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libasan.so
                    OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
    # The runtime looks for the function that throws C++ exceptions, which numpy does, as it starts.
    list(APPEND environment "LD_PRELOAD=${runtime} libstdc++.so.6" ASAN_OPTIONS=detect_leaks=0
                            PYTHONMALLOC=malloc)
elseif(NOT TARGET python_package)
    add_skipped_test(python.package "Python's headers")
    return()
endif()

foreach(name asyncio memory parcels process)
    add_python_test(python.${name} test_${name})
endforeach()
if(PARCELPORT_SANITIZE)
    set_property(TEST python.asyncio python.process PROPERTY LABELS soak)
    return()
endif()

add_python_test(python.manual test_manual.Package LABELS release-only)
add_python_test(python.packaging test_packaging.Checkout LABELS release-only)
add_python_test(python.packaging_from_afar test_packaging.FromAfar)
add_python_test(python.bench test_bench)
set_property(TEST python.packaging_from_afar python.bench PROPERTY LABELS soak release-only)
set_property(TEST python.bench APPEND PROPERTY ENVIRONMENT TORCH_PYTHON=${PARCELPORT_TORCH_PYTHON})

set(classes AsOnGloo.test_empty_large_and_strided_tensors_with_and_without_async_op
            Collectives SendAndRecv Groups Failures StoppedRank)
list(TRANSFORM classes PREPEND test_torch_collectives.)
add_torch_test(torch.collectives "${classes}" release-only)
add_torch_test(torch.dtypes test_torch_collectives.AsOnGloo.test_every_dtype_and_op_that_gloo_takes
               soak release-only)
add_torch_test(torch.training test_torch_training release-only)
add_torch_test(torch.manual test_manual.Torch release-only)
add_torch_test(torch.launchers test_torch_launchers.Slurm release-only)
add_torch_test(torch.more_launchers test_torch_launchers.Others soak release-only)
add_torch_test(torch.suite test_torch_suite.TorchsOwn.test_a_short_set release-only)
add_torch_test(torch.whole_suite test_torch_suite.TorchsOwn.test_all soak release-only)

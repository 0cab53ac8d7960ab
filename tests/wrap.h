/* Stands between the static library and a function that it calls, with no hook in the product. */
#pragma once

/* Declares wrapped_NAME, which the test defines, and real_NAME. The program is linked with
 * wrap_functions() of tests/CMakeLists.txt. Calls from NAME's own file are not diverted. */
#define WRAP(name)                                            \
    __typeof__(name) wrapped_##name __asm__("__wrap_" #name); \
    __typeof__(name) real_##name __asm__("__real_" #name)

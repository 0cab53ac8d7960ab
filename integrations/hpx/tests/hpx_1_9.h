/* Declares what HPX has gained since 1.9.0, which is conda-forge's version. With this header,
 * `tools/dev lint` can compile and lint the adapter against that version, but not link it. */
#pragma once

/* conda-forge's build has neither. */
#define HPX_HAVE_NETWORKING
#define HPX_HAVE_PARCELPORT_COUNTERS

/* That build found these with GCC, and clang-tidy lacks them. */
#include <hpx/config/defines.hpp>
#undef HPX_HAVE_BUILTIN_INTEGER_PACK
#undef HPX_HAVE_CXX17_HARDWARE_DESTRUCTIVE_INTERFERENCE_SIZE

#define allow_zero_copy_receive_optimizations allow_zero_copy_optimizations

namespace hpx::serialization::detail
{
struct allow_zero_copy_receive {
};
} // namespace hpx::serialization::detail

/* Declares what HPX has gained since 1.9.0, which is conda-forge's version. With this header,
 * `tools/dev lint` can compile and lint the adapter against that version, but not link it. */
#pragma once

#include <cstddef>
#include <vector>

/* conda-forge's build has neither. */
#define HPX_HAVE_NETWORKING
#define HPX_HAVE_PARCELPORT_COUNTERS

/* That build found these with GCC, and clang-tidy lacks them. */
#include <hpx/config/defines.hpp>
#undef HPX_HAVE_BUILTIN_INTEGER_PACK
#undef HPX_HAVE_CXX17_HARDWARE_DESTRUCTIVE_INTERFERENCE_SIZE

#define allow_zero_copy_receive_optimizations allow_zero_copy_optimizations

namespace hpx::parcelset
{

class parcel;

template <typename Parcelport, typename Buffer, typename Chunks>
std::vector<parcel> decode_message_with_chunks_zero_copy(Parcelport &, Buffer &, std::size_t,
                                                         Chunks &, std::size_t)
{
    return {};
}

void handle_received_parcels(std::vector<parcel> &&, std::size_t);

} // namespace hpx::parcelset

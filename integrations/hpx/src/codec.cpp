/*
 * One message carries one parcel of HPX's. Its chunks are HPX's zero-copy chunks. Its body is HPX's
 * archive, and then a trailer of 64-bit words:
 *
 *   For each of the archive's parts, in order: twice its size, plus 1 if it is a zero-copy chunk.
 *   The archive's size before compression.
 *   The number of parts, which is 0 if the message has no chunks.
 *
 * A long body with no chunks is sent as a chunk, after an empty body.
 */
#include "codec.h"

#include <hpx/components_base/agas_interface.hpp>
#include <hpx/components_base/pinned_ptr.hpp>
#include <hpx/modules/runtime_local.hpp>
#include <hpx/naming/detail/preprocess_gid_types.hpp>
#include <hpx/parcelset_base/detail/parcel_route_handler.hpp>

#include <asio/error.hpp>

#include <string_view>

#include "failure.h"

namespace parcelport_hpx
{

namespace parcelset = hpx::parcelset;
namespace serialization = hpx::serialization;

namespace
{

/* Smaller chunks travel eagerly on every provider, so the library would have to buffer them while
 * HPX decodes the body. HPX then copies them out of that buffer itself. */
constexpr std::size_t LEAST_PLACED = 64 << 10;
/* From this size on, any provider may send by rendezvous, for which pp_post would copy a body. */
constexpr std::size_t LONG_BODY = 64 << 10;
constexpr std::size_t WORD = sizeof(std::uint64_t);

using part_list = std::vector<serialization::serialization_chunk>;

std::uint32_t flags_of(const parcelset::parcelport &owner)
{
    using flag = serialization::archive_flags;
    const bool is_big = hpx::endian::native == hpx::endian::big;
    auto flags = std::uint32_t(is_big ? flag::endian_big : flag::endian_little);
    if (!owner.allow_array_optimizations())
        flags |= std::uint32_t(flag::disable_array_optimization);
    if (!owner.allow_zero_copy_optimizations())
        flags |= std::uint32_t(flag::disable_data_chunking);
    return flags;
}

bool is_zero_copy(const serialization::serialization_chunk &part)
{
    return part.type_ != serialization::chunk_type::chunk_type_index;
}

#if defined(HPX_HAVE_PARCELPORT_COUNTERS)
parcelset::data_point statistics_of(std::size_t size, std::size_t raw_size, const part_list &parts,
                                    const stopwatch &serializing)
{
    parcelset::data_point point;
    point.serialization_time_ = serializing.nanoseconds();
    point.num_parcels_ = 1;
    point.bytes_ = size;
    point.raw_bytes_ = raw_size;
    for (const serialization::serialization_chunk &part : parts) {
        const auto chunk_size = std::int64_t(is_zero_copy(part) ? part.size_ : 0);
        point.num_zchunks_per_msg_max_ = point.num_zchunks_ += chunk_size > 0;
        point.size_zchunks_total_ += chunk_size;
        point.size_zchunks_max_ = std::max(point.size_zchunks_max_, chunk_size);
    }
    return point;
}
#endif

void append_word(byte_buffer &body, std::uint64_t word)
{
    body.append(&word, WORD);
}

std::uint64_t word_at(const char *at)
{
    std::uint64_t word;
    std::memcpy(&word, at, WORD);
    return word;
}

std::error_code error_of(pp_status status)
{
    if (status == PP_OK)
        return {};
    /* HPX ignores this code of asio's while it shuts down. */
    if (status == PP_ERR_PEER_LOST || status == PP_ERR_CANCELED)
        return asio::error::make_error_code(asio::error::connection_reset);
    return std::make_error_code(status == PP_ERR_LIMIT    ? std::errc::message_size
                                : status == PP_ERR_MEMORY ? std::errc::not_enough_memory
                                                          : std::errc::io_error);
}

void require_well_formed(bool is_well_formed)
{
    if (!is_well_formed)
        end_job(nullptr, "a message is malformed; use one release of the adapter in the whole job");
}

[[noreturn]] void fail_with_current_exception()
{
    hpx::report_error(std::current_exception());
    end_job(nullptr, "HPX could not serialize a parcel, or start its action");
}

/* HPX's own check makes a virtual call on a polymorphic target, even if that has migrated and been
 * freed while the parcel was under way. So AGAS is asked first. */
bool has_target_migrated(const parcelset::parcel &parcel)
{
    const auto pin_nothing = [] { return hpx::components::pinned_ptr(); };
    return hpx::naming::detail::is_migratable(parcel.destination()) &&
           hpx::agas::was_object_migrated(parcel.destination(), pin_nothing).first;
}

void start_action(parcelset::parcel parcel, std::size_t worker)
try {
    if (has_target_migrated(parcel) || parcel.schedule_action(worker))
        hpx::agas::route(std::move(parcel), &parcelset::detail::parcel_route_handler,
                         hpx::threads::thread_priority::normal);
} catch (...) {
    fail_with_current_exception();
}

} // namespace

/* A message, in the form that HPX's archive reads. */
struct codec::input {
    input(const char *body, std::size_t size, const pp_chunk *chunks, std::size_t chunk_count)
    {
        require_well_formed(size >= 2 * WORD);
        const std::uint64_t part_count = word_at(body + size - WORD);
        require_well_formed(part_count <= size / WORD - 2);
        archive = {body, size - (part_count + 2) * WORD};
        raw_size = word_at(body + size - 2 * WORD);

        parts.reserve(part_count);
        std::size_t offset = 0, next = 0;
        for (std::size_t i = 0; i < part_count; i++) {
            const std::uint64_t word = word_at(body + archive.size() + i * WORD);
            const std::uint64_t part_size = word / 2;
            if (word % 2 == 0) {
                parts.push_back(serialization::create_index_chunk(offset, part_size));
                offset += part_size;
            } else {
                require_well_formed(next < chunk_count && chunks[next].size == part_size);
                void *place = const_cast<void *>(chunks[next++].data);
                parts.push_back(serialization::create_pointer_chunk(place, part_size));
            }
        }
        require_well_formed(next == chunk_count);
    }

    std::string_view archive;
    std::uint64_t raw_size;
    part_list parts;
};

codec::codec(parcelset::parcelport &counted, const inbox &receiving)
    : owner(counted), in(receiving), flags(flags_of(counted))
{
}

void codec::encode(outgoing_parcel &message)
{
    [[maybe_unused]] const stopwatch watch;
    part_list parts;
    const std::size_t raw_size = serialize(message, parts);
#if defined(HPX_HAVE_PARCELPORT_COUNTERS)
    message.statistics = statistics_of(message.body.size(), raw_size, parts, watch);
    message.since_encoding = {};
#endif

    /* An archive of one part has no chunks. */
    if (parts.size() == 1)
        parts.clear();
    std::size_t chunk_bytes = 0;
    for (const serialization::serialization_chunk &part : parts) {
        append_word(message.body, 2 * part.size_ + is_zero_copy(part));
        if (is_zero_copy(part)) {
            message.chunks.push_back({part.data_.cpos_, part.size_});
            chunk_bytes += part.size_;
        }
    }
    append_word(message.body, raw_size);
    append_word(message.body, parts.size());

    const bool is_placed =
        chunk_bytes >= LEAST_PLACED && owner.allow_zero_copy_receive_optimizations();
    message.action = is_placed ? in.placed_action : in.copied_action;
    message.is_body_a_chunk = message.chunks.empty() && message.body.size() >= LONG_BODY;
    if (message.is_body_a_chunk)
        message.chunks.push_back({message.body.begin(), message.body.size()});
}

/* Returns the archive's size before compression. */
std::size_t codec::serialize(outgoing_parcel &message, part_list &parts)
try {
    const parcelset::parcel &parcel = message.parcel;
    const std::unique_ptr<serialization::binary_filter> filter(parcel.get_serialization_filter());
    if (filter)
        filter->set_max_length(parcel.size());
    /* An archive with no list of parts is faster to write. HPX cannot read a compressed archive
     * that has one. */
    const std::size_t threshold = owner.get_zero_copy_serialization_threshold();
    const bool may_have_chunks = parcel.size() >= threshold && !filter;
    const auto compression = std::uint32_t(serialization::archive_flags::enable_compression);
    serialization::output_archive archive(message.body, filter ? flags | compression : flags,
                                          may_have_chunks ? &parts : nullptr, filter.get(),
                                          threshold);
    if (auto credits = parcel.move_split_gids(); !credits.empty())
        archive.get_extra_data<serialization::detail::preprocess_gid_types>().set_split_gids(
            std::move(credits));
    archive << parcel;
    archive.flush();
    return archive.bytes_written();
} catch (...) {
    fail_with_current_exception();
}

void codec::finish(outgoing_parcel &message)
{
#if defined(HPX_HAVE_PARCELPORT_COUNTERS)
    message.statistics.time_ = message.since_encoding.nanoseconds();
    owner.add_sent_data(message.statistics);
#if defined(HPX_HAVE_PARCELPORT_ACTION_COUNTERS)
    owner.add_sent_data(message.parcel.get_action_name(), message.statistics);
#endif
#endif
    message.on_written(error_of(message.status), message.parcel);
}

parcelset::parcel codec::decode(input &message, bool places_chunks)
{
    parcelset::parcel parcel;
    [[maybe_unused]] const stopwatch watch;
    try {
        serialization::input_archive archive(message.archive, message.raw_size, &message.parts);
        if (places_chunks)
            archive.get_extra_data<serialization::detail::allow_zero_copy_receive>();
        archive >> parcel;
    } catch (...) {
        fail_with_current_exception();
    }
#if defined(HPX_HAVE_PARCELPORT_COUNTERS)
    parcelset::data_point point =
        statistics_of(message.archive.size(), message.raw_size, message.parts, watch);
    point.time_ = receiving_time.exchange(0);
    owner.add_received_data(point);
#if defined(HPX_HAVE_PARCELPORT_ACTION_COUNTERS)
    owner.add_received_data(parcel.get_action_name(), point);
#endif
#endif
    return parcel;
}

void codec::run(const pp_parcel &whole, std::size_t worker)
{
    const bool is_body_a_chunk = whole.size == 0 && whole.chunk_count == 1;
    const pp_chunk body = is_body_a_chunk ? whole.chunks[0] : pp_chunk{whole.data, whole.size};
    input message(static_cast<const char *>(body.data), body.size, whole.chunks,
                  is_body_a_chunk ? 0 : whole.chunk_count);
    start_action(decode(message, false), worker);
}

void codec::prepare(transfer &incoming)
{
    input message(incoming.body.data(), incoming.body.size(), incoming.chunks.data(),
                  incoming.chunks.size());
    incoming.decoded = std::make_shared<parcelset::parcel>(decode(message, true));
    auto chunk = incoming.chunks.begin();
    for (const serialization::serialization_chunk &part : message.parts)
        if (is_zero_copy(part))
            (chunk++)->data = part.data_.cpos_;
    /* This pairs with the placer's load. From here on, the transfer may be freed at any time. */
    incoming.is_decoded.store(true, std::memory_order_release);
}

void codec::run(transfer &incoming, std::size_t worker)
{
    start_action(std::move(*static_cast<parcelset::parcel *>(incoming.decoded.get())), worker);
}

} // namespace parcelport_hpx

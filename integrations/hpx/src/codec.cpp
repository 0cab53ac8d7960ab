/*
 * One message carries one parcel of HPX's. Its chunks are HPX's zero-copy chunks. Its body is HPX's
 * archive, and then a trailer of 64-bit words:
 *
 *   For each of the archive's parts, in order: twice its size, plus 1 if it is a zero-copy chunk.
 *   The archive's size before compression.
 *   The number of parts, which is 0 if the message has no chunks.
 */
#include "codec.h"

#include <hpx/parcelset/decode_parcels.hpp>
#include <hpx/parcelset/encode_parcels.hpp>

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
constexpr std::size_t WORD = sizeof(std::uint64_t);

/* What encode_parcels fills. */
struct output {
    using transmission_chunk_type = std::pair<std::uint64_t, std::uint64_t>;
    using count_chunks_type = std::pair<std::uint32_t, std::uint32_t>;

    explicit output(byte_buffer &body) : data_(body)
    {
    }

    byte_buffer &data_;
    std::vector<serialization::serialization_chunk> chunks_;
    std::vector<transmission_chunk_type> transmission_chunks_;
    count_chunks_type num_chunks_;
    std::uint64_t size_ = 0, data_size_ = 0;
#if defined(HPX_HAVE_PARCELPORT_COUNTERS)
    parcelset::data_point data_point_;
#endif
};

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

} // namespace

struct codec::input {
    /* What HPX's decoding reads. */
    struct {
        std::string_view data_;
        std::uint64_t data_size_ = 0;
#if defined(HPX_HAVE_PARCELPORT_COUNTERS)
        parcelset::data_point data_point_;
#endif
    } buffer;
    std::vector<serialization::serialization_chunk> parts;
};

codec::codec(parcelset::parcelport &counted, const inbox &receiving)
    : owner(counted), in(receiving), flags(flags_of(counted))
{
}

bool codec::encode(outgoing_parcel &message)
{
    output buffer(message.body);
    /* A count of -1 stands for one parcel, with no count in the archive. */
    if (parcelset::encode_parcels(owner, &message.parcel, std::size_t(-1), buffer, int(flags),
                                  std::uint64_t(-1)) == 0)
        return false;

    if (buffer.num_chunks_.first == 0)
        buffer.chunks_.clear();
    std::size_t chunk_bytes = 0;
    for (const serialization::serialization_chunk &part : buffer.chunks_) {
        append_word(message.body, 2 * part.size_ + is_zero_copy(part));
        if (is_zero_copy(part)) {
            message.chunks.push_back({part.data_.cpos_, part.size_});
            chunk_bytes += part.size_;
        }
    }
    append_word(message.body, buffer.data_size_);
    append_word(message.body, buffer.chunks_.size());

    const bool is_placed =
        chunk_bytes >= LEAST_PLACED && owner.allow_zero_copy_receive_optimizations();
    message.action = is_placed ? in.placed_action : in.copied_action;
#if defined(HPX_HAVE_PARCELPORT_COUNTERS)
    message.statistics = buffer.data_point_;
    message.timer.restart();
#endif
    return true;
}

void codec::finish(outgoing_parcel &message)
{
#if defined(HPX_HAVE_PARCELPORT_COUNTERS)
    message.statistics.time_ = message.timer.elapsed_nanoseconds();
    owner.add_sent_data(message.statistics);
#endif
    message.on_written(error_of(message.status), message.parcel);
}

codec::input codec::read_trailer(const char *body, std::size_t size, const pp_chunk *chunks,
                                 std::size_t chunk_count)
{
    require_well_formed(size >= 2 * WORD);
    const std::uint64_t part_count = word_at(body + size - WORD);
    require_well_formed(part_count <= size / WORD - 2);
    const std::size_t archive_size = size - (part_count + 2) * WORD;

    input found;
    found.buffer.data_ = {body, archive_size};
    found.buffer.data_size_ = word_at(body + size - 2 * WORD);
    found.parts.reserve(part_count);
    std::size_t offset = 0, next = 0;
    for (std::size_t i = 0; i < part_count; i++) {
        const std::uint64_t word = word_at(body + archive_size + i * WORD), part_size = word / 2;
        if (word % 2 == 0) {
            found.parts.push_back(serialization::create_index_chunk(offset, part_size));
            offset += part_size;
        } else {
            require_well_formed(next < chunk_count && chunks[next].size == part_size);
            void *place = const_cast<void *>(chunks[next++].data);
            found.parts.push_back(serialization::create_pointer_chunk(place, part_size));
        }
    }
    require_well_formed(next == chunk_count);

#if defined(HPX_HAVE_PARCELPORT_COUNTERS)
    parcelset::data_point &point = found.buffer.data_point_;
    point.bytes_ = archive_size;
    point.time_ = receiving_time.exchange(0);
    point.num_zchunks_ = point.num_zchunks_per_msg_max_ = std::int64_t(chunk_count);
    for (std::size_t i = 0; i < chunk_count; i++) {
        point.size_zchunks_total_ += std::int64_t(chunks[i].size);
        point.size_zchunks_max_ = std::max(point.size_zchunks_max_, std::int64_t(chunks[i].size));
    }
#endif
    return found;
}

void codec::run(const pp_parcel &parcel, std::size_t worker)
{
    input found = read_trailer(static_cast<const char *>(parcel.data), parcel.size, parcel.chunks,
                               parcel.chunk_count);
    /* With a count of 1, this starts the action and leaves nothing to the caller. */
    parcelset::decode_message_with_chunks(owner, found.buffer, 1, found.parts, worker);
}

void codec::prepare(transfer &incoming, std::size_t worker)
{
    input found = read_trailer(incoming.body.data(), incoming.body.size(), incoming.chunks.data(),
                               incoming.chunks.size());
    auto parcels = std::make_shared<std::vector<parcelset::parcel>>(
        parcelset::decode_message_with_chunks_zero_copy(owner, found.buffer, 1, found.parts,
                                                        worker));
    if (parcels->empty())
        end_job(nullptr, "HPX could not decode a parcel");
    incoming.decoded = std::move(parcels);
    auto chunk = incoming.chunks.begin();
    for (const serialization::serialization_chunk &part : found.parts)
        if (is_zero_copy(part))
            (chunk++)->data = part.data_.cpos_;
    /* This pairs with the placer's load. From here on, the transfer may be freed at any time. */
    incoming.is_decoded.store(true, std::memory_order_release);
}

void codec::run(transfer &incoming, std::size_t worker)
{
    auto &parcels = *static_cast<std::vector<parcelset::parcel> *>(incoming.decoded.get());
    parcelset::handle_received_parcels(std::move(parcels), worker);
}

} // namespace parcelport_hpx

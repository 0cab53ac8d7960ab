/* Makes and checks numbered parcels. */
#include "harness.h"

pp_action numbered;
struct traffic traffic[MAX_LANES];
size_t size_by_path[3] = {100, 6000, 2 * MIB + 3};

static struct traffic *traffic_of(pp_port *lane)
{
    int index = 0;
    while (index < MAX_LANES - 1 && pp_lane(port, index) != lane)
        index++;
    assert_ptr_equal(pp_lane(port, index), lane);
    return &traffic[index];
}

/* ---- The bytes ---- */

static const uint64_t step = 0x9e3779b97f4a7c15;

static uint64_t mixed(uint64_t seed, uint64_t value)
{
    seed = (seed + value + 1) * step;
    return seed ^ seed >> 29;
}

static uint64_t seed_of(int source, uint64_t number, size_t size, size_t chunk_count)
{
    return mixed(mixed(mixed((uint64_t)source << 32, number), size), chunk_count);
}

static uint64_t seed_of_chunk(uint64_t seed, size_t index, size_t size)
{
    return mixed(mixed(seed, index), size);
}

static void *filled(char *data, size_t size, uint64_t word)
{
    size_t at = 0;
    for (; at + 8 <= size; at += 8, word += step)
        memcpy(data + at, &word, 8);
    memcpy(data + at, &word, size - at);
    return data;
}

/* Where the first wrong word starts, or `size`. */
static size_t intact_bytes(const char *data, size_t size, uint64_t word)
{
    size_t at = 0;
    for (uint64_t found; at + 8 <= size; at += 8, word += step) {
        memcpy(&found, data + at, 8);
        if (found != word)
            return at;
    }
    return at == size || memcmp(data + at, &word, size - at) == 0 ? size : at;
}

/* Not memset, which the compiler would drop before a free. */
static void spoil(void *data, size_t size)
{
    explicit_bzero(data, size);
    free(data);
}

/* ---- Receiving ---- */

static void check_part(const pp_parcel *parcel, uint64_t number, long index, pp_chunk part,
                       uint64_t seed)
{
    size_t intact = intact_bytes(part.data, part.size, seed);
    if (intact < part.size)
        fail_msg("parcel %lu from rank %d is damaged or out of order: in its %s (%ld of %zu), from "
                 "byte %zu of %zu",
                 (unsigned long)number, parcel->source, index < 0 ? "body" : "chunk", index,
                 parcel->chunk_count, intact, part.size);
}

void check_numbered(const pp_parcel *parcel, uint64_t number)
{
    assert_int_equal(parcel->status, PP_OK);
    assert_int_equal(parcel->action, numbered);
    assert_int_equal((uintptr_t)parcel->data % 8, 0);
    uint64_t seed = seed_of(parcel->source, number, parcel->size, parcel->chunk_count);
    check_part(parcel, number, -1, (pp_chunk){parcel->data, parcel->size}, seed);
    for (size_t i = 0; i < parcel->chunk_count; i++)
        check_part(parcel, number, (long)i, parcel->chunks[i],
                   seed_of_chunk(seed, i, parcel->chunks[i].size));
}

HANDLER(on_numbered)
{
    struct traffic *mine = traffic_of(lane);
    assert_false(mine->in_callback);
    mine->in_callback = true;
    assert_in_range(parcel->source, 0, last);
    check_numbered(parcel, mine->next_from[parcel->source]++);
    mine->handled++;
    mine->bytes += parcel->size;
    for (size_t i = 0; i < parcel->chunk_count; i++)
        mine->bytes += parcel->chunks[i].size;
    if (mine->then)
        mine->then(lane, parcel, user);
    mine->in_callback = false;
}

void register_numbered(void)
{
    ok(pp_register(port, "numbered", on_numbered, traffic, &numbered));
}

/* ---- Sending ---- */

void send_numbered(pp_port *lane, int to, size_t size)
{
    /* The number is taken first: handlers that run while pp_send blocks must come after it. */
    uint64_t number = traffic_of(lane)->next_to[to]++;
    char *block = allocate(size + 8);
    char *at_any_alignment = block + number % 8;
    filled(at_any_alignment, size, seed_of(rank, number, size, 0));
    check_ok(pp_send(lane, to, numbered, at_any_alignment, size));
    spoil(block, size + 8);
}

/* The chunks of one post. */
struct send_buffer {
    pp_port *lane;
    size_t size;
    char bytes[];
};

DONE(on_buffer_done)
{
    struct send_buffer *send_buffer = user;
    struct traffic *mine = traffic_of(lane);
    check_ok(status);
    assert_ptr_equal(lane, send_buffer->lane);
    assert_false(mine->in_callback);
    assert_true(mine->done++ < mine->posted);
    spoil(send_buffer, sizeof *send_buffer + send_buffer->size);
}

pp_status try_post_numbered(pp_port *lane, int to, size_t size, const size_t *chunk_sizes,
                            size_t chunk_count)
{
    struct traffic *mine = traffic_of(lane);
    uint64_t seed = seed_of(rank, mine->next_to[to], size, chunk_count);
    void *body = filled(allocate(size), size, seed);

    /* A byte between the chunks keeps them from being one range, and from being aligned. */
    size_t total = chunk_count;
    for (size_t i = 0; i < chunk_count; i++)
        total += chunk_sizes[i];
    struct send_buffer *send_buffer = allocate(sizeof *send_buffer + total);
    *send_buffer = (struct send_buffer){lane, total};
    pp_chunk *chunks = allocate(chunk_count * sizeof *chunks);
    for (size_t i = 0, at = 0; i < chunk_count; at += chunk_sizes[i++] + 1) {
        filled(send_buffer->bytes + at, chunk_sizes[i], seed_of_chunk(seed, i, chunk_sizes[i]));
        chunks[i] = (pp_chunk){send_buffer->bytes + at, chunk_sizes[i]};
    }

    /* pp_post never blocks, so no callback may run inside it. */
    bool was_in_callback = mine->in_callback;
    mine->in_callback = true;
    pp_status status = pp_post(lane, to, numbered, body, size, chunks, chunk_count,
                               (pp_done){on_buffer_done, send_buffer});
    mine->in_callback = was_in_callback;

    spoil(body, size);
    spoil(chunks, chunk_count * sizeof *chunks);
    if (status == PP_OK) {
        mine->next_to[to]++;
        mine->posted++;
    } else {
        spoil(send_buffer, sizeof *send_buffer + total);
    }
    return status;
}

void post_numbered(pp_port *lane, int to, size_t size, const size_t *chunk_sizes,
                   size_t chunk_count)
{
    pp_status status;
    while ((status = try_post_numbered(lane, to, size, chunk_sizes, chunk_count)) == PP_AGAIN)
        check_ok(pp_wait(lane, -1));
    check_ok(status);
}

void post_chunk(pp_port *lane, int to, size_t size)
{
    post_numbered(lane, to, 8, &size, 1);
}

static size_t random_size(void)
{
    size_t dice = random_below(100);
    size_t medium = is_small ? 20 * KIB : 80 * KIB, large = is_small ? 400 * KIB : MIB;
    return random_below(dice < 70 ? 64 : dice < 90 ? 6 * KIB : dice < 99 ? medium : large);
}

void send_random(pp_port *lane, int to)
{
    size_t sizes[] = {random_size(), random_size(), random_size(), random_size()};
    if (random_below(3) > 0)
        send_numbered(lane, to, sizes[0]);
    else
        post_numbered(lane, to, sizes[0], sizes + 1, random_below(100) % COUNT_OF(sizes));
}

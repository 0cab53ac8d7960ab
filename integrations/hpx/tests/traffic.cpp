/* Scenarios about what actions carry, and when they arrive. */
#include <hpx/include/performance_counters.hpp>
#include <hpx/serialization/serialize_buffer.hpp>

#include <filesystem>
#include <fstream>
#include <numeric>

#include <alloca.h>
#include <sys/resource.h>

#include "scenario.h"

using words = std::vector<std::uint32_t>;
using buffer = hpx::serialization::serialize_buffer<char>;

static words pattern(std::size_t bytes, std::uint32_t seed)
{
    words values(bytes / sizeof(std::uint32_t));
    std::iota(values.begin(), values.end(), seed * 1000003);
    return values;
}

/* ---- Arguments ---- */

static std::vector<words> reverse(const std::string &text, std::vector<words> parts)
{
    REQUIRE(text == std::string(text.size(), 't'));
    std::reverse(parts.begin(), parts.end());
    return parts;
}
HPX_PLAIN_ACTION(reverse)

/* The sizes lie on both sides of HPX's threshold for chunks, and of each provider's thresholds. */
SCENARIO(arguments)
{
    const std::size_t sizes[] = {0, 4, 8188, 8192, 65532, 65536, 200000, 300000, 5 << 20};
    std::vector<hpx::future<void>> checks;
    std::uint32_t seed = 0;
    for (const std::size_t first : sizes) {
        for (const std::size_t second : sizes) {
            const words a = pattern(first, ++seed), b = pattern(second, ++seed);
            const std::string text(seed % 7 == 0 ? 400000 : seed, 't');
            const auto check = [a, b](hpx::future<std::vector<words>> reply) {
                REQUIRE(reply.get() == (std::vector<words>{b, a}));
            };
            checks.push_back(hpx::async<reverse_action>(locality(1), text, std::vector<words>{a, b})
                                 .then(check));
        }
    }
    const std::vector<words> many(3000, pattern(8192, 1));
    REQUIRE(hpx::async<reverse_action>(locality(1), "", many).get() == many);
    for (hpx::future<void> &check : checks)
        check.get();
}

static long peak_memory()
{
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss * 1024;
}
HPX_PLAIN_ACTION(peak_memory)

static long count_ones(const buffer &bytes)
{
    return std::count(bytes.data(), bytes.data() + bytes.size(), 1);
}
HPX_PLAIN_ACTION(count_ones)

/* Prints how many times the argument's size each end's memory has grown by. */
SCENARIO(copies)
{
    constexpr long SIZE = 128 << 20;
    std::vector<char> bytes(SIZE, 1);
    const long sender = peak_memory(), receiver = hpx::async<peak_memory_action>(locality(1)).get();
    const buffer argument(bytes.data(), SIZE, buffer::reference);
    REQUIRE(hpx::async<count_ones_action>(locality(1), argument).get() == SIZE);
    const auto times = [&](long growth) { return std::to_string((growth + SIZE / 2) / SIZE); };
    say("sender " + times(peak_memory() - sender) + ", receiver " +
        times(hpx::async<peak_memory_action>(locality(1)).get() - receiver));
}

/* ---- Suspending ---- */

static hpx::counting_semaphore_var<> permits;

static void grant(int count)
{
    permits.signal(count);
}
HPX_PLAIN_DIRECT_ACTION(grant)

static std::size_t wait_for_permit(const words &ballast)
{
    permits.wait();
    return ballast.size();
}
HPX_PLAIN_DIRECT_ACTION(wait_for_permit)

static std::size_t size_of(const words &values)
{
    return values.size();
}
HPX_PLAIN_DIRECT_ACTION(size_of)

static std::size_t ask_back(const words &values)
{
    return hpx::async<size_of_action>(locality(0), values).get();
}
HPX_PLAIN_DIRECT_ACTION(ask_back)

/* Each direct action suspends until a parcel that comes after it has run. */
SCENARIO(suspending)
{
    constexpr int COUNT = 40;
    const auto size_at = [](int i) { return std::size_t(i % 4 == 0 ? 100000 : i); };
    for (int round = 0; round < 5; round++) {
        std::vector<hpx::future<std::size_t>> replies;
        for (int i = 0; i < COUNT; i++) {
            replies.push_back(hpx::async<wait_for_permit_action>(locality(1), words(size_at(i))));
            replies.push_back(hpx::async<ask_back_action>(locality(1), words(size_at(i))));
        }
        hpx::post<grant_action>(locality(1), COUNT);
        for (int i = 0; i < 2 * COUNT; i++)
            REQUIRE(replies[std::size_t(i)].get() == size_at(i / 2));
    }
}

/* ---- Many senders ---- */

constexpr long TASKS = 4, EACH = 5000, FLOOD = TASKS * EACH;
static std::atomic<long> arrivals{0}, total{0};

static void add(long value, const words &ballast)
{
    REQUIRE(ballast == pattern(ballast.size() * 4, std::uint32_t(value)));
    total += value;
    arrivals++;
}
HPX_PLAIN_ACTION(add)

static void flood_others()
{
    const std::vector<hpx::id_type> others = hpx::find_remote_localities();
    for (long task = 0; task < TASKS; task++) {
        hpx::post([others, task] {
            for (long value = task * EACH; value < (task + 1) * EACH; value++) {
                const std::size_t size = value % 500 == 0 ? 300000 : value % 50 == 0 ? 9000 : 0;
                for (const hpx::id_type &other : others)
                    hpx::post<add_action>(other, value, pattern(size, std::uint32_t(value)));
            }
        });
    }
    const long senders = long(others.size());
    await([&] { return arrivals >= senders * FLOOD; });
    REQUIRE(arrivals == senders * FLOOD && total == senders * FLOOD * (FLOOD - 1) / 2);
}
HPX_PLAIN_ACTION(flood_others)

SCENARIO(flood)
{
    std::vector<hpx::future<void>> floods;
    for (const hpx::id_type &each : hpx::find_all_localities())
        floods.push_back(hpx::async<flood_others_action>(each));
    for (hpx::future<void> &each : floods)
        each.get();
}

/* Nothing waits for these actions, so HPX's termination detection must. */
SCENARIO(unawaited)
{
    for (long value = 0; value < 2000; value++)
        hpx::post<add_action>(locality(1), value,
                              pattern(value % 100 == 99 ? 1 << 20 : 0, std::uint32_t(value)));
}

static const struct report_at_exit {
    ~report_at_exit()
    {
        if (arrivals > 0)
            say("arrivals " + std::to_string(arrivals));
    }
} reporter;

/* ---- Computing ---- */

static void create_file_after(long count, const words &)
{
    if (++arrivals == count)
        std::ofstream("arrived").put('\n');
}
HPX_PLAIN_ACTION(create_file_after)

/* This keeps the only worker from HPX's background work. The test gives each job its own folder. */
static void compute_until_file_exists()
{
    while (!std::filesystem::remove("arrived"))
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

/* The burst is far more than the library takes at once. */
SCENARIO(computing_sender)
{
    long sent = 0;
    for (const auto &[count, size] : {std::pair{1, 0}, {2, 0}, {20000, 400}, {600, 300000}}) {
        sent += count;
        for (int i = 0; i < count; i++)
            hpx::post<create_file_after_action>(locality(1), sent, pattern(std::size_t(size), 0));
        compute_until_file_exists();
    }
}

/* HPX itself goes on with 16 KiB of stack. */
SCENARIO(short_stack)
{
    const std::ptrdiff_t excess = hpx::this_thread::get_available_stack_space() - (22 << 10);
    *static_cast<volatile char *>(alloca(std::size_t(excess))) = 0;
    hpx::post<create_file_after_action>(locality(1), 1, words(100000));
    compute_until_file_exists();
}

/* ---- Counters ---- */

static std::int64_t counter(const std::string &object, int where, const std::string &name)
{
    const std::string path = object + "{locality#" + std::to_string(where) + "/total}/" + name;
    return hpx::performance_counters::performance_counter(path).get_value<std::int64_t>().get();
}

SCENARIO(has_counters)
{
#if defined(HPX_HAVE_PARCELPORT_COUNTERS)
    say("has counters");
#endif
}

SCENARIO(counters)
{
    constexpr std::int64_t COUNT = 500, SIZE = 100000;
    for (int i = 0; i < COUNT; i++)
        hpx::async<size_of_action>(locality(1), pattern(SIZE, 0)).get();
    for (const int where : {0, 1}) {
        const std::string direction = where == 0 ? "sent" : "received";
        const auto read = [&](const char *object, const char *name) {
            return counter(object, where, name + direction);
        };
        for (const char *object : {"/parcels", "/messages"})
            REQUIRE(read(object, "count/pp/") / COUNT == 1);
        REQUIRE(read("/data", "count/pp/") > 64 * COUNT);
        REQUIRE(read("/data", "time/pp/") > 0 && read("/serialize", "time/pp/") > 0);
        REQUIRE(read("/parcelport", "count/pp/zero_copy_chunks/") / COUNT == 1);
        REQUIRE(read("/parcelport", "size/pp/zero_copy_chunks/") / (COUNT * SIZE) == 1);
    }
    REQUIRE(counter("/parcelport", 0, "count/pp/cache-insertions") > 0);
}

static void compute_until_told()
{
    compute_until_file_exists();
}
HPX_PLAIN_ACTION(compute_until_told)

SCENARIO(send_queue)
{
    /* Finding a counter may need the other locality, which is about to compute. */
    hpx::performance_counters::performance_counter queue(
        "/parcelqueue{locality#0/total}/length/send");
    const auto is_empty = [&] { return queue.get_value<std::int64_t>().get() == 0; };
    REQUIRE(is_empty());
    hpx::post<compute_until_told_action>(locality(1));
    long sent = 0;
    for (; is_empty(); sent++)
        hpx::post<add_action>(locality(1), 0, pattern(4000, 0));
    std::ofstream("arrived").put('\n');
    await(is_empty);
    say("sent " + std::to_string(sent));
}

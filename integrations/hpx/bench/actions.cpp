/* Measures actions from locality 0 to locality 1, on whichever parcelport HPX has. Each line of the
 * output is a test's name and its figure. */
#include <hpx/hpx_init.hpp>
#include <hpx/include/actions.hpp>
#include <hpx/include/async.hpp>
#include <hpx/include/post.hpp>
#include <hpx/include/runtime.hpp>
#include <hpx/serialization/serialize_buffer.hpp>

#include <chrono>
#include <cstdio>
#include <deque>

using buffer = hpx::serialization::serialize_buffer<char>;

/* The last action of a batch ends the sender's wait. */
static std::atomic<long> arrivals{0};
static hpx::counting_semaphore_var<> batch_done;

static long echo(long value)
{
    return value;
}
HPX_PLAIN_ACTION(echo)

static void end_batch()
{
    batch_done.signal();
}
HPX_PLAIN_ACTION(end_batch)

static void count(long batch_size)
{
    if (++arrivals % batch_size == 0)
        hpx::post<end_batch_action>(hpx::find_root_locality());
}
HPX_PLAIN_ACTION(count)

static int add_ends(const buffer &bytes)
{
    return bytes.data()[0] + bytes.data()[bytes.size() - 1];
}
HPX_PLAIN_ACTION(add_ends)

static void require(bool condition)
{
    if (!condition)
        throw std::runtime_error("an action returned a wrong result");
}

/* Repeats `batch`, first to warm up. Returns the seconds for one batch. */
template <typename Batch> static double time_of(double seconds, Batch batch)
{
    double result = 0;
    for (const double limit : {seconds / 3, seconds}) {
        const hpx::chrono::high_resolution_timer timer;
        long batches = 0;
        for (; batches < 2 || timer.elapsed() < limit; batches++)
            batch();
        result = timer.elapsed() / double(batches);
    }
    return result;
}

/* In microseconds. */
static double round_trip(const hpx::id_type &peer, double seconds)
{
    constexpr long BATCH = 100;
    const auto batch = [&] {
        for (long i = 0; i < BATCH; i++)
            require(hpx::async<echo_action>(peer, i).get() == i);
    };
    return time_of(seconds, batch) / BATCH * 1e6;
}

/* In thousands of actions a second. A batch ends when all of its actions have run. */
static double small_posts(const hpx::id_type &peer, double seconds)
{
    constexpr long BATCH = 10000;
    const auto batch = [&] {
        for (long i = 0; i < BATCH; i++)
            hpx::post<count_action>(peer, BATCH);
        batch_done.wait();
    };
    return BATCH / time_of(seconds, batch) / 1e3;
}

/* Keeps a window of calls under way, each of which must return 2. Returns calls a second. */
template <typename Call> static double call_rate(double seconds, std::size_t window, Call call)
{
    std::deque<decltype(call())> calls;
    const auto await_until = [&](std::size_t most) {
        for (; calls.size() > most; calls.pop_front())
            require(calls.front().get() == 2);
    };
    const double each = time_of(seconds, [&] {
        for (std::size_t i = 0; i < window; i++) {
            await_until(window - 1);
            calls.push_back(call());
        }
    });
    await_until(0);
    return double(window) / each;
}

/* In thousands of actions a second. */
static double small_calls(const hpx::id_type &peer, double seconds)
{
    return call_rate(seconds, 256, [&] { return hpx::async<echo_action>(peer, 2); }) / 1e3;
}

/* In MiB a second. */
static double arguments(const hpx::id_type &peer, double seconds, std::size_t size)
{
    const std::size_t window = std::clamp<std::size_t>((64 << 20) / size, 2, 16);
    std::vector<char> bytes(size, 1);
    const buffer argument(bytes.data(), size, buffer::reference);
    const auto call = [&] { return hpx::async<add_ends_action>(peer, argument); };
    return call_rate(seconds, window, call) * double(size) / (1 << 20);
}

/* The longest round trip to a locality that has been idle, in microseconds. This worker's own pause
 * is not one of HPX's, so it is awake for the reply. */
static double wake(const hpx::id_type &peer)
{
    double longest = 0;
    for (const int pause_ms : {310, 430, 570}) {
        std::this_thread::sleep_for(std::chrono::milliseconds(pause_ms));
        const hpx::chrono::high_resolution_timer timer;
        require(hpx::async<echo_action>(peer, 1).get() == 1);
        longest = std::max(longest, timer.elapsed());
    }
    return longest * 1e6;
}

int hpx_main(hpx::program_options::variables_map &options)
{
    const hpx::id_type peer = hpx::find_remote_localities().at(0);
    const double seconds = options["seconds"].as<double>();
    for (const std::string &test : options["test"].as<std::vector<std::string>>()) {
        const double figure = test == "round_trip" ? round_trip(peer, seconds)
                              : test == "posts"    ? small_posts(peer, seconds)
                              : test == "calls"    ? small_calls(peer, seconds)
                              : test == "wake"     ? wake(peer)
                                                   : arguments(peer, seconds, std::stoul(test));
        std::printf("%s %f\n", test.c_str(), figure);
    }
    return hpx::finalize();
}

int main(int argc, char **argv)
{
    namespace options = hpx::program_options;
    options::options_description description;
    description.add_options()("seconds", options::value<double>()->default_value(0.3),
                              "how long each test is timed")(
        "test", options::value<std::vector<std::string>>()->required(),
        "round_trip, posts, calls, wake, or the size of an argument in bytes");
    hpx::init_params parameters;
    parameters.desc_cmdline = description;
    return hpx::init(argc, argv, parameters);
}

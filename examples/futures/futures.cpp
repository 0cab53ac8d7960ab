// Remote tasks in C++, as a task runtime's parcelport would run them: a std::vector travels as a
// zero-copy chunk, and the reply resolves a std::future.
//
//     pprun -n 4 futures [LENGTH]
//
// Each rank has every rank add up a vector of LENGTH squares, and prints the sums. A progress
// thread runs the callbacks, so the program only waits on its futures.
#include <charconv>
#include <cstdint>
#include <cstring>
#include <future>
#include <iostream>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <utility>
#include <vector>

#include <parcelport.h>

namespace
{

using Numbers = std::vector<std::uint64_t>;
using Sum = std::uint64_t;

void check(pp_status status)
{
    if (status != PP_OK)
        throw std::runtime_error(pp_last_error());
}

// An object crosses the library as a void *, and the callback that runs exactly once owns it again.
// Callbacks are noexcept, because an exception must not unwind the library.
template <typename T> std::unique_ptr<T> adopt(void *object)
{
    return std::unique_ptr<T>(static_cast<T *>(object));
}

// ---- The rank that runs the task ----

// The chunk lands in the vector that the task will use.
pp_status place_numbers(pp_port *, const pp_parcel *request, pp_chunk *chunks, void **context,
                        void *) noexcept
try {
    if (request->chunk_count != 1 || chunks[0].size % sizeof(Numbers::value_type) != 0)
        return PP_ERR_ARGUMENT;
    auto numbers = std::make_unique<Numbers>(chunks[0].size / sizeof(Numbers::value_type));
    chunks[0].data = numbers->data();
    *context = numbers.release();
    return PP_OK;
} catch (const std::bad_alloc &) {
    return PP_ERR_MEMORY;
}

// A request that is left unanswered fails its caller's future, so there is no error to handle here.
void on_request(pp_port *port, const pp_parcel *request, void *) noexcept
{
    const auto numbers = adopt<Numbers>(request->context);
    if (request->status != PP_OK || !numbers)
        return;
    const Sum sum = std::accumulate(numbers->begin(), numbers->end(), Sum{0});
    pp_reply(port, request, &sum, sizeof sum);
}

// ---- The rank that asks ----

// `done` may run before or after the reply, so the vector and the promise have separate owners.
void on_sent(pp_port *, pp_status, void *numbers) noexcept
{
    adopt<Numbers>(numbers).reset();
}

void on_reply(pp_port *, const pp_parcel *reply, void *user) noexcept
{
    const auto promise = adopt<std::promise<Sum>>(user);
    if (reply->status == PP_OK)
        promise->set_value(*static_cast<const Sum *>(reply->data));
    else
        promise->set_exception(std::make_exception_ptr(std::runtime_error(pp_last_error())));
}

std::future<Sum> async_sum(pp_port *port, int rank, pp_action action, Numbers numbers)
{
    auto borrowed = std::make_unique<Numbers>(std::move(numbers));
    auto promise = std::make_unique<std::promise<Sum>>();
    auto future = promise->get_future();

    const pp_chunk chunk{borrowed->data(), borrowed->size() * sizeof(Numbers::value_type)};
    const pp_done done{on_sent, borrowed.get()};
    pp_status status;
    while ((status = pp_post_call(port, rank, action, nullptr, 0, &chunk, 1, done, -1, on_reply,
                                  promise.get(), nullptr)) == PP_AGAIN)
        check(pp_wait(port, -1));
    check(status);

    // After PP_OK, the callbacks own both objects.
    static_cast<void>(borrowed.release());
    static_cast<void>(promise.release());
    return future;
}

// ---- The program ----

Numbers squares(std::uint64_t first, std::size_t length)
{
    Numbers numbers(length);
    for (std::size_t i = 0; i < length; i++)
        numbers[i] = (first + i) * (first + i);
    return numbers;
}

void ask_every_rank(pp_port *port, pp_action action, std::size_t length)
{
    std::vector<std::future<Sum>> sums(static_cast<std::size_t>(pp_size(port)));
    const auto first = 1 + static_cast<std::size_t>(pp_rank(port)) * sums.size() * length;
    for (std::size_t rank = 0; rank < sums.size(); rank++) {
        Numbers numbers = squares(first + rank * length, length);
        sums[rank] = async_sum(port, static_cast<int>(rank), action, std::move(numbers));
    }

    for (std::size_t rank = 0; rank < sums.size(); rank++) {
        const Sum sum = sums[rank].get();
        std::cout << "rank " << rank << " added " << length << " squares from "
                  << first + rank * length << ": " << sum << std::endl;
    }
}

bool read_length(const char *text, std::size_t &length)
{
    const char *end = text + std::strlen(text);
    const auto [stop, error] = std::from_chars(text, end, length);
    return stop == end && error == std::errc();
}

} // namespace

int main(int argc, char **argv)
{
    std::size_t length = 100'000;
    if (argc > 2 || (argc == 2 && !read_length(argv[1], length))) {
        std::cerr << "usage: futures [LENGTH]\n";
        return 2;
    }

    pp_port *port = nullptr;
    try {
        pp_action sum;
        check(pp_open("progress_threads=1", &port));
        check(pp_register(port, "sum", on_request, nullptr, &sum));
        check(pp_set_placer(port, sum, place_numbers));
        check(pp_start(port));
        ask_every_rank(port, sum, length);
        check(pp_close(std::exchange(port, nullptr)));
        return 0;
    } catch (const std::exception &error) {
        std::cerr << "futures: " << error.what() << '\n';
        if (port)
            pp_abort(port, 1); // The other ranks would wait for this one.
        return 1;
    }
}

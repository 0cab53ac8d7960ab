/* Scenarios about localities that start, come late, leave and die. */
#include <hpx/hpx_finalize.hpp>

#include <csignal>

#include <sched.h>

#include "scenario.h"

static std::size_t size_and_number(const std::vector<char> &bytes)
{
    return bytes.size() + hpx::get_locality_id();
}
HPX_PLAIN_ACTION(size_and_number)

static void call_everyone()
{
    for (const hpx::id_type &other : hpx::find_remote_localities())
        for (const std::size_t size : {0, 1 << 20})
            REQUIRE(hpx::async<size_and_number_action>(other, std::vector<char>(size)).get() ==
                    size + hpx::naming::get_locality_id_from_id(other));
}
HPX_PLAIN_ACTION(call_everyone)

static std::string describe()
{
    return std::to_string(hpx::get_locality_id()) + " of " +
           std::to_string(hpx::get_initial_num_localities()) + " on " +
           hpx::get_config_entry("hpx.parcel.bootstrap", "");
}
HPX_PLAIN_ACTION(describe)

SCENARIO(everyone)
{
    for (const hpx::id_type &each : hpx::find_all_localities()) {
        hpx::async<call_everyone_action>(each).get();
        say(hpx::async<describe_action>(each).get());
    }
}

static std::string placement()
{
    return std::to_string(hpx::get_os_thread_count()) + " on CPU " + std::to_string(sched_getcpu());
}
HPX_PLAIN_ACTION(placement)

SCENARIO(workers)
{
    for (const hpx::id_type &each : hpx::find_all_localities())
        say(hpx::async<placement_action>(each).get());
}

/* ---- Coming late and leaving early ---- */

static void await_localities(std::size_t count)
{
    await([=] { return hpx::find_all_localities().size() == count; });
}

/* HPX's workers go on while the test's next line is awaited. */
static bool await_line()
{
    std::atomic<int> character{0};
    std::thread reader([&] { character = std::getchar(); });
    await([&] { return character != 0; });
    reader.join();
    return character != EOF;
}

/* Runs `everyone` for each line of input, and ends at the end of the input. */
SCENARIO(host)
{
    say("port " + hpx::get_config_entry("hpx.agas.port", ""));
    while (await_line()) {
        everyone();
        say("called");
    }
}

SCENARIO(guest)
{
    call_everyone();
    say("joined as " + std::to_string(hpx::get_locality_id()));
    await_line();
}

/* The job's ranks send the first parcels between them and this locality. */
SCENARIO(silent_guest)
{
    say("joined as " + std::to_string(hpx::get_locality_id()));
    await_line();
}

static void leave()
{
    await([] { return hpx::is_running(); });
    hpx::disconnect();
}
HPX_PLAIN_ACTION(leave)

SCENARIO(last_rank_leaves)
{
    const std::uint32_t last = hpx::get_initial_num_localities() - 1;
    hpx::post<leave_action>(locality(last));
    await_localities(last);
    await_line();
    everyone();
}

/* ---- Dying ---- */

static void die()
{
    std::raise(SIGKILL);
}
HPX_PLAIN_ACTION(die)

SCENARIO(wait_for_the_dead)
{
    hpx::async<die_action>(locality(1)).get();
}

SCENARIO(compute_while_one_dies)
{
    hpx::post<die_action>(locality(1));
    for (;;)
        std::this_thread::sleep_for(std::chrono::seconds(1));
}

static void fail()
{
    throw std::runtime_error("thrown on purpose");
}
HPX_PLAIN_ACTION(fail)

SCENARIO(unhandled_exception)
{
    hpx::post<fail_action>(locality(1));
    await([] { return false; });
}

struct undecodable {
    std::string not_empty;

    void serialize(hpx::serialization::output_archive &, unsigned)
    {
    }

    void serialize(hpx::serialization::input_archive &, unsigned)
    {
        fail();
    }
};

static void take_undecodable(const undecodable &)
{
}
HPX_PLAIN_ACTION(take_undecodable)

SCENARIO(failed_decoding)
{
    hpx::async<take_undecodable_action>(locality(1), undecodable{}).get();
}

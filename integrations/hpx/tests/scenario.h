/* A scenario is the hpx_main of one test. The test chooses it with --scenario=NAME. */
#pragma once

#include <hpx/include/actions.hpp>
#include <hpx/include/async.hpp>
#include <hpx/include/post.hpp>
#include <hpx/include/runtime.hpp>
#include <hpx/include/threads.hpp>

#include <cstdio>
#include <map>
#include <string>

inline std::map<std::string, void (*)()> &scenarios()
{
    static std::map<std::string, void (*)()> by_name;
    return by_name;
}

#define SCENARIO(name)                                                            \
    static void name();                                                           \
    static const bool name##_is_listed = scenarios().emplace(#name, name).second; \
    static void name()

inline void require(bool holds, const char *condition, int line)
{
    if (holds)
        return;
    std::fprintf(stderr, "line %d: not so that %s\n", line, condition);
    std::_Exit(3);
}

#define REQUIRE(condition) require(condition, #condition, __LINE__)

/* Tells the test how far this process has come. */
inline void say(const std::string &line)
{
    std::printf("%s\n", line.c_str());
    std::fflush(stdout);
}

inline hpx::id_type locality(std::uint32_t number)
{
    return hpx::naming::get_id_from_locality_id(number);
}

/* Suspends until the condition holds. The test's timeout ends a wait that is in vain. */
template <typename Condition> void await(Condition holds)
{
    while (!holds())
        hpx::this_thread::sleep_for(std::chrono::milliseconds(1));
}

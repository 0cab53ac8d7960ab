/* HPX places its workers before it calls any parcelport. So the decision cannot use HPX's parsed
 * options, and looks at the words from which they come. */
#include "binding.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <regex>

#include <sched.h>
#include <unistd.h>

namespace parcelport_hpx
{

static bool is_bound()
{
    cpu_set_t allowed[8]; /* For 8,192 CPUs, which is the most that Linux supports. */
    return sched_getaffinity(0, sizeof allowed, allowed) == 0 &&
           CPU_COUNT_S(sizeof allowed, allowed) < sysconf(_SC_NPROCESSORS_ONLN);
}

static bool overrides_binding(const std::string &word)
{
    /* `all` and `cores` are no counts, and mean all of what the launcher gave. The last choice
     * turns the adapter off. */
    static const std::regex pattern(
        R"((^|\s)-t(\d|\s|$)|hpx[:.](threads|os_threads|cores)(?![!= ]*(all|cores)))"
        R"(|hpx[:.](bind|affinity|pu[-_]|use.process.mask|force_min_os_threads))"
        R"(|hpx\.parcel\.pp\.enable[!= ]*0)");
    return std::regex_search(word, pattern);
}

bool should_follow_binding(const std::vector<std::string> &configuration)
{
    if (!is_bound())
        return false;
    std::vector<std::string> words = configuration;
    std::ifstream command_line("/proc/self/cmdline");
    for (std::string word; std::getline(command_line, word, '\0');)
        words.push_back(word);
    if (const char *options = std::getenv("HPX_COMMANDLINE_OPTIONS"))
        words.emplace_back(options);
    if (const char *count = std::getenv("HPX_NUM_WORKER_THREADS"))
        words.push_back(std::string("hpx.os_threads=") + count);
    return std::none_of(words.begin(), words.end(), overrides_binding);
}

} // namespace parcelport_hpx

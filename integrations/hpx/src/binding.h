/* Decides whether HPX's workers stay on the CPUs that the launcher gave this process. */
#pragma once

#include <string>
#include <vector>

namespace parcelport_hpx
{

/* True if the process is bound, and nothing says how many workers it has or where they run.
 * `configuration` is what the program has passed to hpx::init. */
bool should_follow_binding(const std::vector<std::string> &configuration);

} // namespace parcelport_hpx

/* Runs one scenario. A locality that has connected then disconnects, and any other ends the job. */
#include <hpx/hpx_init.hpp>

#include "scenario.h"

int hpx_main(hpx::program_options::variables_map &options)
{
    scenarios().at(options["scenario"].as<std::string>())();
    say("passed");
    return hpx::get_config_entry("hpx.runtime_mode", "") == "connect" ? hpx::disconnect()
                                                                      : hpx::finalize();
}

int main(int argc, char **argv)
{
    hpx::program_options::options_description description;
    description.add_options()("scenario", hpx::program_options::value<std::string>(), "its name");
    hpx::init_params parameters;
    parameters.desc_cmdline = description;
    return hpx::init(argc, argv, parameters);
}

/*
 * Registers the parcelport with HPX when this library is loaded, and gives HPX the launcher's view
 * of the job. HPX calls the hooks in this order:
 *
 *   get_plugin_info   Declares the section [hpx.parcel.pp].
 *   configure         Adds to the program's configuration, before HPX parses its options.
 *   init              Starts the port with the final ini, and corrects this locality's role.
 *   create            Hands the port to the runtime.
 */
#include <hpx/config.hpp>
#include <hpx/hpx_user_main_config.hpp>
#include <hpx/modules/asio.hpp>
#include <hpx/modules/command_line_handling.hpp>
#include <hpx/parcelset/parcelhandler.hpp>
#include <hpx/plugin_factories/parcelport_factory_base.hpp>

#include <algorithm>

#include "adapter.h"
#include "binding.h"
#include "failure.h"

namespace parcelport_hpx
{
namespace
{

using configuration = std::vector<std::string>;
using hpx::util::command_line_handling;
using hpx::util::runtime_configuration;

constexpr const char *OTHER_PARCELPORTS[] = {"tcp", "mpi", "lci", "gasnet"};

/* The keys of [hpx.parcel.pp] that are not settings of the library, with their defaults. */
constexpr std::pair<const char *, const char *> ADAPTER_KEYS[] = {
    {"enable", "1"},
    {"priority", "1000"},
    {"agas_timeout", "120"},
    {"array_optimization", "$[hpx.parcel.array_optimization]"},
    {"zero_copy_optimization", "$[hpx.parcel.zero_copy_optimization]"},
    {"zero_copy_receive_optimization", "$[hpx.parcel.zero_copy_receive_optimization]"},
    {"zero_copy_serialization_threshold", "$[hpx.parcel.zero_copy_serialization_threshold]"},
};

/* HPX calls `init` only if it sees a need for networking, and it does not know pprun's jobs. So
 * `configure` sets this key to a value of its own, and `init` takes that value back. */
constexpr const char *FORCE_NETWORKING = "hpx.loopback_network", *FORCED = "2";

configuration (*previous_configure)(const configuration &);

configuration configure(const configuration &given)
{
    configuration lines = previous_configure ? previous_configure(given) : given;
    if (should_follow_binding(lines))
        lines.emplace_back("hpx.use_process_mask!=1");
    lines.insert(lines.begin(), std::string(FORCE_NETWORKING) + "=" + FORCED);
    return lines;
}

/* HPX applies `ini_config_` again later, which would undo an entry that was set directly. */
void override_entries(command_line_handling &options, const configuration &lines)
{
    options.ini_config_.insert(options.ini_config_.end(), lines.begin(), lines.end());
    options.rtcfg_.reconfigure(options.ini_config_);
}

/* The string for pp_open. A key that the library does not know is passed on, to be refused. */
std::string settings_of(const runtime_configuration &ini)
{
    std::string settings;
    for (const auto &entry : ini.get_section("hpx.parcel.pp")->get_entries()) {
        const std::string &key = entry.first, value = ini.get_entry("hpx.parcel.pp." + key);
        const auto is_key = [&](const auto &own) { return key == own.first; };
        if (value.empty() || std::any_of(std::begin(ADAPTER_KEYS), std::end(ADAPTER_KEYS), is_key))
            continue;
        if (key == "threads" && value != "multi")
            end_job(nullptr,
                    "hpx.parcel.pp.threads must be multi, since HPX's threads share lanes");
        const char quote = value.find('"') == std::string::npos ? '"' : '\'';
        settings.append(key).append("=").append(quote + value + quote).append(" ");
    }
    /* A locality that connects may have inherited the launcher's variables from its parent. */
    if (ini.mode_ == hpx::runtime_mode::connect)
        settings += "rank=0 size=1 ";
    return settings + "threads=multi";
}

int agas_timeout_ms(const runtime_configuration &ini)
{
    constexpr int MOST_SECONDS = 86400;
    const int seconds = hpx::util::get_entry_as<int>(ini, "hpx.parcel.pp.agas_timeout", 0);
    if (seconds < 1 || seconds > MOST_SECONDS)
        end_job(nullptr, "hpx.parcel.pp.agas_timeout is '" +
                             ini.get_entry("hpx.parcel.pp.agas_timeout") +
                             "', but must be a number of seconds from 1 to 86400");
    return seconds * 1000;
}

listener agas_listener(const command_line_handling &options)
{
    std::string host = options.rtcfg_.get_entry("hpx.agas.address");
    auto port = hpx::util::get_entry_as<std::uint16_t>(options.rtcfg_, "hpx.agas.port", 0);
    /* On the console, HPX overwrites a loopback address from this option with its own address. */
    if (options.vm_.count("hpx:agas"))
        hpx::util::split_ip_address(options.vm_["hpx:agas"].as<std::string>(), host, port);
    /* The port is 0 if HPX sees one locality and was not told to expect others. */
    return {listener::need::none, host, std::to_string(port ? port : HPX_INITIAL_IP_PORT)};
}

/* Whether HPX will print something and return, and so start no runtime. */
bool only_prints(const hpx::program_options::variables_map &given)
{
    return given.count("hpx:version") || given.count("hpx:info") ||
           (given.count("hpx:help") && given["hpx:help"].as<std::string>().rfind('f', 0) != 0);
}

/* By default, HPX lets localities connect to any job that has several. */
listener::need need_of_launched_job(const command_line_handling &options)
{
    const std::string key = "hpx.expect_connecting_localities";
    const auto sets_key = [&](const std::string &line) { return line.rfind(key, 0) == 0; };
    /* HPX adds one such line itself. */
    const bool is_given =
        std::count_if(options.ini_config_.begin(), options.ini_config_.end(), sets_key) > 1 ||
        options.vm_.count("hpx:expect-connecting-localities");
    if (is_given)
        return options.rtcfg_.get_entry(key) == "0" ? listener::need::none
                                                    : listener::need::required;
    return options.vm_.count("hpx:agas") ? listener::need::required : listener::need::optional;
}

/* HPX has parsed its options as the locality that it took this process for. */
void check_assumed_role(const command_line_handling &options, pp_port *port)
{
    const std::string size = std::to_string(pp_size(port));
    if (options.vm_.count("hpx:localities") && std::to_string(options.num_localities_) != size)
        end_job(port, "--hpx:localities is " + std::to_string(options.num_localities_) +
                          ", but the launcher has started " + size + "; leave the option out");
    if (pp_rank(port) == 0 && options.rtcfg_.mode_ == hpx::runtime_mode::worker)
        end_job(port, "HPX takes rank 0 for a worker; leave out --hpx:worker and --hpx:node, and "
                      "under a batch system add --hpx:ignore-batch-env");
}

/* Makes each rank the locality with its number, and rank 0 the console that runs AGAS. */
void assign_role(command_line_handling &options, pp_port *port)
{
    runtime_configuration &ini = options.rtcfg_;
    const bool is_console = pp_rank(port) == 0;
    const std::string rank = std::to_string(pp_rank(port));
    ini.mode_ = is_console ? hpx::runtime_mode::console : hpx::runtime_mode::worker;
    options.node_ = std::size_t(pp_rank(port));
    options.num_localities_ = std::size_t(pp_size(port));
    if (!is_console && !options.vm_.count("hpx:run-hpx-main") &&
        ini.get_entry("hpx.run_hpx_main", "0") == "0")
        options.hpx_main_f_.reset();
    override_entries(
        options, {"hpx.locality!=" + rank, "hpx.node!=" + rank,
                  "hpx.localities!=" + std::to_string(pp_size(port)),
                  std::string("hpx.runtime_mode!=") + hpx::get_runtime_mode_name(ini.mode_),
                  std::string("hpx.agas.service_mode!=") + (is_console ? "bootstrap" : "hosted")});
    ini.set_num_localities(std::uint32_t(pp_size(port)));
}

class factory final : public hpx::plugins::parcelport_factory_base
{
  public:
    factory()
    {
        const char *enable = std::getenv("HPX_PARCEL_PP_ENABLE");
        if (enable && std::strcmp(enable, "0") == 0)
            return;
        /* Of two defaults for one key, the first counts. */
        auto &factories = hpx::parcelset::parcelhandler::get_parcelport_factories();
        factories.insert(factories.begin(), this);
        previous_configure = std::exchange(hpx_startup::user_main_config_function, configure);
    }

    void get_plugin_info(configuration &lines) override
    {
        /* Otherwise HPX would start MPI under mpirun, before it calls `init`. */
        for (const std::string name : OTHER_PARCELPORTS)
            lines.insert(lines.end(), {"[hpx.parcel." + name + "]", "enable = 0"});
        lines.emplace_back("[hpx.parcel.pp]");
        for (const auto &[key, value] : ADAPTER_KEYS)
            lines.push_back(std::string(key) + " = " + value);
        for (int i = 0; pp_setting_name(i); i++)
            lines.push_back(std::string(pp_setting_name(i)) + " =");
    }

    void init(int *, char ***, command_line_handling &options) override
    {
        const runtime_configuration &ini = options.rtcfg_;
        configuration lines;
        if (ini.get_entry(FORCE_NETWORKING) == FORCED)
            lines.push_back(std::string(FORCE_NETWORKING) + "=0");
        const bool is_enabled = ini.get_entry("hpx.parcel.pp.enable") != "0";
        if (is_enabled) {
            /* A locality that connects later must use what the job uses, whatever it is told. */
            lines.insert(lines.end(), {"hpx.parcel.pp.enable=1", "hpx.parcel.bootstrap=pp"});
            for (const std::string name : OTHER_PARCELPORTS)
                lines.push_back("hpx.parcel." + name + ".enable=0");
        } else {
            lines.emplace_back("hpx.parcel.tcp.enable=1");
        }
        override_entries(options, lines);

        if (is_enabled && !only_prints(options.vm_) && ini.mode_ != hpx::runtime_mode::local &&
            ini.get_entry("hpx.parcel.enable") != "0")
            start(options);
    }

    void init(hpx::resource::partitioner &) override
    {
    }

    hpx::parcelset::parcelport *create(const runtime_configuration &ini,
                                       const hpx::threads::policies::callback_notifier &) override
    {
        return started ? make_adapter(ini, std::move(started), agas) : nullptr;
    }

  private:
    void start(command_line_handling &options)
    {
        const runtime_configuration &ini = options.rtcfg_;
        const int timeout_ms = agas_timeout_ms(ini);
        agas = agas_listener(options);
        override_entries(options, {"hpx.agas.port=" + agas.port});
        started = std::make_unique<network>(settings_of(ini));
        pp_port *port = started->port;
        if (pp_size(port) > 1) {
            check_assumed_role(options, port);
            if (pp_rank(port) == 0)
                agas.how = need_of_launched_job(options);
            assign_role(options, port);
            started->localities.begin_as_rank();
        } else if (!ini.enable_networking()) {
            started.reset();
        } else if (ini.get_agas_service_mode() == hpx::agas::service_mode::bootstrap) {
            /* With no launcher, HPX's own options say who is who, and the others connect. */
            agas.how = options.num_localities_ > 1 ? listener::need::at_boot
                       : ini.get_entry("hpx.expect_connecting_localities") != "0"
                           ? listener::need::required
                           : listener::need::none;
            started->localities.begin_as_rank();
        } else {
            started->localities.begin_outside_job(join_host_and_port(agas.host, agas.port),
                                                  timeout_ms);
        }
    }

    std::unique_ptr<network> started;
    listener agas;
};

factory registered;

} // namespace
} // namespace parcelport_hpx

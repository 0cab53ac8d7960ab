/* Sends HPX's parcels, and gives HPX's workers what has arrived. */
#include "adapter.h"

#include <hpx/modules/runtime_local.hpp>
#include <hpx/modules/threading_base.hpp>
#include <hpx/modules/threadmanager.hpp>
#include <hpx/parcelset/detail/parcel_await.hpp>

#include <unistd.h>

#include "codec.h"
#include "failure.h"
#include "task_stack.h"
#include "watcher.h"

namespace parcelport_hpx
{
namespace
{

namespace parcelset = hpx::parcelset;
namespace threads = hpx::threads;

/* An idle worker does what is not urgent in one of this many polls. */
constexpr unsigned POLLS_PER_SWEEP = 16;

class adapter final : public parcelset::parcelport
{
  public:
    adapter(const hpx::util::runtime_configuration &ini, std::unique_ptr<network> started,
            listener where)
        : parcelport(ini, parcelset::locality(address(started->localities.here())), address::type(),
                     hpx::util::get_entry_as<std::size_t>(
                         ini, "hpx.parcel.pp.zero_copy_serialization_threshold", 0)),
          net(std::move(started)), agas(std::move(where)), coder(*this, net->in),
          background(*net, {[this](const pp_parcel &parcel) { coder.run(parcel, NO_WORKER); },
                            [this] { summon_worker(); }}),
          workers(ini.get_os_thread_count()),
          follows_binding(ini.get_entry("hpx.use_process_mask", "0") != "0")
    {
    }

    /* ---- Starting and stopping ---- */

    bool can_bootstrap() const override
    {
        return true;
    }

    bool run(bool) override
    {
        previous_on_error = hpx::register_thread_on_error_func(
            [this](std::size_t worker, const std::exception_ptr &error) {
                return on_error(worker, error);
            });
        if (agas.how == listener::need::at_boot)
            listen();
        background.start();
        return true;
    }

    void initialized() override
    {
        thread_manager = &hpx::get_runtime().get_thread_manager();
        net->localities.announce(int(hpx::get_locality_id()));
        hpx::register_shutdown_function([this] { net->localities.begin_shutdown(); });
        /* While AGAS boots, it would take a locality that connects for one of the ranks. Opening
         * providers needs more stack than an HPX thread has. */
        if (agas.how == listener::need::optional || agas.how == listener::need::required)
            hpx::register_pre_startup_function([this] { std::thread([&] { listen(); }).join(); });
    }

    /* HPX calls this only in its termination detection, in which all localities take part. */
    void flush_parcels() override
    {
        is_job_ending = true;
        hpx::util::yield_while([this] {
            net->progress_all();
            serve(hpx::get_worker_thread_num());
            return !net->out.is_empty() || net->has_work() || !net->is_idle();
        });
    }

    /* HPX calls this several times. Its workers have ended before a call that may block. */
    void stop(bool blocking) override
    {
        if (!blocking || is_stopped.exchange(true))
            return;
        background.stop();
        net->close(is_job_ending);
    }

    /* ---- Sending ---- */

    void put_parcel(const parcelset::locality &to, parcelset::parcel parcel,
                    write_handler_type on_written) override
    {
        const address &where = to.get<address>();
        /* AGAS answers a locality that connects late with an ordinary parcel. */
        const bool is_boot =
            !where.is_rank() && std::strcmp(parcel.get_action_name(), "notify_worker_action") == 0;
        submit(where, std::move(parcel), std::move(on_written), is_boot);
        keep_stack_pages();
    }

    /* The library coalesces small messages itself, so each parcel is a message. */
    void put_parcels(const parcelset::locality &to, std::vector<parcelset::parcel> parcels,
                     std::vector<write_handler_type> handlers) override
    {
        for (std::size_t i = 0; i < parcels.size(); i++)
            put_parcel(to, std::move(parcels[i]), std::move(handlers.at(i)));
    }

    void send_early_parcel(const parcelset::locality &to, parcelset::parcel parcel) override
    {
        const auto on_written = [&](const std::error_code &error, const parcelset::parcel &sent) {
            early_pending_parcel_handler(error, sent);
        };
        submit(to.get<address>(), std::move(parcel), on_written, true);
    }

    /* ---- Progress ---- */

    bool do_background_work(std::size_t worker, parcelset::parcelport_background_mode) override
    {
        if (is_stopped.load(std::memory_order_relaxed))
            return false;
        const unsigned polls = ++workers[worker % workers.size()].polls;
        const bool is_sweep = polls % POLLS_PER_SWEEP == 0;
        /* Another lane's own worker may be asleep or computing. */
        const bool has_events = poll(net->lane_of(is_sweep ? polls / POLLS_PER_SWEEP : worker));
        /* A worker must not back off while the library moves bytes. */
        return serve(worker) || has_events || (is_sweep && !net->is_idle());
    }

    /* ---- Names and statistics ---- */

    parcelset::locality create_locality() const override
    {
        return parcelset::locality(address{});
    }

    parcelset::locality agas_locality(const hpx::util::runtime_configuration &) const override
    {
        return parcelset::locality(address::of_rank(0));
    }

    /* HPX shares out a host's cores among the localities of one name. A locality that follows its
     * launcher's binding must not be moved, so it has a name of its own. */
    std::string get_locality_name() const override
    {
        char host[256] = {};
        gethostname(host, sizeof host - 1);
        return follows_binding ? host + (":" + std::to_string(getpid())) : host;
    }

    /* The library keeps each link that it makes, so nothing is ever evicted or reclaimed. */
    std::int64_t get_connection_cache_statistics(connection_cache_statistics_type type,
                                                 bool reset) override
    {
        std::uint64_t links = 0;
        if (is_stopped || (type != connection_cache_insertions && type != connection_cache_misses))
            return 0;
        check(net->port, pp_counter(net->port, "links", &links));
        std::atomic<std::uint64_t> &base = links_at_reset[type == connection_cache_misses];
        return std::int64_t(links - (reset ? base.exchange(links) : base.load()));
    }

    /* A locality that leaves closes its own connections. */
    void remove_from_connection_cache(const parcelset::locality &) override
    {
    }

    hpx::util::io_service_pool *get_thread_pool(const char *) override
    {
        return nullptr;
    }

  private:
    static constexpr std::size_t NO_WORKER = std::size_t(-1);

    struct alignas(64) worker_state {
        std::atomic<unsigned> polls{0};
    };

    /* HPX stops a locality after an error that no task catches, and tells no other locality. It can
     * also deadlock on the way. So such an error ends the job here. */
    bool on_error(std::size_t worker, const std::exception_ptr &error)
    {
        const bool should_report = !previous_on_error || previous_on_error(worker, error);
        const threads::threadmanager *manager = thread_manager;
        if (is_stopped || (manager && manager->status() != hpx::state::terminating))
            return should_report;
        const std::string who =
            manager ? "locality " + std::to_string(hpx::get_locality_id()) : "a new locality";
        end_job(net->port, who + " has failed, so the job ends" +
                               (should_report ? ": " + hpx::diagnostic_information(error) : ""));
    }

    void listen()
    {
        directory &localities = net->localities;
        if (localities.listen(join_host_and_port(agas.host, agas.port)) == PP_OK)
            return;
        if (agas.how != listener::need::optional)
            end_job(net->port, std::string("localities cannot connect: ") + pp_last_error() +
                                   "; choose another place with --hpx:agas=HOST:PORT");
        /* Another job has HPX's default port. A program that launches localities reads this key. */
        if (localities.listen(join_host_and_port(agas.host, "0")) == PP_OK) {
            const std::string contact = pp_address(net->port);
            hpx::set_config_entry("hpx.agas.port", contact.substr(contact.rfind(':') + 1));
        }
    }

    /* Waits for the futures among the arguments, and splits the credits of the ids, as HPX's own
     * parcelports do. */
    void submit(const address &where, parcelset::parcel &&parcel, write_handler_type &&on_written,
                bool is_boot)
    {
        /* HPX may release ids after its threads have ended, and nobody waits for those parcels. */
        if (is_stopped.load(std::memory_order_relaxed))
            return;
        parcelset::detail::parcel_await_apply(
            std::move(parcel), std::move(on_written), coder.archive_flags(),
            [this, destination = &net->localities.find(where), is_boot](parcelset::parcel &&ready,
                                                                        write_handler_type &&then) {
                auto message = std::make_unique<outgoing_parcel>(std::move(ready), std::move(then));
                coder.encode(*message);
                message->destination = destination;
                if (is_boot)
                    message->action = net->in.boot_action;
                send(std::move(message));
            });
    }

    void send(outbox::message message)
    {
        if (!has_stack_for_library()) {
            net->out.defer(net->port, std::move(message));
        } else {
            pp_port *lane = net->lane_of(hpx::get_worker_thread_num());
            message = net->out.send(lane, std::move(message));
            if (background.claim_poll())
                net->progress_all();
            else if (!message && net->out.backlog_size() > 0)
                net->progress(lane);
            if (message)
                finish(*message);
        }
        publish_backlog();
    }

    void finish(outgoing &message)
    {
        /* The directory's message names the lost locality, so let it end the job before HPX does.
         */
        if (message.status == PP_ERR_PEER_LOST)
            pp_progress(net->port);
        coder.finish(static_cast<outgoing_parcel &>(message));
    }

    /* HPX's counter of the send queue's length reads `pending_parcels_`, so that holds an empty
     * parcel for each message in the backlog. */
    void publish_backlog()
    {
#if defined(HPX_HAVE_PARCELPORT_COUNTERS)
        if (net->out.backlog_size() == published_backlog.load(std::memory_order_relaxed))
            return;
        const std::lock_guard guard(mtx_);
        const std::size_t size = net->out.backlog_size();
        map_second_type &pending = pending_parcels_[here_];
        hpx::get<0>(pending).resize(size);
        hpx::get<1>(pending).resize(size);
        published_backlog.store(size, std::memory_order_relaxed);
#endif
    }

    bool poll(pp_port *lane)
    {
        return coder.time_receiving([&] { return net->progress(lane); });
    }

    /* Any item may suspend this thread until a later item has run. So items are taken one at a
     * time, and the rest stay where other threads find them. */
    bool serve(std::size_t worker)
    {
        background.note_served();
        if (!net->has_work())
            return false;
        while (const outbox::message sent = net->out.take_finished())
            finish(*sent);
        publish_backlog();
        while (const std::unique_ptr<transfer> placed = net->in.take_placed())
            codec::run(*placed, worker);
        while (transfer *unplaced = net->in.take_unplaced())
            coder.prepare(*unplaced);
        while (const pp_parcel *parcel = net->in.take_copied()) {
            coder.run(*parcel, worker);
            pp_release(net->port, parcel);
        }
        return true;
    }

    /* Runs on the watcher. A busy worker does its background work only once in 2,000 tasks, so
     * waking the workers is not enough: they also get a task of high priority. */
    void summon_worker()
    {
        const threads::threadmanager *manager = thread_manager;
        if (!manager || manager->status() != hpx::state::running)
            return;
        threads::thread_pool_base &pool = manager->default_pool();
        if (!is_summoned.exchange(true)) {
            threads::thread_init_data task(
                threads::make_thread_function_nullary([this] { answer_summons(); }),
                "parcelport_hpx::summons", threads::thread_priority::high,
                threads::thread_schedule_hint(), threads::thread_stacksize::large);
            hpx::error_code error(hpx::throwmode::lightweight);
            threads::register_work(task, &pool, error);
            if (error)
                is_summoned = false;
        }
        pool.get_scheduler()->do_some_work(NO_WORKER);
    }

    void answer_summons()
    {
        is_summoned = false;
        for (int i = 0; i < 64 && serve(hpx::get_worker_thread_num()); i++)
            net->progress_all();
    }

    const std::unique_ptr<network> net;
    const listener agas;
    codec coder;
    watcher background;
    std::vector<worker_state> workers;
    const bool follows_binding;
    threads::policies::callback_notifier::on_error_type previous_on_error;
    std::atomic<const threads::threadmanager *> thread_manager{nullptr};
    std::atomic<bool> is_job_ending{false}, is_stopped{false}, is_summoned{false};
#if defined(HPX_HAVE_PARCELPORT_COUNTERS)
    std::atomic<std::size_t> published_backlog{0};
#endif
    std::atomic<std::uint64_t> links_at_reset[2] = {};
};

} // namespace

parcelset::parcelport *make_adapter(const hpx::util::runtime_configuration &ini,
                                    std::unique_ptr<network> started, const listener &agas)
{
    return new adapter(ini, std::move(started), agas);
}

} // namespace parcelport_hpx

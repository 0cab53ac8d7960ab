/* Feeds a connector the addresses of a host list, waits for it, and explains its failure. */
#include "system/net/call.h"

#include <errno.h>
#include <netdb.h>

#include "system/deadline.h"
#include "system/descriptors.h"
#include "system/interfaces.h"
#include "system/net/host_list.h"

#define CHECK_INTERVAL (100 * PPI_MILLISECOND)
#define RESOLVE_INTERVAL (500 * PPI_MILLISECOND)
/* How long the other addresses get after the listener at one address has refused this process. */
#define REJECTION_GRACE (2 * PPI_SECOND)

/* The room for addresses beyond one for each entry of the host list. */
enum { RESOLVED_ADDRESSES = 64 };

struct progress {
    struct ppi_net_call *call;
    struct ppi_connector *connector;
    struct pollfd *fds;
    struct ppi_interfaces ours;
    bool has_remote_address, has_resolved;
    uint64_t resolve_at, give_up_at;
    int resolver_error;
};

static void add_address(void *user, union ppi_endpoint to)
{
    struct progress *progress = user;
    /* Every host may have the same docker0. This host's own addresses all lead here, so loopback
     * stands for all of them. */
    struct ppi_ip ip = ppi_endpoint_ip(&to);
    if (ppi_interfaces_have(&progress->ours, ip)) {
        ip = ppi_ip_is_v4(ip) ? ppi_ip_loopback() : (struct ppi_ip){{[15] = 1}};
        to = ppi_endpoint_make(ip, ppi_endpoint_port(&to));
    }
    progress->has_remote_address |= !ppi_ip_is_loopback(ip);
    ppi_connector_add(progress->connector, to, false);
}

/* Addresses on one of this host's subnets are tried first. */
static void add_literal_addresses(struct progress *progress)
{
    struct ppi_host_entry entry;
    for (int wants_on_link = 1; wants_on_link >= 0; wants_on_link--)
        for (const char *list = progress->call->hosts; ppi_host_list_next(&list, &entry);) {
            if (!entry.is_literal ||
                ppi_interfaces_reach(&progress->ours, entry.ip) != wants_on_link)
                continue;
            add_address(progress, ppi_endpoint_make(entry.ip, entry.port));
            /* Resolving a name may block for seconds, so literal addresses get a head start. */
            progress->resolve_at = ppi_deadline_in(RESOLVE_INTERVAL);
        }
}

/* A refusal on loopback does not count if the listener may be on another host, because on this host
 * another job may well have the same port. */
static bool is_rejected(const struct progress *progress)
{
    PPI_EACH (const struct ppi_candidate, candidate, &progress->connector->race.candidates)
        if (candidate->error == EKEYREJECTED &&
            !(progress->has_remote_address && ppi_ip_is_loopback(ppi_endpoint_ip(&candidate->to))))
            return true;
    return false;
}

/* Returns NULL, or a fault of this host that makes every attempt fail. Waiting would not mend it.
 */
static const char *find_local_obstacle(const struct progress *progress)
{
    const struct ppi_race *race = &progress->connector->race;
    if (!progress->has_resolved)
        return NULL;
    PPI_EACH (const struct ppi_candidate, candidate, &race->candidates)
        if (candidate->error != ENETDOWN &&
            ppi_connect_error_kind(candidate->error) != PPI_NO_ROUTE)
            return NULL;
    if (!progress->has_remote_address)
        return ppi_race_has_error(race, ENETDOWN)
                   ? "this host's loopback interface is down; run `ip link set lo up`"
                   : NULL;
    return progress->ours.count == 0 && progress->ours.has_link_local
               ? "this host has only link-local addresses; " PPI_LINK_LOCAL_ADVICE
               : NULL;
}

static pp_status explain_failure(const struct progress *progress, struct ppi_error *error)
{
    const struct ppi_net_call *call = progress->call;
    const struct ppi_connector *connector = progress->connector;
    if (*connector->refusal)
        return ppi_fail_with(error, PP_ERR_BOOTSTRAP, "%s at %.300s turned this process away: %s",
                             call->who, call->hosts, connector->refusal);
    ppi_race_describe(&connector->race, error);
    if (progress->resolver_error)
        ppi_error_set(error, "looking up its name: %s%s%s", gai_strerror(progress->resolver_error),
                      *error->text ? "; " : "", error->text);
    const bool is_late = ppi_time_until(call->deadline) == 0;
    /* The root stops listening once its job is complete, since a later start may need the port. */
    const char *advice =
        call->may_be_late ? "started, or raise PP_BOOTSTRAP_TIMEOUT. If it did, its job may have "
                            "started without this process: look for a duplicate rank, or "
                            "another secret or size"
                          : "is running";
    return ppi_fail_with(error, PP_ERR_BOOTSTRAP,
                         "%s did not answer at %.250s%s%s (%.400s); check that it %s. Behind a "
                         "firewall, set PP_PORT_RANGE to ports that are open",
                         call->who, call->hosts, is_late ? " within " : "",
                         is_late ? ppi_time_text(call->timeout).text : "",
                         *error->text ? error->text : "no address", advice);
}

static pp_status run(struct progress *progress, struct ppi_channel *channel,
                     struct ppi_error *error)
{
    const struct ppi_net_call *call = progress->call;
    struct ppi_connector *connector = progress->connector;
    for (;;) {
        /* Names are resolved again and again, as one may appear or change while its host starts. */
        if (ppi_time_until(progress->resolve_at) == 0) {
            const int failure =
                ppi_host_list_resolve(call->hosts, call->deadline, add_address, progress);
            /* A round that the deadline has cut short says nothing of the names that it skipped. */
            if (failure || ppi_time_until(call->deadline) > 0)
                progress->resolver_error = failure;
            progress->resolve_at = ppi_deadline_in(RESOLVE_INTERVAL);
            progress->has_resolved = true;
        }
        const enum ppi_race_state state =
            ppi_connector_advance(connector, ppi_clock_now(), channel);
        if (state == PPI_RACE_WON)
            return PP_OK;
        const pp_status status = call->check ? call->check(call->config.user) : PP_OK;
        if (status != PP_OK)
            return status;
        if (ppi_race_has_error(&connector->race, EMFILE))
            return ppi_fail_with(error, PP_ERR_BOOTSTRAP, "cannot open a socket to %s: %s",
                                 call->who, ppi_errno_text(EMFILE).text);
        /* The listener may have taken the request, and so takes the dropped connection as final. */
        if (ppi_race_has_error(&connector->race, ENOMEM))
            return ppi_fail_with(error, PP_ERR_MEMORY, "out of memory for a connection");
        const char *obstacle = find_local_obstacle(progress);
        if (obstacle)
            return ppi_fail_with(error, PP_ERR_BOOTSTRAP, "%s cannot be reached at %.300s: %s",
                                 call->who, call->hosts, obstacle);
        /* The names get their turn before the race counts as lost. */
        if (state == PPI_RACE_LOST && !progress->has_resolved && !*connector->refusal) {
            progress->resolve_at = 0;
            continue;
        }
        if (is_rejected(progress))
            progress->give_up_at = ppi_min(progress->give_up_at, ppi_deadline_in(REJECTION_GRACE));
        const uint64_t deadline = ppi_min(call->deadline, progress->give_up_at);
        if (state == PPI_RACE_LOST || ppi_time_until(deadline) == 0)
            return explain_failure(progress, error);

        struct pollfd *fds = progress->fds;
        size_t count = 0;
        const uint64_t due = ppi_min(ppi_connector_watch(connector, fds, &count), deadline);
        ppi_poll_until(fds, count, ppi_min(due, ppi_deadline_in(CHECK_INTERVAL)));
    }
}

pp_status ppi_net_call(struct ppi_net_call *call, struct ppi_channel *channel,
                       struct ppi_error *error)
{
    const struct ppi_race_policy policy = {
        .stagger = 50 * PPI_MILLISECOND,
        .connected_stagger = 500 * PPI_MILLISECOND,
        .connect_timeout = 4 * PPI_SECOND,
        .retries = call->may_be_late ? PPI_NOT_LISTENING : PPI_INTERRUPTED,
        .longest_backoff = 500 * PPI_MILLISECOND,
    };
    struct ppi_connector_config config = call->config;
    config.policy = &policy;
    struct progress progress = {.call = call, .give_up_at = PPI_NEVER};
    if (!ppi_host_list_is_loopback(call->hosts)) {
        const pp_status status = ppi_interfaces_list(&progress.ours, error);
        if (status != PP_OK)
            return status;
    }
    size_t capacity = RESOLVED_ADDRESSES;
    for (const char *comma = call->hosts; (comma = strchr(comma, ',')); comma++)
        capacity++;
    progress.connector = ppi_connector_new(&config, capacity, ppi_clock_now());
    progress.fds = calloc(capacity, sizeof *progress.fds);
    pp_status status = PP_ERR_MEMORY;
    if (progress.connector && progress.fds) {
        add_literal_addresses(&progress);
        status = run(&progress, channel, error);
    } else {
        ppi_error_set(error, "out of memory for a connection");
    }
    free(progress.fds);
    ppi_connector_free(progress.connector);
    ppi_interfaces_free(&progress.ours);
    return status;
}

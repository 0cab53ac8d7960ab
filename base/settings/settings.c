/* The table of settings, and how a value is parsed and checked against its row. */
#include "base/settings/settings.h"

#include <assert.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/bytes.h"
#include "base/error.h"
#include "base/units.h"

#define FIELD(name) offsetof(struct ppi_settings, name)
#define MOST_BYTES (UINT64_C(1) << 60)
#define MOST_TIME (PPI_SECOND * 3600 * 24 * 365)

const struct ppi_setting ppi_setting_table[] = {
    {"rank", PPI_COUNT, FIELD(rank), NULL, 0, PPI_MAX_RANKS - 1,
     "This process's rank, when ranks are started by hand."},
    {"size", PPI_COUNT, FIELD(size), NULL, 1, PPI_MAX_RANKS,
     "The number of ranks in the job, when ranks are started by hand."},
    {"root", PPI_TEXT, FIELD(root), NULL, 0, 0,
     "The `host:port` at which rank 0 listens, when ranks are started by hand."},
    {"secret", PPI_TEXT, FIELD(secret), NULL, 0, 0,
     "The secret that authenticates the ranks to each other. It is never sent."},
    {"service_secret", PPI_TEXT, FIELD(service_secret), NULL, 0, 0,
     "The secret that both ends of `pp_connect` prove. By default it is the user's secret file. It "
     "is never sent."},
    {"max_peers", PPI_COUNT, FIELD(max_peers), "65536", 1, PPI_MAX_RANKS,
     "How many peers from outside the job may be connected at a time."},
    {"bootstrap_timeout", PPI_TIME, FIELD(bootstrap_timeout), "120s", PPI_MILLISECOND, MOST_TIME,
     "How long each step of `pp_start` waits for the other ranks."},
    {"peer_timeout", PPI_TIME, FIELD(peer_timeout), "10s", PPI_MILLISECOND, MOST_TIME,
     "How long a host may be unreachable before its ranks are lost. A rank that only computes or "
     "is stopped is never lost, but a client that holds up a blocking call for this long is."},
    {"provider", PPI_PROVIDERS, FIELD(providers), "auto", 0, 0,
     "`auto` uses shm within a host, and between hosts the first that works of `ofi:efa` or "
     "`ofi:cxi`, verbs and tcp. A list, such as `verbs`, `shm,tcp` or `shm,ofi:efa`, allows only "
     "the providers that it names."},
    {"devices", PPI_TEXT, FIELD(devices), NULL, 0, 0,
     "The interfaces, RDMA devices, PCI addresses or subnets to use, such as `eth0,10.1.0.0/16`. "
     "`^name` excludes a device."},
    {"target", PPI_TEXT, FIELD(target), NULL, 0, 0,
     "Use only the NICs nearest to `cpu:NUMA`, `gpu:ORDINAL` or `nic:NAME`."},
    {"port_range", PPI_PORTS, FIELD(port_range), "any", 0, 0,
     "The ports that listening sockets may use, as `FIRST-LAST`. Set it behind a firewall."},
    {"connect_timeout", PPI_TIME, FIELD(connect_timeout), "30s", PPI_MILLISECOND, MOST_TIME,
     "How long the library tries to make a link to a rank before the rank is lost. The time does "
     "not run while the rank is only busy."},
    {"rail_timeout", PPI_TIME, FIELD(rail_timeout), "500ms", 10 * PPI_MILLISECOND, MOST_TIME,
     "How long a link may be silent, while the peer answers on another rail, before the link is "
     "closed."},
    {"qps_per_cq", PPI_COUNT, FIELD(qps_per_cq), "64", 1, 1 << 16,
     "How many verbs links share a completion queue, which is sized for all of them. If the device "
     "cannot hold such a queue, a value that you set is an error, and the default shrinks to fit."},
    {"host_odp", PPI_SWITCH, FIELD(host_odp), "off", 0, 0,
     "On: verbs uses one on-demand-paging registration for every transfer. Its key opens the whole "
     "process to the job's ranks."},
    {"tcp_fallback", PPI_SWITCH, FIELD(tcp_fallback), "on", 0, 0,
     "On: where two hosts have no RDMA path, `auto` warns once and uses tcp, and tcp also stands "
     "in while all verbs links to a rank are down. Off: `pp_start` fails where there is no RDMA "
     "path."},
    {"disable_verbs", PPI_SWITCH, FIELD(disable_verbs), "off", 0, 0,
     "On: `auto` ignores RDMA devices, EFA and Slingshot, and so does not warn that there are "
     "none."},
    {"peer_affinity", PPI_TEXT, FIELD(peer_affinity), "any", 0, 0,
     "Which NICs of two hosts may form a pair: `any`, `match_name`, or `groups:` followed by lists "
     "of devices that do not overlap."},
    {"max_nics_per_buffer", PPI_COUNT, FIELD(max_nics_per_buffer), NULL, 1, UINT32_MAX,
     "The most NICs that one buffer is striped over. By default there is no limit."},
    {"tcp_streams", PPI_COUNT, FIELD(tcp_streams), "1", 1, PPI_MAX_LINKS,
     "The number of links for bulk data on each pair of tcp NICs."},
    {"qps_per_peer", PPI_COUNT, FIELD(qps_per_peer), "4", 1, PPI_MAX_LINKS,
     "The number of links for bulk data on each pair of RDMA NICs."},
    {"min_stripe_size", PPI_BYTES, FIELD(min_stripe_size), "512K", 1, MOST_BYTES,
     "The smallest stripe. A smaller transfer is one stripe."},
    {"max_chunk_size", PPI_BYTES, FIELD(max_chunk_size), "64M", 1, MOST_BYTES,
     "The largest stripe on tcp. It overrides `min_stripe_size`."},
    {"lanes", PPI_COUNT, FIELD(lanes), "1", 1, PPI_MAX_LANES,
     "The number of independent sets of links and queues, typically one for each thread. It must "
     "be the same on every rank."},
    {"threads", PPI_THREADS, FIELD(threads_are_multi), "single", 0, 0,
     "`single`: one thread at a time may use a lane. `multi`: any number of threads may."},
    {"progress_threads", PPI_COUNT, FIELD(progress_threads), "0", 0, PPI_MAX_LANES,
     "The number of threads that make progress and run callbacks, so that the program need not. "
     "Any number above 0 implies `threads=multi`."},
    {"poller_per_device", PPI_SWITCH, FIELD(poller_per_device), "on", 0, 0,
     "On: each device in use has its own progress thread, on the device's NUMA node, even if that "
     "takes more than `progress_threads`. Off: any thread serves all devices."},
    {"coalesce", PPI_SWITCH, FIELD(coalesce), "on", 0, 0,
     "On: the parcels of a burst share frames. Off: every parcel leaves at once."},
    {"rendezvous_threshold", PPI_BYTES, FIELD(rendezvous_threshold), NULL, 0, MOST_BYTES,
     "The smallest payload that goes by rendezvous. At `4K` or less, every parcel that does not "
     "fit a frame goes by rendezvous."},
    {"max_frame_size", PPI_BYTES, FIELD(max_frame_size), NULL, 4096, MOST_BYTES,
     "The longest frame that this rank sends, if the provider allows that much. At `4K`, with "
     "`rendezvous_threshold=4K`, whatever does not fit one 4 KiB frame goes by RMA."},
    {"credit_window", PPI_BYTES, FIELD(credit_window), NULL, 4096, 1 << 30,
     "How many bytes one peer may send to a lane ahead of that lane's handlers, counted in whole "
     "frames."},
    {"receive_budget", PPI_BYTES, FIELD(receive_budget), "128M", 4096, MOST_BYTES,
     "The memory for parcels that arrive by rendezvous, over all lanes. A larger parcel is "
     "received alone."},
    {"max_parcel_size", PPI_BYTES, FIELD(max_parcel_size), "16G", 0, MOST_BYTES,
     "The largest parcel, counting its body and chunks together. A larger parcel gets "
     "`PP_ERR_LIMIT`."},
    {"max_backlog", PPI_BYTES, FIELD(max_backlog), "1G", 0, MOST_BYTES,
     "How many bytes the callbacks of a lane may queue. Beyond that, their sends get "
     "`PP_ERR_LIMIT`."},
    {"log", PPI_LEVEL, FIELD(log), "warn", 0, 0,
     "The level of the log on stderr: `off`, `error`, `warn`, `info` or `debug`."},
    {"stats", PPI_SWITCH, FIELD(stats), "off", 0, 0,
     "On: `pp_close` writes this rank's counters to stderr, whatever `log` says."},
    {"trace", PPI_TEXT, FIELD(trace), "off", 0, 0,
     "A folder in which each rank records what it sends and handles, as `rank-N.json`, for "
     "Perfetto."},
    {0},
};
static_assert(sizeof ppi_setting_table / sizeof *ppi_setting_table <= PPI_MAX_SETTINGS, "origins");

static bool parse_level(const char *text, pp_log_level *level)
{
    for (pp_log_level known = 0; ppi_log_level_names[known]; known++)
        if (strcasecmp(ppi_log_level_names[known], text) == 0) {
            *level = known;
            return true;
        }
    return false;
}

static bool parse_threads(const char *text, bool *are_multi)
{
    *are_multi = strcasecmp(text, "multi") == 0;
    return *are_multi || strcasecmp(text, "single") == 0;
}

static bool parse_ports(const char *text, struct ppi_port_range *range)
{
    *range = (struct ppi_port_range){0};
    if (strcasecmp(text, "any") == 0)
        return true;

    char first_text[8], last_text[8], extra;
    uint64_t first, last;
    bool single = ppi_parse_count(text, &first);
    last = first;
    if (!single && (sscanf(text, "%7[0-9] %*1[-:] %7[0-9]%c", first_text, last_text, &extra) != 2 ||
                    !ppi_parse_count(first_text, &first) || !ppi_parse_count(last_text, &last)))
        return false;
    *range = (struct ppi_port_range){(uint16_t)first, (uint16_t)last};
    return first >= 1 && first <= last && last <= UINT16_MAX;
}

static bool is_number(const struct ppi_setting *row)
{
    return row->type == PPI_COUNT || row->type == PPI_BYTES || row->type == PPI_TIME;
}

/* Returns NULL, or what the value should have been. */
static const char *parse(const struct ppi_setting *row, const char *text, void *field)
{
    switch (row->type) {
    case PPI_COUNT:
        return ppi_parse_count(text, field) ? NULL : "a whole number";
    case PPI_BYTES:
        return ppi_parse_size(text, field) ? NULL : "a size, such as 4096, 64K, 16M or 1G";
    case PPI_TIME:
        return ppi_parse_time(text, field) ? NULL : "a time, such as 500ms, 30s or 2m";
    case PPI_SWITCH:
        return ppi_parse_switch(text, field) ? NULL : "on or off";
    case PPI_THREADS:
        return parse_threads(text, field) ? NULL : "single or multi";
    case PPI_LEVEL:
        return parse_level(text, field) ? NULL : "off, error, warn, info or debug";
    case PPI_PROVIDERS:
        return ppi_provider_list_parse(text, field);
    case PPI_PORTS:
        return parse_ports(text, field) ? NULL : "any, or ports such as 50000-50100";
    case PPI_TEXT:
        break;
    }
    return NULL;
}

static void *field_of(struct ppi_settings *settings, const struct ppi_setting *row)
{
    return (char *)settings + row->offset;
}

void ppi_settings_init(struct ppi_settings *settings)
{
    *settings = (struct ppi_settings){0};
    for (const struct ppi_setting *row = ppi_setting_table; row->key; row++)
        if (row->fallback)
            parse(row, row->fallback, field_of(settings, row));
        else if (is_number(row))
            *(uint64_t *)field_of(settings, row) = PPI_UNSET;
}

static void replace_text(char **field, char *text)
{
    /* One of these is the job's secret. */
    if (*field)
        explicit_bzero(*field, strlen(*field));
    free(*field);
    *field = text;
}

void ppi_settings_free(struct ppi_settings *settings)
{
    for (const struct ppi_setting *row = ppi_setting_table; row->key; row++)
        if (row->type == PPI_TEXT)
            replace_text(field_of(settings, row), NULL);
}

const struct ppi_setting *ppi_setting_find(const char *key)
{
    for (const struct ppi_setting *row = ppi_setting_table; row->key; row++)
        if (strcasecmp(row->key, key) == 0)
            return row;
    return NULL;
}

const char *pp_setting_name(int index)
{
    const size_t rows = sizeof ppi_setting_table / sizeof *ppi_setting_table;
    return index >= 0 && (size_t)index < rows ? ppi_setting_table[index].key : NULL;
}

static size_t edit_distance(const char *typed, const char *key)
{
    size_t length = strlen(key), costs[64];
    assert(length < sizeof costs / sizeof *costs);
    for (size_t j = 0; j <= length; j++)
        costs[j] = j;
    for (; *typed; typed++) {
        size_t diagonal = costs[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replace = diagonal + (tolower((unsigned char)*typed) != key[j - 1]);
            size_t skip = 1 + ppi_min(costs[j], costs[j - 1]);
            diagonal = costs[j];
            costs[j] = ppi_min(replace, skip);
        }
    }
    return costs[length];
}

const char *ppi_setting_nearest(const char *key)
{
    const char *nearest = NULL;
    size_t least = strlen(key) / 2 + 1;
    for (const struct ppi_setting *row = ppi_setting_table; row->key; row++) {
        size_t distance = edit_distance(key, row->key);
        if (distance < least) {
            least = distance;
            nearest = row->key;
        }
    }
    return nearest;
}

static pp_status fail_unknown(const char *key, const char *where)
{
    const char *nearest = ppi_setting_nearest(key);
    if (nearest)
        return ppi_fail(PP_ERR_CONFIG, "%s: there is no setting '%s'; did you mean '%s'?", where,
                        key, nearest);
    return ppi_fail(PP_ERR_CONFIG, "%s: there is no setting '%s'; the manual lists them all", where,
                    key);
}

pp_status ppi_settings_set(struct ppi_settings *settings, const char *key, const char *value,
                           enum ppi_origin origin, const char *where)
{
    const struct ppi_setting *row = ppi_setting_find(key);
    if (!row)
        return fail_unknown(key, where);
    if (*value == '\0')
        return ppi_fail(PP_ERR_CONFIG, "%s: %s has no value", where, row->key);

    void *field = field_of(settings, row);
    const char *expected = parse(row, value, field);
    if (expected)
        return ppi_fail(PP_ERR_CONFIG, "%s: %s is '%s', but must be %s", where, row->key, value,
                        expected);
    if (is_number(row) && (*(uint64_t *)field < row->least || *(uint64_t *)field > row->most))
        return ppi_fail(PP_ERR_CONFIG, "%s: %s is '%s', but must be from %s to %s", where, row->key,
                        value, ppi_setting_number_text(row, row->least).text,
                        ppi_setting_number_text(row, row->most).text);
    if (row->type == PPI_TEXT) {
        char *copy = strdup(value);
        if (!copy)
            return ppi_out_of_memory("a setting");
        replace_text(field, copy);
    }
    settings->origins[row - ppi_setting_table] = origin;
    return PP_OK;
}

enum ppi_origin ppi_settings_origin(const struct ppi_settings *settings, const char *key)
{
    return settings->origins[ppi_setting_find(key) - ppi_setting_table];
}

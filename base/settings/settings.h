/* The settings: one table, from which the parsers, the defaults and the manual all come. */
#pragma once

#include <stdbool.h>

#include <parcelport.h>

#include "base/log.h"
#include "base/settings/provider_list.h"
#include "base/units.h"

/* Where a value came from. A later origin overrides an earlier one. */
enum ppi_origin { PPI_FROM_DEFAULT, PPI_FROM_FILE, PPI_FROM_ENVIRONMENT, PPI_FROM_PROGRAM };

/* The value of a number that has no default and was not set. An unset text is NULL. */
#define PPI_UNSET UINT64_MAX

enum { PPI_MAX_RANKS = 1 << 24, PPI_MAX_LANES = 256, PPI_MAX_SETTINGS = 64 };
/* The most links that join one pair of NICs. */
enum { PPI_MAX_LINKS = 64 };

struct ppi_port_range {
    uint16_t first, last; /* Both 0 for any port. */
};

/* Sizes are in bytes, and times in nanoseconds. */
struct ppi_settings {
    uint64_t rank, size;
    char *root, *secret, *service_secret;
    uint64_t max_peers;
    uint64_t bootstrap_timeout, peer_timeout;

    struct ppi_provider_list providers;
    char *devices, *target; /* Device selection in providers/ parses and checks these. */
    struct ppi_port_range port_range;
    uint64_t connect_timeout, rail_timeout;
    bool tcp_fallback, disable_verbs;

    char *peer_affinity; /* NULL means `any`. */
    uint64_t max_nics_per_buffer;
    uint64_t tcp_streams, qps_per_peer;
    uint64_t min_stripe_size, max_chunk_size;
    uint64_t qps_per_cq;
    bool host_odp;

    uint64_t lanes;
    bool threads_are_multi;
    uint64_t progress_threads;
    bool poller_per_device;
    bool coalesce;
    uint64_t rendezvous_threshold, max_frame_size;
    uint64_t credit_window;
    uint64_t receive_budget;
    uint64_t max_parcel_size, max_backlog;

    pp_log_level log;
    bool stats;
    char *trace;

    enum ppi_origin origins[PPI_MAX_SETTINGS]; /* Indexed like ppi_setting_table. */
};

enum ppi_setting_type {
    PPI_COUNT,
    PPI_BYTES,
    PPI_TIME,
    PPI_SWITCH,
    PPI_TEXT,
    PPI_LEVEL,
    PPI_THREADS,
    PPI_PROVIDERS,
    PPI_PORTS,
};

struct ppi_setting {
    const char *key;
    enum ppi_setting_type type;
    size_t offset;
    const char *fallback; /* The default, or NULL if the library or the launcher decides. */
    uint64_t least, most; /* The range of a number. */
    const char *meaning;
};

/* Ends with a row whose key is NULL. */
extern const struct ppi_setting ppi_setting_table[];

/* Sets the defaults. The caller frees the settings with ppi_settings_free. */
void ppi_settings_init(struct ppi_settings *settings);
void ppi_settings_free(struct ppi_settings *settings);

/* Loads the defaults, then PP_CONFIG_FILE, the environment and `text`, which may be NULL. After a
 * failure there is nothing to free. */
pp_status ppi_settings_load(struct ppi_settings *settings, const char *text);
/* Logs a warning for each PP_ variable that is not a setting. */
void ppi_settings_warn_of_unknown(const struct ppi_log *log);

/* Finds a key's row, ignoring case. Returns NULL if there is no such setting. */
const struct ppi_setting *ppi_setting_find(const char *key);
/* Returns the key that a mistyped one most likely meant, or NULL if none is close. */
const char *ppi_setting_nearest(const char *key);

struct ppi_setting_text {
    char text[96];
};

/* Returns the value as a user would write it, or NULL if it is unset. The text may lie in
 * `room`. */
const char *ppi_setting_text(const struct ppi_settings *settings, const struct ppi_setting *row,
                             struct ppi_setting_text *room);
struct ppi_text ppi_setting_number_text(const struct ppi_setting *row, uint64_t value);

/* `where` opens the error message, as in "job.conf, line 3". */
pp_status ppi_settings_set(struct ppi_settings *settings, const char *key, const char *value,
                           enum ppi_origin origin, const char *where);
enum ppi_origin ppi_settings_origin(const struct ppi_settings *settings, const char *key);

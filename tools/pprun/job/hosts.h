/* The job's list of hosts, and the placement of ranks on them. Failures set pp_last_error. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Another name under which the list gave the same host, from `first_slot` on. --dry-run prints
 * each rank's host as the user wrote it. */
struct spelling {
    char *name;
    uint32_t first_slot;
};

struct host {
    char *name;    /* `host` or `user@host`, as the remote shell is given it. */
    uint16_t port; /* The port of the host's sshd, or 0 to leave the choice to the remote shell. */
    bool local;    /* The front end runs on this host, so no remote shell is needed. */
    uint32_t slots;
    uint32_t first_rank, ranks;
    struct spelling *spellings;
    size_t spelling_count;
};

struct hosts {
    struct host *items;
    size_t count;
    bool has_slot_counts; /* Some entry gave a number of slots, or some host was repeated. */
};

/* `port` and `slots` are 0 if the entry gave none. A host that is in the list already gains the
 * slots. */
bool hosts_add(struct hosts *hosts, const char *name, uint16_t port, uint32_t slots);
void hosts_add_local(struct hosts *hosts);

/* False if ssh could take `name` for an option, or a shell could take it for code. */
bool host_name_is_safe(const char *name);
/* The host's name as it was written in the entry that gave `slot`. */
const char *host_spelling(const struct host *host, uint32_t slot);

uint64_t hosts_slots(const struct hosts *hosts);
/* Divides each host's slots by `divisor`, and drops the hosts that are left with none. */
void hosts_divide_slots(struct hosts *hosts, uint32_t divisor);
/* Places `size` ranks in the order of the list, and drops the hosts that get none. */
bool hosts_place(struct hosts *hosts, uint32_t size);
void hosts_free(struct hosts *hosts);

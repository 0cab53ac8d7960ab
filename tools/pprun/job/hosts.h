/* Lists of hosts as people write them, and which ranks go to which. Failures set pp_last_error. */
#ifndef PPRUN_HOSTS_H
#define PPRUN_HOSTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* How a list spelt a host's name, from one of its slots on. */
struct spelling {
    char *name;
    uint32_t first_slot;
};

struct host {
    char *name; /* What the remote shell is given: `host` or `user@host`. */
    bool local; /* This very host, which needs no remote shell. */
    uint32_t slots;
    uint32_t first_rank, ranks;
    struct spelling *spellings; /* Those that came after `name`. */
    size_t spelling_count;
};

struct hosts {
    struct host *items;
    size_t count;
    bool counted; /* Some number of slots was given, outright or by repeating a name. */
};

/* `slots` is 0 if none were given. A host that is in the list already gains the slots. */
bool hosts_add(struct hosts *hosts, const char *name, uint32_t slots);
/* `host[:slots],...` */
bool hosts_add_list(struct hosts *hosts, const char *list);
bool hosts_add_file(struct hosts *hosts, const char *path);
/* The hosts of the Slurm or PBS allocation that we are in; none, outside one. */
bool hosts_add_allocation(struct hosts *hosts);
void hosts_add_this_one(struct hosts *hosts);

/* Whether a remote shell could take `name` for nothing but a host. */
bool host_name_is_safe(const char *name);

/* The name as it was written in the entry that gave this slot. */
const char *host_spelling(const struct host *host, uint32_t slot);

uint64_t hosts_slots(const struct hosts *hosts);
/* Gives out `size` ranks, and drops the hosts that get none. */
bool hosts_place(struct hosts *hosts, uint32_t size);
void hosts_free(struct hosts *hosts);

#endif

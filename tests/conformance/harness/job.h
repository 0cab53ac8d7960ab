/* Between the process that runs the suite and the ranks that it forks. */
#pragma once

#include "harness.h"

/* In memory that they all share. */
struct board {
    /* String constants, which a fork leaves at the same address. */
    _Atomic(const char *) positions[MAX_RANKS];
    atomic_long barriers_entered[MAX_RANKS];
    atomic_bool is_getting_on, needs_one_host;
    atomic_long counters[MAX_RANKS];
    char exchange[MIB];
};

extern struct board *board;
/* Names with commas between them, which the ranks take in turn. NULL lets each use them all. */
extern const char *devices;

/* libfabric takes a third of a second to load. Ranks that are forked after this do not pay that. */
void load_provider(void);
/* Prints which libfabric is loaded, and exits unless its major version is EXPECTED_LIBFABRIC, if
 * that variable is set. */
void check_libfabric_version(void);
/* Removes the files in /dev/shm that libfabric's shm made for that process, and counts them. */
size_t remove_shared_files(pid_t pid);

/* Remembers how signals are handled, before cmocka takes some. The ranks get that back. */
void remember_signals(void);

/* ---- hosts.c ---- */

/* What one host's suite tells the other about its ranks of the running test. */
struct host_state {
    long barriers_entered[MAX_RANKS];
    int running;
    bool is_getting_on, must_skip;
    char failure[128]; /* Empty while no rank has failed. */
};

/* Rank N runs on host N modulo `host_count`, which is 1 unless join_hosts was called. */
extern int host_count, this_host;
extern char *root_of_hosts, *secret_of_hosts;

/* Takes this process's place in a job of pprun's, with one rank on each of two hosts. */
void join_hosts(void);
void leave_hosts(void);
/* Both hosts must call this equally often. With one host, the result is all zeros. */
struct host_state exchange_with_other_host(const struct host_state *mine);

/* ---- job.c ---- */

/* The result of run_job for a test that needs all its ranks on one host. */
extern const char needs_one_host[];
/* Runs the test on so many ranks. Returns NULL, or why it failed. */
const char *run_job(const struct test *test, int size);

/* Between the process that runs the suite and the ranks that it forks. */
#pragma once

#include "harness.h"

/* In memory that they all share. */
struct board {
    /* String constants, which a fork leaves at the same address. */
    _Atomic(const char *) positions[MAX_RANKS];
    atomic_long barriers_entered[MAX_RANKS];
    atomic_bool is_getting_on;
    atomic_long shared[MAX_RANKS];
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

/* Runs the test on so many ranks. Returns NULL, or why it failed. */
const char *run_job(const struct test *test, int size);

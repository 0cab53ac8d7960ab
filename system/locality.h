/* Where a process runs, in a form that ranks can compare. */
#pragma once

#include <assert.h>
#include <stdbool.h>
#include <stdint.h>

struct ppi_locality {
    uint64_t kernel;  /* Identifies the running kernel. */
    uint64_t network; /* Identifies the network namespace and the host name. */
    uint64_t cpus[4]; /* A bitmap of the CPUs that the process may use, modulo 256. */
};
static_assert(sizeof(struct ppi_locality) == 48, "wire format");

struct ppi_locality ppi_locality_here(void);

struct ppi_host_name {
    char text[72];
};

struct ppi_host_name ppi_host_name(void);

/* This is only a guess, because cloned virtual machines can have equal localities. */
bool ppi_shares_network(const struct ppi_locality *a, const struct ppi_locality *b);
bool ppi_shares_cpus(const struct ppi_locality *a, const struct ppi_locality *b);
unsigned ppi_cpu_count(const struct ppi_locality *locality);

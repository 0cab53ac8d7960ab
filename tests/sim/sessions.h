/* Simulated processes that are each a job of one, and the sessions between them. This stands in for
 * the service of assembly/: each step of a session reaches the other end after its own delay. */
#pragma once

#include "core/link/connection.h"
#include "tests/sim/heap.h"
#include "tests/sim/network.h"

/* A place in the network, which one process after another takes. */
struct process {
    struct network *network;
    int place;
    uint8_t incarnation;
    pp_port *port; /* NULL between two processes. */
    bool is_open;  /* It takes new connections. */
    struct account account;
};

struct session_end {
    struct session *session;
    struct process *process;
    uint8_t incarnation;
    struct ppi_connection *connection; /* NULL once the end is closed. */
    int number;                        /* This end's number for the other. */
};

enum { CALLER, LISTENER };

struct session {
    struct session_end ends[2];
};

/* Opens the port. The caller registers the same actions in every process, and then starts it. */
void process_open(struct process *process, const char *settings);
void process_start(struct process *process);
/* Closes the port, or cuts the process off as a crash does. Fails the run if memory has leaked. */
void process_end(struct process *process, bool crashes);

/* Called on the caller's fiber. `announce` runs at each end with its struct session_end. Returns
 * false if the caller's end was not opened. */
bool session_connect(struct session *session, struct process *caller, struct process *listener,
                     pp_connect_handler announce);

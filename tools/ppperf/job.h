/* The ranks of the job, and how they start a port for each test. */
#pragma once

#include <parcelport.h>

#include "channel.h"
#include "options.h"

enum job_kind {
    JOB_LAUNCHED,
    JOB_ALONE,  /* One rank, whatever launcher there may be. */
    JOB_PAIRED, /* Two ranks with a channel between them: a client as rank 0, and a server. */
};

struct job {
    enum job_kind kind;
    int rank, size;
    struct channel *channel;
};

/* Finds this process's rank under a launcher. With no launcher, the size is 1. */
bool job_find(const struct options *options, struct job *job);

/* A plain port has the test's lanes, and none of its other settings. */
enum port_kind { PORT_FOR_TEST, PORT_PLAIN };

/* Whether a port for the test differs from a plain port. */
bool has_own_settings(const struct options *options);

pp_status job_open(const struct job *job, const struct options *options, enum port_kind kind,
                   pp_port **port);
pp_status job_start(const struct job *job, pp_port *port);

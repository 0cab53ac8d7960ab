/* Turns options into settings, and opens and starts ports. */
#include "job.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "message.h"

enum { SETTINGS_SIZE = 4 * NAME_SIZE };

static void add(char settings[SETTINGS_SIZE], const char *key, const char *value)
{
    const size_t used = strlen(settings);
    snprintf(settings + used, SETTINGS_SIZE - used, "%s=%s ", key, value);
}

static void add_own_settings(char settings[SETTINGS_SIZE], const struct options *options)
{
    if (*options->provider && strcmp(options->provider, "self") != 0)
        add(settings, "provider", options->provider);
    if (*options->devices)
        add(settings, "devices", options->devices);
    if (options->is_given['M'])
        add(settings, "threads", options->is_multi ? "multi" : "single");
    if (options->is_given['A'])
        add(settings, "progress_threads", "1");
    if (options->is_given['B'])
        add(settings, "host_odp", "on");
}

bool has_own_settings(const struct options *options)
{
    char settings[SETTINGS_SIZE] = "";
    add_own_settings(settings, options);
    return *settings;
}

pp_status job_open(const struct job *job, const struct options *options, enum port_kind kind,
                   pp_port **port)
{
    char settings[SETTINGS_SIZE] = "", lanes[32];
    snprintf(lanes, sizeof lanes, "%" PRIu64, options->threads);
    if (options->threads > 1)
        add(settings, "lanes", lanes);
    if (options->is_quiet)
        add(settings, "log", "error");
    /* Both sides were just connected, so a side that does not start has died. */
    if (job->kind == JOB_PAIRED && !getenv("PP_BOOTSTRAP_TIMEOUT"))
        add(settings, "bootstrap_timeout", "20s");
    if (kind == PORT_FOR_TEST)
        add_own_settings(settings, options);
    return pp_open(settings, port);
}

static pp_status exchange(const void *mine, void *everyones, size_t size, void *user)
{
    const struct job *job = user;
    char *shares = everyones;
    memmove(shares + (size_t)job->rank * size, mine, size);
    const bool is_done = job->size == 1 ||
                         channel_swap(job->channel, mine, job->rank ? shares : shares + size, size);
    return is_done ? PP_OK : PP_ERR_BOOTSTRAP;
}

pp_status job_start(const struct job *job, pp_port *port)
{
    return job->kind == JOB_LAUNCHED
               ? pp_start(port)
               : pp_start_with(port, job->rank, job->size, exchange, (void *)job);
}

static bool read_variable(const char *name, int *number)
{
    const char *text = getenv(name);
    uint64_t value;
    if (!text || !scan_number(&text, &value) || *text || value > INT32_MAX)
        return false;
    *number = (int)value;
    return true;
}

bool job_find(const struct options *options, struct job *job)
{
    *job = (struct job){.kind = JOB_LAUNCHED};
    /* This avoids an extra start under pprun, which PP_STATS and PP_TRACE would show. */
    if (read_variable("PP_SIZE", &job->size) && read_variable("PP_RANK", &job->rank) &&
        job->rank < job->size)
        return true;

    pp_port *port;
    pp_status status = job_open(job, options, PORT_FOR_TEST, &port);
    if (status == PP_OK)
        status = pp_start(port);
    if (status == PP_OK) {
        job->rank = pp_rank(port);
        job->size = pp_size(port);
    } else {
        keep_reason("%s", pp_last_error());
    }
    pp_close(port);
    return status == PP_OK;
}

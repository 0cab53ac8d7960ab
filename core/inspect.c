/* Answers the program's questions about a port. */
#include <string.h>

#include "core/error.h"
#include "core/lock.h"
#include "core/route.h"

static const char *const counter_names[PPI_COUNTERS] = {
    [PPI_PARCELS_SENT] = "parcels_sent",
    [PPI_PARCELS_HANDLED] = "parcels_handled",
    [PPI_FRAMES_SENT] = "frames_sent",
    [PPI_CONTROL_FRAMES_SENT] = "control_frames_sent",
    [PPI_PUSHED_SENT] = "pushed_sent",
    [PPI_RENDEZVOUS_SENT] = "rendezvous_sent",
    [PPI_RMA_BYTES] = "rma_bytes",
    [PPI_CREDIT_STALLS] = "credit_stalls",
    [PPI_LETTERS_SENT] = "letters_sent",
    [PPI_LETTER_BYTES] = "letter_bytes",
    [PPI_STRIPES] = "stripes",
    [PPI_LINKS] = "links",
    [PPI_COPIED_BYTES] = "copied_bytes",
    [PPI_SIGNALS_IN_CQ_DATA] = "signals_in_cq_data",
    [PPI_SIGNALS_IN_FRAMES] = "signals_in_frames",
    [PPI_SIGNALS_FOLLOWING] = "signals_following",
    [PPI_FAILOVERS] = "failovers",
};

static bool has_started(const pp_port *port)
{
    return port && (port->job->phase == PPI_RUNNING || port->job->phase == PPI_CLOSING);
}

int pp_rank(const pp_port *port)
{
    return has_started(port) ? port->job->rank : -1;
}

int pp_size(const pp_port *port)
{
    return has_started(port) ? port->job->size : -1;
}

int pp_lane_count(const pp_port *port)
{
    return port ? port->job->lane_count : 0;
}

pp_port *pp_lane(pp_port *port, int index)
{
    if (index >= 0 && index < pp_lane_count(port))
        return port->job->lanes[index];
    ppi_set_error("pp_lane: there is no lane %d; the port has %d, from the setting `lanes`", index,
                  pp_lane_count(port));
    return NULL;
}

static const char *provider_of(const pp_port *lane, int rank)
{
    const struct ppi_peer *peer = lane->peers[rank];
    if (peer && peer->route_count > 0)
        return peer->routes[0].rail->provider;
    const struct ppi_rail *rail = ppi_first_rail_to(lane, rank);
    return rail ? rail->provider : "none";
}

const char *pp_provider_name(const pp_port *port, int rank)
{
    if (rank < 0 || rank >= pp_size(port)) {
        ppi_set_error("pp_provider_name: the port has not started, or has no rank %d", rank);
        return NULL;
    }
    pp_port *lane = port->job->lanes[port->index];
    ppi_lock(lane);
    const char *name = provider_of(lane, rank);
    ppi_unlock_quietly(lane);
    return name;
}

uint64_t ppi_job_total(const struct ppi_job *job, enum ppi_counter counter)
{
    uint64_t total = 0;
    for (int i = 0; i < job->lane_count; i++)
        total += atomic_load_explicit(&job->lanes[i]->counters[counter], memory_order_relaxed);
    return total;
}

/* False if no rail is on that device. */
static bool count_on_device(const struct ppi_job *job, const char *name, uint64_t *bytes)
{
    bool is_known = false;
    *bytes = 0;
    for (const struct ppi_directory *directory = job->directories;
         directory < job->directories + job->directory_count; directory++)
        for (int i = 0; directory->nic_room > 0 && i < directory->rail_count; i++) {
            if (*name == '\0' || strcmp(directory->card->nics[i].name, name) != 0)
                continue;
            is_known = true;
            for (int lane = 0; lane < job->lane_count; lane++)
                *bytes += job->lanes[lane]->rails[directory->first_rail + i]->rma_bytes;
        }
    return is_known;
}

pp_status pp_counter(const pp_port *port, const char *name, uint64_t *value)
{
    if (!port || !name || !value)
        return ppi_fail(PP_ERR_ARGUMENT,
                        "pp_counter needs a port, a name and a place for the value");
    for (int counter = 0; counter < PPI_COUNTERS; counter++)
        if (counter_names[counter] && strcmp(name, counter_names[counter]) == 0) {
            *value = ppi_job_total(port->job, (enum ppi_counter)counter);
            return PP_OK;
        }
    static const char by_device[] = "rma_bytes:";
    if (strncmp(name, by_device, strlen(by_device)) == 0) {
        const char *device = name + strlen(by_device);
        if (has_started(port) && count_on_device(port->job, device, value))
            return PP_OK;
        return ppi_fail(PP_ERR_ARGUMENT, "pp_counter: this rank has no rail on '%.200s'", device);
    }
    return ppi_fail(PP_ERR_ARGUMENT,
                    "pp_counter: there is no counter '%.200s'; "
                    "<parcelport/inspect.h> lists them",
                    name);
}

/* Words the choice that directory.c has made. */
#include "core/rationale.h"

static void add_pairs(struct ppi_line *line, const struct ppi_peer *peer)
{
    const struct ppi_pair *first = peer->pairs;
    if (!first->ours || first->ours->name[0] == '\0')
        return;
    for (const struct ppi_pair *pair = first;
         pair < first + peer->pair_count + peer->fallback_count; pair++)
        ppi_line_add(line, "%s%s to %s%s", pair == first ? " (" : ", ", pair->ours->name,
                     pair->theirs->name,
                     pair->is_fallback ? " as a fallback"
                     : pair->is_spare  ? " as a spare"
                                       : "");
    ppi_line_add(line, ")");
}

static const struct ppi_directory *directory_of(const struct ppi_job *job, enum ppi_provider_id id)
{
    for (int i = 0; i < job->directory_count; i++)
        if (job->directories[i].provider == id)
            return &job->directories[i];
    return NULL;
}

static void add_why_not(struct ppi_line *line, const struct ppi_peer *peer, enum ppi_provider_id id)
{
    const struct ppi_job *job = peer->lane->job;
    const struct ppi_directory *directory = directory_of(job, id);
    const char *name = ppi_provider_names[id];
    if (!directory || !(job->settings.providers.ids & 1U << id))
        ppi_line_add(line, "the setting `provider` leaves out %s", name);
    else if (directory->rail_count == 0)
        ppi_line_add(line, "this rank cannot use %s (%s)", name, directory->lack);
    else if (ppi_directory_nic_count(directory, peer->rank) == 0)
        ppi_line_add(line, "that rank does not use %s", name);
    else if (id == PPI_SHM)
        ppi_line_add(line, "it is on another host, or in a container that shm cannot enter");
    else
        ppi_line_add(line, "no %s device here pairs with one there", name);
}

void ppi_log_rationale(const struct ppi_peer *peer, const struct ppi_directory *chosen)
{
    const struct ppi_job *job = peer->lane->job;
    if (job->log.level < PP_LOG_INFO)
        return;
    struct ppi_line line = {0};
    ppi_line_add(&line, "lane %d reaches rank %d by %s", peer->lane->index, peer->rank,
                 peer->routes[0].rail->provider);
    add_pairs(&line, peer);
    ppi_line_add(&line, ", because ");
    if (chosen->provider <= PPI_SHM)
        ppi_line_add(&line, "it is %s", peer->rank == job->rank ? "this rank" : "on this host");
    for (enum ppi_provider_id id = PPI_SHM; id < chosen->provider; id++) {
        /* It is never chosen unasked. */
        if (id == PPI_OFI && !(job->settings.providers.ids & 1U << id))
            continue;
        ppi_line_add(&line, "%s", id == PPI_SHM ? "" : ", and ");
        add_why_not(&line, peer, id);
    }
    ppi_log(&job->log, PP_LOG_INFO, "%s", line.text);
}

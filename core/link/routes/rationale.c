/* Explains the choice of provider and pairs that address_table.c has made. */
#include "core/link/routes/rationale.h"

#include "core/link/routes/address_table.h"
#include "core/link/routes/route.h"

/* A tcp link within one host has no device. */
static const char *name_of(const struct ppi_nic *nic)
{
    return nic->name[0] != '\0' ? nic->name : "loopback";
}

static void add_pairs(struct ppi_line *line, const struct ppi_peer *peer)
{
    const struct ppi_pair *first = peer->routes.pairs;
    if (!first->ours || first->ours->name[0] == '\0')
        return;
    for (const struct ppi_pair *pair = first; pair < first + ppi_all_pair_count(peer); pair++)
        ppi_line_add(line, "%s%s to %s%s", pair == first ? " (" : ", ", name_of(pair->ours),
                     name_of(pair->theirs),
                     pair->is_fallback ? " as a fallback"
                     : pair->is_spare  ? " as a spare"
                                       : "");
    ppi_line_add(line, ")");
}

static void add_why_not(struct ppi_line *line, const struct ppi_peer *peer,
                        const struct ppi_address_table *table)
{
    const char *name = ppi_provider_names[table->provider];
    if (table->rail_count == 0)
        ppi_line_add(line, "this rank cannot use %s (%.160s)", name, table->lack.text);
    else if (ppi_address_table_nic_count(table, peer->rank) == 0)
        ppi_line_add(line, "that rank does not use %s", name);
    else if (table->reach == PPI_REACHES_HOST)
        ppi_line_add(line, "it is on another host, or in a container that %s cannot enter", name);
    else
        ppi_line_add(line, "no %s device here pairs with one there", name);
}

static void add_why_none_better(struct ppi_line *line, const struct ppi_peer *peer,
                                const struct ppi_address_table *chosen)
{
    const struct ppi_job *job = peer->lane->job;
    const struct ppi_provider_list *allowed = &job->settings.providers;
    const char *separator = "";
    for (const struct ppi_address_table *better = job->address_tables; better < chosen; better++)
        if (better->reach != PPI_REACHES_SELF &&
            ppi_provider_is_listed(allowed, better->provider)) {
            ppi_line_add(line, "%s", separator);
            add_why_not(line, peer, better);
            separator = ", and ";
        }
    /* `auto` has no `ofi:NAME` on most hosts, so its absence from the setting explains nothing. */
    if (((1U << chosen->provider) - 1) & ppi_auto_providers & ~allowed->mask)
        ppi_line_add(line, "%sthe setting `provider` is %s", separator,
                     ppi_provider_list_text(allowed).text);
}

void ppi_log_rationale(const struct ppi_peer *peer, const struct ppi_address_table *chosen)
{
    const struct ppi_job *job = peer->lane->job;
    if (job->log.level < PP_LOG_INFO)
        return;
    struct ppi_line line = {0};
    ppi_line_add(&line, "lane %d reaches %s %d by %s", peer->lane->index, ppi_peer_noun(peer),
                 peer->rank, ppi_main_rail(peer)->provider);
    add_pairs(&line, peer);
    ppi_line_add(&line, ", because ");
    if (chosen->reach != PPI_REACHES_NETWORK)
        ppi_line_add(&line, "it is %s", peer->rank == job->rank ? "this rank" : "on this host");
    else if (peer->connection)
        ppi_line_add(&line, "that is the best provider that both ends use");
    else
        add_why_none_better(&line, peer, chosen);
    ppi_log(&job->log, PP_LOG_INFO, "%s", line.text);
}

/* Opens service rails while the job runs, and tells the lanes' threads of them. */
#include <stdlib.h>

#include "assembly/rails.h"
#include "assembly/service.h"
#include "core/engine/counters.h"
#include "core/link/routes/address_table.h"
#include "system/stdio_descriptors.h"

/* Only a provider that would otherwise be open to the network has rails for loopback. */
static bool differs_on_loopback(int provider)
{
    const struct ppi_provider *descriptor = ppi_provider_at(provider);
    return descriptor->runs_on_loopback || descriptor->select_devices;
}

const struct ppi_service_rails *ppi_service_rails_find(const struct ppi_service *service,
                                                       int provider, bool is_on_loopback)
{
    is_on_loopback &= differs_on_loopback(provider);
    for (int i = 0; i < service->rails_count; i++)
        if (service->rails[i].table.provider == provider &&
            service->rails[i].is_on_loopback == is_on_loopback)
            return &service->rails[i];
    return NULL;
}

/* A thread that sleeps must list the descriptors of its lanes again. */
static void wake_lanes(const struct ppi_job *job)
{
    for (int i = 0; i < job->lane_count; i++) {
        struct ppi_waiter *waiter = job->lanes[i]->waiter;
        waiter->ops->wake(waiter, PPI_ALL_WAKE_FDS);
        waiter->ops->set_alarm(waiter, 0);
    }
}

static pp_status describe(struct ppi_job *job, struct ppi_address_table *table)
{
    table->rail_room = (size_t)table->rail_count;
    table->nic_room = ppi_provider_at(table->provider)->uses_devices ? table->rail_room : 0;
    table->address_size = ppi_round_up(ppi_rails_longest_address(job, table), PPI_ALIGNMENT);
    table->contact = calloc(1, ppi_address_table_entry_size(table, job->lane_count));
    if (!table->contact)
        return ppi_out_of_memory("this port's addresses");
    ppi_rails_describe(job, table, (uint8_t *)table->contact);
    return ppi_counters_name_rails(job, table);
}

pp_status ppi_service_rails_open(struct ppi_service *service, int provider, bool is_on_loopback,
                                 const struct ppi_service_rails **rails)
{
    *rails = ppi_service_rails_find(service, provider, is_on_loopback);
    if (*rails)
        return PP_OK;
    struct ppi_job *job = service->job;
    struct ppi_service_rails *added = &service->rails[service->rails_count];
    added->is_on_loopback = is_on_loopback && differs_on_loopback(provider);
    /* To a provider, the port looks like one of two ranks, which are on one host or on two. */
    const struct ppi_rail_config config = {.settings = &job->settings,
                                           .is_service = true,
                                           .token = service->token,
                                           .rank = job->rank,
                                           .size = 2,
                                           .local_ranks = is_on_loopback ? 2 : 1,
                                           .neighbours = {{.count = 1}, {.count = 1}}};
    ppi_stdio_reserve();
    pp_status status = ppi_rails_open(job, provider, &config, &added->table);
    ppi_stdio_release();
    if (status != PP_OK && added->table.rail_count == 0) {
        ppi_rails_free_table(&added->table);
        return status;
    }
    /* The lanes have the rails by now, so the table stays even if it cannot be described. */
    *rails = added;
    service->rails_count++;
    wake_lanes(job);
    if (added->table.rail_count > 0 && (status = describe(job, &added->table)) != PP_OK)
        added->table.rail_count = 0;
    return status;
}

static pp_status offer(struct ppi_service *service, int provider, bool is_on_loopback)
{
    struct ppi_rail_choice *offered = &service->offered;
    const struct ppi_service_rails *rails;
    const pp_status status = ppi_service_rails_open(service, provider, is_on_loopback, &rails);
    if (status == PP_OK && rails->table.rail_count > 0)
        offered->all[offered->count++] = rails;
    return status;
}

pp_status ppi_service_rails_offer(struct ppi_service *service, bool is_on_loopback)
{
    const struct ppi_provider_list *allowed = &service->job->settings.providers;
    pp_status status = PP_OK;
    service->offered.count = 0;
    /* The order is that of the address exchange, in which detected fabric NICs go before verbs. */
    for (int is_late = 0; is_late <= 1; is_late++)
        for (int provider = 0; provider < ppi_provider_count && status == PP_OK; provider++) {
            const struct ppi_provider *descriptor = ppi_provider_at(provider);
            const bool is_early =
                descriptor->reach == PPI_REACHES_HOST || (descriptor->detect && allowed->is_auto);
            /* `auto` would never prefer RDMA between two processes of one host. */
            const bool is_needless = is_on_loopback && allowed->is_auto &&
                                     ppi_rails_are_rdma(&service->job->settings, provider);
            if (descriptor->reach != PPI_REACHES_SELF && is_early != is_late && !is_needless)
                status = offer(service, provider, is_on_loopback);
        }
    if (status == PP_OK && service->offered.count == 0)
        return ppi_fail(PP_ERR_PROVIDER, "no provider of `%s` can be used on this host",
                        ppi_provider_list_text(allowed).text);
    return status;
}

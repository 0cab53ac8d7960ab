/* ppinfo's default mode. It opens the rails that a job on several hosts would open, and shows what
 * became of each provider and device. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "assembly/rails.h"
#include "devices.h"
#include "fabrics.h"
#include "memory.h"
#include "ppinfo.h"
#include "providers/selection/devices.h"
#include "system/locality.h"
#include "system/rdma.h"
#include "table.h"

struct provider {
    struct ppi_provider_text name;
    struct ppi_error left_out; /* Why the provider is not used, or empty if it is used. */
    struct ppi_devices rails;  /* The devices that were considered, if the provider uses devices. */
};

struct host {
    struct provider providers[PPI_MAX_PROVIDERS];
    struct ppi_devices devices;
    struct fabrics fabrics;
};

static const char *const purposes[] = {[PPI_REACHES_SELF] = "for a rank's parcels to itself",
                                       [PPI_REACHES_HOST] = "within a host",
                                       [PPI_REACHES_NETWORK] = "where no provider above reaches"};

/* Returns which setting turns the provider off, or NULL if none does. */
static const char *ruled_out_by(const struct ppi_settings *settings, int index)
{
    const struct ppi_provider *descriptor = ppi_provider_at(index);
    if (!ppi_provider_is_listed(&settings->providers, index))
        return "`provider` does not list it";
    if (settings->providers.is_auto && ppi_rails_are_rdma(settings, index) &&
        settings->disable_verbs)
        return "`disable_verbs` is on";
    if (settings->providers.is_auto && descriptor->is_fallback && !settings->tcp_fallback)
        return "`tcp_fallback` is off";
    return NULL;
}

/* Gives a reason to each selected device that did not become a rail. */
static void note_unopened(struct provider *provider, const struct ppi_address_table *table)
{
    const struct ppi_devices tried = {table->devices, table->device_count, 0};
    for (size_t i = 0; i < provider->rails.chosen; i++) {
        struct ppi_device *rail = &provider->rails.list[i];
        const struct ppi_device *same = ppi_devices_find(&tried, rail->kind, rail->name);
        ppi_leave_out(rail, "%s", same ? same->left_out : "its provider is not used");
    }
}

static pp_status try_provider(struct ppi_job *job, int index, struct provider *provider)
{
    const struct ppi_settings *settings = &job->settings;
    const struct ppi_provider *descriptor = ppi_provider_at(index);
    provider->name = ppi_provider_text(&settings->providers, index);

    const struct ppi_rail_config config = {.settings = settings, .size = 2, .local_ranks = 1};
    struct ppi_address_table *table = &job->address_tables[job->address_table_count++];
    const char *rule = ruled_out_by(settings, index);
    if (!rule)
        ppi_rails_open(job, index, &config, table);
    ppi_error_set(&provider->left_out, "%s", rule ? rule : table->lack.text);

    /* A provider that selects its own devices has given its reason already if it has none. */
    if (!descriptor->uses_devices || (descriptor->select_devices && !table->devices))
        return PP_OK;
    pp_status status = ppi_rails_select(descriptor, &config, &provider->rails);
    note_unopened(provider, table);
    return status;
}

static void print_text(const struct host *host)
{
    printf("%s, parcelport %s\n\n", ppi_host_name().text, pp_version());
    struct table table = table_with_headings("PROVIDER USED");
    for (int index = 0; index < ppi_provider_count; index++) {
        const char *left_out = host->providers[index].left_out.text;
        table_add(&table, "%s", host->providers[index].name.text);
        table_add(&table, *left_out ? "no: %s" : "yes, %s",
                  *left_out ? left_out : purposes[ppi_provider_at(index)->reach]);
    }
    table_print(&table);
    print_fabrics(&host->fabrics);
    putchar('\n');
    print_devices(&host->devices);
    putchar('\n');

    table = table_with_headings("RAIL USED");
    for (int index = 0; index < ppi_provider_count; index++)
        for (size_t i = 0; i < host->providers[index].rails.count; i++) {
            const struct ppi_device *rail = &host->providers[index].rails.list[i];
            table_add(&table, "%s %s", host->providers[index].name.text, rail->name);
            table_add(&table, *rail->left_out ? "no: %s" : "yes%s", rail->left_out);
            if (!*rail->left_out && ppi_is_addressed_by_gid(rail))
                table_extend(&table, ", at the GID %s", ppi_ip_text(rail->gid).text);
            for (size_t k = 0; k < rail->address_count && !*rail->left_out; k++)
                table_extend(&table, "%s %s", k == 0 ? ", at" : "",
                             ppi_ip_text(rail->addresses[k].ip).text);
        }
    table_print(&table);
}

static void write_use(const char *left_out, struct json *json)
{
    json_bool(json, "used", !*left_out);
    json_text(json, "reason", left_out);
}

static void write_json(const struct host *host)
{
    struct json json = begin_report();
    json_open(&json, "providers", '[');
    for (int index = 0; index < ppi_provider_count; index++) {
        json_open(&json, NULL, '{');
        json_text(&json, "name", host->providers[index].name.text);
        write_use(host->providers[index].left_out.text, &json);
        json_close(&json, '}');
    }
    json_close(&json, ']');
    write_fabrics(&host->fabrics, &json);
    write_devices(&host->devices, &json);

    json_open(&json, "rails", '[');
    for (int index = 0; index < ppi_provider_count; index++)
        for (size_t i = 0; i < host->providers[index].rails.count; i++) {
            const struct ppi_device *rail = &host->providers[index].rails.list[i];
            json_open(&json, NULL, '{');
            json_text(&json, "provider", host->providers[index].name.text);
            json_text(&json, "device", rail->name);
            write_addresses(rail, &json);
            write_use(rail->left_out, &json);
            json_close(&json, '}');
        }
    json_close(&json, ']');
    json_close(&json, '}');
}

int show_host(struct ppi_job *job, const struct options *options)
{
    /* The report says everything that the warnings would say. */
    if (job->log.level == PP_LOG_WARN)
        job->log.level = PP_LOG_ERROR;
    ppi_rails_detect(&job->settings.providers);
    struct host *host = allocate(1, sizeof *host);
    pp_status status = ppi_devices_list(&host->devices);
    for (int index = 0; index < ppi_provider_count && status == PP_OK; index++)
        status = try_provider(job, index, &host->providers[index]);
    if (status == PP_OK) {
        ppi_rdma_core_query(&host->devices);
        find_fabrics(&job->settings, &host->fabrics);
        (options->json ? write_json : print_text)(host);
    }
    for (int index = 0; index < ppi_provider_count; index++)
        ppi_devices_free(&host->providers[index].rails);
    ppi_devices_free(&host->devices);
    free(host);
    return status == PP_OK ? EXIT_SUCCESS : report_failure(status, options->json);
}

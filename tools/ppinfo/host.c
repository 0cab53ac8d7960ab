/* Opens the rails that a job on several hosts would, and shows what became of each device. */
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
    char name[sizeof "ofi:" + PPI_OFI_NAME_SIZE];
    struct ppi_error left_out; /* Empty if it is used. */
    struct ppi_devices rails;  /* Of verbs and tcp. */
};

struct host {
    struct provider providers[PPI_PROVIDER_COUNT];
    struct ppi_devices devices;
    struct fabrics fabrics;
};

static const char *purpose_of(int id)
{
    if (id == PPI_SELF)
        return "for a rank's parcels to itself";
    return id == PPI_SHM ? "within a host" : "where no provider above reaches";
}

static const char *ruled_out_by(const struct ppi_settings *settings, enum ppi_provider_id id)
{
    if (!(settings->providers.ids & 1U << id))
        return "`provider` does not list it";
    if (settings->providers.is_auto && id == PPI_VERBS && settings->disable_verbs)
        return "`disable_verbs` is on";
    if (settings->providers.is_auto && id == PPI_TCP && !settings->tcp_fallback)
        return "`tcp_fallback` is off";
    return NULL;
}

/* Gives each chosen device that did not become a rail its reason. */
static void note_unopened(struct provider *provider, const struct ppi_address_table *table)
{
    const struct ppi_devices tried = {table->devices, table->device_count, 0};
    for (size_t i = 0; i < provider->rails.chosen; i++) {
        struct ppi_device *rail = &provider->rails.list[i];
        const struct ppi_device *same = ppi_devices_find(&tried, rail->kind, rail->name);
        ppi_leave_out(rail, "%s", same ? same->left_out : "its provider is not used");
    }
}

static pp_status try_provider(struct ppi_job *job, enum ppi_provider_id id,
                              struct provider *provider)
{
    const struct ppi_settings *settings = &job->settings;
    const char *ofi_name = *settings->providers.ofi_name ? settings->providers.ofi_name : "NAME";
    if (id == PPI_OFI)
        snprintf(provider->name, sizeof provider->name, "ofi:%s", ofi_name);
    else
        snprintf(provider->name, sizeof provider->name, "%s", ppi_provider_names[id]);

    const struct ppi_rail_config config = {.settings = settings, .size = 2, .neighbours = 1};
    struct ppi_address_table *table = &job->address_tables[job->address_table_count++];
    const char *rule = ruled_out_by(settings, id);
    if (rule)
        snprintf(provider->left_out.text, sizeof provider->left_out.text, "%s", rule);
    else if (ppi_rails_open(job, id, &config, table, &provider->left_out) != PP_OK)
        ppi_save_error(&provider->left_out);

    if (id != PPI_VERBS && id != PPI_TCP)
        return PP_OK;
    pp_status status = ppi_select_devices(settings, id == PPI_TCP ? PPI_INTERFACE : PPI_RDMA_PORT,
                                          &provider->rails);
    note_unopened(provider, table);
    return status;
}

static void print_text(const struct host *host)
{
    printf("%s, parcelport %s\n\n", ppi_host_name().text, pp_version());
    struct table table = table_with_heads("PROVIDER USED");
    for (int id = 0; id < PPI_PROVIDER_COUNT; id++) {
        const char *left_out = host->providers[id].left_out.text;
        table_add(&table, "%s", host->providers[id].name);
        table_add(&table, *left_out ? "no: %s" : "yes, %s", *left_out ? left_out : purpose_of(id));
    }
    table_print(&table);
    print_fabrics(&host->fabrics);
    putchar('\n');
    print_devices(&host->devices);
    putchar('\n');

    table = table_with_heads("RAIL USED");
    for (int id = 0; id < PPI_PROVIDER_COUNT; id++)
        for (size_t i = 0; i < host->providers[id].rails.count; i++) {
            const struct ppi_device *rail = &host->providers[id].rails.list[i];
            table_add(&table, "%s %s", host->providers[id].name, rail->name);
            table_add(&table, *rail->left_out ? "no: %s" : "yes, at%s", rail->left_out);
            for (size_t k = 0; k < rail->address_count && !*rail->left_out; k++)
                table_extend(&table, " %s", ppi_ip_text(rail->addresses[k].ip).text);
        }
    table_print(&table);
}

static void write_verdict(const char *left_out, struct json *json)
{
    json_bool(json, "used", !*left_out);
    json_text(json, "reason", left_out);
}

static void write_json(const struct host *host)
{
    struct json json = begin_report();
    json_open(&json, "providers", '[');
    for (int id = 0; id < PPI_PROVIDER_COUNT; id++) {
        json_open(&json, NULL, '{');
        json_text(&json, "name", host->providers[id].name);
        write_verdict(host->providers[id].left_out.text, &json);
        json_close(&json, '}');
    }
    json_close(&json, ']');
    write_fabrics(&host->fabrics, &json);
    write_devices(&host->devices, &json);

    json_open(&json, "rails", '[');
    for (int id = 0; id < PPI_PROVIDER_COUNT; id++)
        for (size_t i = 0; i < host->providers[id].rails.count; i++) {
            const struct ppi_device *rail = &host->providers[id].rails.list[i];
            json_open(&json, NULL, '{');
            json_text(&json, "provider", host->providers[id].name);
            json_text(&json, "device", rail->name);
            write_addresses(rail, &json);
            write_verdict(rail->left_out, &json);
            json_close(&json, '}');
        }
    json_close(&json, ']');
    json_close(&json, '}');
}

int show_host(struct ppi_job *job, const struct options *options)
{
    /* The report has all that the warnings would say. */
    if (job->log.level == PP_LOG_WARN)
        job->log.level = PP_LOG_ERROR;
    struct host *host = allocate(1, sizeof *host);
    pp_status status = ppi_devices_list(&host->devices);
    for (enum ppi_provider_id id = 0; id < PPI_PROVIDER_COUNT && status == PP_OK; id++)
        status = try_provider(job, id, &host->providers[id]);
    if (status == PP_OK) {
        ppi_rdma_core_ask(&host->devices);
        find_fabrics(&job->settings, &host->fabrics);
        (options->json ? write_json : print_text)(host);
    }
    for (int id = 0; id < PPI_PROVIDER_COUNT; id++)
        ppi_devices_free(&host->providers[id].rails);
    ppi_devices_free(&host->devices);
    free(host);
    return status == PP_OK ? EXIT_SUCCESS : report_failure(status, options->json);
}

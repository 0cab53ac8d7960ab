/* Shows libfabric's version, and the providers that a job would accept. */
#include "fabrics.h"

#include <stdio.h>
#include <string.h>

#include "providers/ofi/rdm/offers.h"
#include "system/loader.h"

void find_fabrics(const struct ppi_settings *settings, struct fabrics *fabrics)
{
    struct ppi_libfabric library;
    uint32_t (*version)(void);
    if (ppi_libfabric_load(&library, settings, 1) != PP_OK ||
        ppi_load_library(PPI_LIBFABRIC, (struct ppi_symbol[]){{"fi_version", &version}, {0}}))
        return;
    snprintf(fabrics->version, sizeof fabrics->version, "%u.%u", FI_MAJOR(version()),
             FI_MINOR(version()));
    struct fi_info *offers = ppi_rdm_list_offers(&library, NULL);
    for (const struct fi_info *offer = offers; offer; offer = offer->next) {
        const char *name = offer->fabric_attr->prov_name;
        if (ppi_rdm_is_first_offer(offers, offer) && fabrics->count < MOST_FABRICS &&
            strlen(name) < sizeof *fabrics->names)
            memcpy(fabrics->names[fabrics->count++], name, strlen(name) + 1);
    }
    library.freeinfo(offers);
}

void print_fabrics(const struct fabrics *fabrics)
{
    if (!*fabrics->version)
        return;
    printf("libfabric %s has these for ofi:NAME:%s", fabrics->version,
           fabrics->count ? "" : " none");
    for (size_t i = 0; i < fabrics->count; i++)
        printf("%s %s", i > 0 ? "," : "", fabrics->names[i]);
    putchar('\n');
}

void write_fabrics(const struct fabrics *fabrics, struct json *json)
{
    json_open(json, "libfabric", '{');
    json_text(json, "version", fabrics->version);
    json_open(json, "providers", '[');
    for (size_t i = 0; i < fabrics->count; i++)
        json_text(json, NULL, fabrics->names[i]);
    json_close(json, ']');
    json_close(json, '}');
}

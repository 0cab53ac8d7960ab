/* Writes a setting's value as a user would. */
#include <inttypes.h>
#include <stdio.h>

#include "base/settings/settings.h"
#include "base/units.h"

struct ppi_text ppi_setting_number_text(const struct ppi_setting *row, uint64_t value)
{
    if (row->type == PPI_BYTES)
        return ppi_size_text(value);
    if (row->type == PPI_TIME)
        return ppi_time_text(value);
    struct ppi_text out;
    snprintf(out.text, sizeof out.text, "%" PRIu64, value);
    return out;
}

const char *ppi_setting_text(const struct ppi_settings *settings, const struct ppi_setting *row,
                             struct ppi_setting_text *room)
{
    const void *field = (const char *)settings + row->offset;
    const uint64_t *number = field;
    const struct ppi_provider_list *providers = field;
    const struct ppi_port_range *ports = field;
    switch (row->type) {
    case PPI_COUNT:
    case PPI_BYTES:
    case PPI_TIME:
        if (*number == PPI_UNSET)
            return NULL;
        snprintf(room->text, sizeof room->text, "%s", ppi_setting_number_text(row, *number).text);
        break;
    case PPI_SWITCH:
        return *(const bool *)field ? "on" : "off";
    case PPI_THREADS:
        return *(const bool *)field ? "multi" : "single";
    case PPI_TEXT:
        return *(char *const *)field ? *(char *const *)field : row->fallback;
    case PPI_LEVEL:
        return ppi_log_level_names[*(const pp_log_level *)field];
    case PPI_PROVIDERS:
        if (providers->is_auto)
            return "auto";
        snprintf(room->text, sizeof room->text, "%s", ppi_provider_list_text(providers).text);
        break;
    case PPI_PORTS:
        if (ports->first == 0)
            return "any";
        snprintf(room->text, sizeof room->text, "%u-%u", ports->first, ports->last);
        break;
    }
    return room->text;
}

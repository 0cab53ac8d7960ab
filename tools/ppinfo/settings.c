/* Shows each setting's value, and where it came from. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "ppinfo.h"
#include "table.h"

static const char *const origin_names[] = {
    [PPI_FROM_DEFAULT] = "default",
    [PPI_FROM_FILE] = "file",
    [PPI_FROM_ENVIRONMENT] = "environment",
    [PPI_FROM_PROGRAM] = "program",
};

/* Returns NULL if the value is automatic. */
static const char *value_of(const struct ppi_settings *settings, const struct ppi_setting *row,
                            struct ppi_setting_text *room)
{
    const char *value = ppi_setting_text(settings, row, room);
    return value && strstr(row->key, "secret") ? "(hidden)" : value;
}

/* Returns the environment variable or the file that set the value, or NULL for a default. */
static const char *source_of(const struct ppi_settings *settings, const struct ppi_setting *row,
                             struct ppi_setting_text *room)
{
    enum ppi_origin origin = ppi_settings_origin(settings, row->key);
    if (origin != PPI_FROM_ENVIRONMENT)
        return origin == PPI_FROM_FILE ? getenv("PP_CONFIG_FILE") : NULL;
    *room = (struct ppi_setting_text){"PP_"};
    for (size_t i = 0; row->key[i]; i++)
        room->text[strlen("PP_") + i] = (char)toupper((unsigned char)row->key[i]);
    return room->text;
}

static void write_json(const struct ppi_settings *settings, struct json *json)
{
    struct ppi_setting_text room;
    json_open(json, "settings", '{');
    for (const struct ppi_setting *row = ppi_setting_table; row->key; row++) {
        json_open(json, row->key, '{');
        json_text(json, "value", value_of(settings, row, &room));
        json_text(json, "origin", origin_names[ppi_settings_origin(settings, row->key)]);
        json_text(json, "source", source_of(settings, row, &room));
        json_text(json, "default", row->fallback);
        json_text(json, "meaning", row->meaning);
        json_close(json, '}');
    }
    json_close(json, '}');
}

static void print_text(const struct ppi_settings *settings)
{
    struct ppi_setting_text room;
    struct table table = table_with_headings("SETTING VALUE FROM");
    for (const struct ppi_setting *row = ppi_setting_table; row->key; row++) {
        table_add(&table, "%s", row->key);
        const char *value = value_of(settings, row, &room);
        table_add(&table, "%s", value ? value : "automatic");
        table_add(&table, "%s", origin_names[ppi_settings_origin(settings, row->key)]);
        const char *source = source_of(settings, row, &room);
        if (source)
            table_extend(&table, " (%s)", source);
    }
    table_print(&table);
}

int show_settings(struct ppi_job *job, const struct options *options)
{
    if (options->json) {
        struct json json = begin_report();
        write_json(&job->settings, &json);
        json_close(&json, '}');
    } else {
        print_text(&job->settings);
    }
    return EXIT_SUCCESS;
}

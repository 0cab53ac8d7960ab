/* Reads settings from their three sources: a file, the environment and the program's string. */
#include "base/settings/settings.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"

#define BLANKS " \t\r\n\v\f"

enum { MAX_FILE_SIZE = 1 << 20, MAX_KEY = 64 };

/* One `key = value`, cut out of a text in place. */
struct pair {
    char *key, *value;
};

static char *skip_blanks(char *text)
{
    return text + strspn(text, BLANKS);
}

static bool is_blank(char c)
{
    return c != '\0' && strchr(BLANKS, c);
}

/* In a file a bare value runs to the end of the line, or to a `#` that follows a blank. */
static size_t length_to_comment(const char *value)
{
    size_t length = 0;
    for (size_t i = 0; value[i] && !(value[i] == '#' && is_blank(value[(ptrdiff_t)i - 1])); i++)
        if (!is_blank(value[i]))
            length = i + 1;
    return length;
}

/* Cuts the pair that starts at *text, and moves *text past it. */
static pp_status cut_pair(char **text, bool in_file, const char *where, struct pair *pair)
{
    char *key = *text;
    char *key_end = key + strcspn(key, "=" BLANKS);
    char *equals = skip_blanks(key_end);
    if (*equals != '=' || key_end == key)
        return ppi_fail(PP_ERR_CONFIG, "%s: expected key=value at '%.*s'", where,
                        (int)(key_end == key ? 1 : key_end - key), key);

    char *value = skip_blanks(equals + 1);
    char *end;
    if (*value == '"' || *value == '\'') {
        end = strchr(value + 1, *value);
        if (!end)
            return ppi_fail(PP_ERR_CONFIG, "%s: the value of %.*s has no closing quote", where,
                            (int)(key_end - key), key);
        value++;
    } else {
        end = value + (in_file ? length_to_comment(value) : strcspn(value, BLANKS));
        /* In "secret= lanes=2", the secret was left out. */
        if (!in_file && value > equals + 1 && memchr(value, '=', (size_t)(end - value)))
            end = value;
    }
    *text = skip_blanks(*end ? end + 1 : end);
    *key_end = *end = '\0';
    *pair = (struct pair){key, value};
    return PP_OK;
}

/* Text pasted from a web page may have no-break spaces, which an error message could not show. */
static void blank_no_break_spaces(char *line)
{
    for (; *line && *line != '"' && *line != '\''; line++)
        if (strncmp(line, "\xc2\xa0", 2) == 0)
            line[0] = line[1] = ' ';
}

static pp_status load_line(struct ppi_settings *settings, char *line, const char *where)
{
    blank_no_break_spaces(line);
    line = skip_blanks(line);
    if (*line == '\0' || *line == '#')
        return PP_OK;
    struct pair pair;
    pp_status status = cut_pair(&line, true, where, &pair);
    if (status != PP_OK)
        return status;
    if (*pair.value && *line != '\0' && *line != '#')
        return ppi_fail(PP_ERR_CONFIG, "%s: there is text after the quoted value of %s", where,
                        pair.key);
    return ppi_settings_set(settings, pair.key, pair.value, PPI_FROM_FILE, where);
}

static pp_status load_lines(struct ppi_settings *settings, char *text, const char *path)
{
    if (strncmp(text, "\xef\xbb\xbf", 3) == 0)
        text += 3;
    pp_status status = PP_OK;
    for (int number = 1; *text && status == PP_OK; number++) {
        char *line = text;
        char *end = line + strcspn(line, "\r\n");
        text = end + (strncmp(end, "\r\n", 2) == 0 ? 2 : *end != '\0');
        *end = '\0';

        char where[PPI_ERROR_SIZE / 2];
        snprintf(where, sizeof where, "%s, line %d", path, number);
        status = load_line(settings, line, where);
    }
    return status;
}

static pp_status fail_to_read(const char *path)
{
    return ppi_fail(PP_ERR_CONFIG, "cannot read PP_CONFIG_FILE %s: %s", path, strerror(errno));
}

/* `text` has room for MAX_FILE_SIZE bytes and one more. */
static pp_status read_file(const char *path, char *text)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return fail_to_read(path);
    size_t size = fread(text, 1, MAX_FILE_SIZE + 1, file);
    pp_status status = ferror(file) ? fail_to_read(path) : PP_OK;
    fclose(file);
    if (status != PP_OK)
        return status;
    if (size > MAX_FILE_SIZE)
        return ppi_fail(PP_ERR_CONFIG, "%s is over 1M, too large for a settings file", path);
    if (memchr(text, '\0', size))
        return ppi_fail(PP_ERR_CONFIG, "%s is binary or UTF-16; save it as UTF-8 text", path);
    text[size] = '\0';
    return PP_OK;
}

static pp_status load_file(struct ppi_settings *settings)
{
    const char *path = getenv("PP_CONFIG_FILE");
    if (!path || !*path)
        return PP_OK;
    char *text = malloc(MAX_FILE_SIZE + 1);
    if (!text)
        return ppi_out_of_memory("the settings file");
    pp_status status = read_file(path, text);
    if (status == PP_OK)
        status = load_lines(settings, text, path);
    free(text);
    return status;
}

/* For "PP_KEY=value", copies KEY and returns the value. Returns NULL for any other variable. */
static const char *split_variable(const char *variable, char key[MAX_KEY])
{
    const char *equals = strchr(variable, '=');
    if (strncmp(variable, "PP_", 3) != 0 || !equals)
        return NULL;
    snprintf(key, MAX_KEY, "%.*s", (int)(equals - variable - 3), variable + 3);
    return equals + 1;
}

static pp_status load_environment(struct ppi_settings *settings)
{
    for (char **variable = environ; variable && *variable; variable++) {
        char key[MAX_KEY], where[2 * MAX_KEY];
        const char *value = split_variable(*variable, key);
        /* An empty variable counts as unset, as it does in the shell. */
        if (!value || !*value || !ppi_setting_find(key))
            continue;
        snprintf(where, sizeof where, "PP_%s in the environment", key);
        pp_status status = ppi_settings_set(settings, key, value, PPI_FROM_ENVIRONMENT, where);
        if (status != PP_OK)
            return status;
    }
    return PP_OK;
}

/* This is only a warning, because the environment is shared with other programs and versions. */
void ppi_settings_warn_of_unknown(const struct ppi_log *log)
{
    for (char **variable = environ; variable && *variable; variable++) {
        char key[MAX_KEY];
        if (!split_variable(*variable, key) || ppi_setting_find(key) ||
            strcmp(key, "CONFIG_FILE") == 0 || strcmp(key, "LOCAL_RANK") == 0 ||
            strncmp(key, "LAUNCH_", 7) == 0)
            continue;
        const char *nearest = ppi_setting_nearest(key);
        char hint[2 * MAX_KEY] = "";
        if (nearest)
            snprintf(hint, sizeof hint, "; did you mean the setting '%s'?", nearest);
        ppi_log(log, PP_LOG_WARN, "PP_%s is not a setting, and is ignored%s", key, hint);
    }
}

static pp_status load_string(struct ppi_settings *settings, const char *text)
{
    const char *where = "pp_open's settings";
    char *copy = strdup(text);
    if (!copy)
        return ppi_out_of_memory("the settings");
    pp_status status = PP_OK;
    for (char *at = skip_blanks(copy); *at && status == PP_OK;) {
        struct pair pair;
        status = cut_pair(&at, false, where, &pair);
        if (status == PP_OK)
            status = ppi_settings_set(settings, pair.key, pair.value, PPI_FROM_PROGRAM, where);
    }
    free(copy);
    return status;
}

pp_status ppi_settings_load(struct ppi_settings *settings, const char *text)
{
    ppi_settings_init(settings);
    pp_status status = load_file(settings);
    if (status == PP_OK)
        status = load_environment(settings);
    if (status == PP_OK && text)
        status = load_string(settings, text);
    if (status == PP_OK && settings->rank != PPI_UNSET && settings->rank >= settings->size)
        status =
            ppi_fail(PP_ERR_CONFIG, "rank is %" PRIu64 ", but must be less than size, %" PRIu64,
                     settings->rank, settings->size);
    if (status != PP_OK)
        ppi_settings_free(settings);
    return status;
}

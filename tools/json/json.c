/* Writes JSON's commas, quotes and escapes. The names of interfaces and files may hold any bytes.
 */
#include "json.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/json.h"

static void begin_value(struct json *json, const char *key)
{
    if (json->needs_comma)
        fputs(", ", stdout);
    if (key)
        printf("\"%s\": ", key);
    json->needs_comma = true;
}

void json_open(struct json *json, const char *key, char bracket)
{
    begin_value(json, key);
    putchar(bracket);
    json->needs_comma = false;
    json->depth++;
}

void json_close(struct json *json, char bracket)
{
    putchar(bracket);
    json->needs_comma = true;
    if (--json->depth == 0)
        putchar('\n');
}

void json_text(struct json *json, const char *key, const char *text)
{
    begin_value(json, key);
    if (!text || !*text) {
        fputs("null", stdout);
        return;
    }
    putchar('"');
    for (char escaped[PPI_JSON_GROWTH]; *text;)
        fwrite(escaped, 1, (size_t)(ppi_json_escape(escaped, &text) - escaped), stdout);
    putchar('"');
}

void json_number(struct json *json, const char *key, int64_t number)
{
    begin_value(json, key);
    if (number < 0)
        fputs("null", stdout);
    else
        printf("%" PRId64, number);
}

void json_real(struct json *json, const char *key, double number)
{
    begin_value(json, key);
    if (isfinite(number))
        printf("%.7g", number);
    else
        fputs("null", stdout);
}

void json_bool(struct json *json, const char *key, bool value)
{
    begin_value(json, key);
    fputs(value ? "true" : "false", stdout);
}

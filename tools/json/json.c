/* Commas, quotes and escapes. Names of interfaces and files may be any bytes at all. */
#include "json.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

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

/* Of the character at `text`, or 0 if it is malformed, overlong, a surrogate or too large. */
static int utf8_length(const unsigned char *text)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (*text < 0x80)
        return 1;
    if (*text < 0xc0 || *text >= 0xf8)
        return 0;
    int length = *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : 4;
    uint32_t code = *text & 0x7fU >> length;
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    return code >= least[length] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? length
                                                                                         : 0;
}

void json_text(struct json *json, const char *key, const char *text)
{
    begin_value(json, key);
    if (!text || !*text) {
        fputs("null", stdout);
        return;
    }
    putchar('"');
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        int length = utf8_length(at);
        if (length == 0)
            fputs("\\ufffd", stdout);
        else if (*at < ' ')
            printf("\\u%04x", *at);
        else if (*at == '"' || *at == '\\')
            printf("\\%c", *at);
        else
            fwrite(at, 1, (size_t)length, stdout);
        at += length > 0 ? length : 1;
    }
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

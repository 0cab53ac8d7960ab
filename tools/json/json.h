/* Writes a JSON value to stdout. The value is one line, so pprun never mixes two ranks' values. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct json {
    unsigned depth;
    bool needs_comma;
};

/* In every function, `key` is NULL for an item of an array and for the outermost value. `bracket`
 * is one of {, [, ] and }. */
void json_open(struct json *json, const char *key, char bracket);
void json_close(struct json *json, char bracket);

/* NULL and "" give null. Bytes that are not UTF-8 give U+FFFD. */
void json_text(struct json *json, const char *key, const char *text);
/* A negative number gives null. */
void json_number(struct json *json, const char *key, int64_t number);
/* A number that is not finite gives null. */
void json_real(struct json *json, const char *key, double number);
void json_bool(struct json *json, const char *key, bool value);

/* Writes JSON to standard output, as one line, so that pprun keeps each rank's apart. */
#ifndef TOOLS_JSON_H
#define TOOLS_JSON_H

#include <stdbool.h>
#include <stdint.h>

struct json {
    unsigned depth;
    bool needs_comma;
};

/* `key` is NULL inside an array, and at the top. `bracket` is one of {, [, ] and }. */
void json_open(struct json *json, const char *key, char bracket);
void json_close(struct json *json, char bracket);

/* NULL and "" give null. Bytes that are not UTF-8 give U+FFFD. */
void json_text(struct json *json, const char *key, const char *text);
/* A negative one gives null. */
void json_number(struct json *json, const char *key, int64_t number);
/* One that is not finite gives null. */
void json_real(struct json *json, const char *key, double number);
void json_bool(struct json *json, const char *key, bool value);

#endif

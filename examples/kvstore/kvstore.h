/* What the server and the clients of the store agree on. */
#ifndef KVSTORE_H
#define KVSTORE_H

#include <stdbool.h>
#include <stddef.h>

#include <parcelport.h>

enum { KEY_SIZE = 64, MOST_INLINE = 1024 };

/* A small value travels in the message. A bulk value stays where it is, and the reader fetches it
 * with pp_get. */
struct value {
    uint64_t size;
    union {
        char bytes[MOST_INLINE];
        pp_remote remote;
    };
};

/* Only a put has the value. A reply is a value, or is empty if the key has none. */
struct request {
    char key[KEY_SIZE];
    struct value value;
};

static inline bool is_bulk(const struct value *value)
{
    return value->size > MOST_INLINE;
}

/* How many bytes of the struct need to be sent. */
static inline size_t used_size(const struct value *value)
{
    return offsetof(struct value, bytes) + (is_bulk(value) ? sizeof value->remote : value->size);
}

/* Whether `size` bytes that another process sent are one whole value. */
static inline bool is_value(const struct value *value, size_t size)
{
    return size >= offsetof(struct value, bytes) && size == used_size(value);
}

/* Each verb is an action, and each request is a call. */
enum verb { PUT, GET, AWAIT, DELETE, VERBS };
extern pp_action actions[VERBS];
extern const pp_handler server_handlers[VERBS];

/* ---- server.c ---- */

/* Serves until SIGINT or SIGTERM, and closes the port. `where` may be NULL. */
void serve(pp_port *port, const char *where);

/* ---- client.c. Each function ends the process if the server fails it. ---- */

struct client {
    pp_port *port;
    int server, timeout_ms;
};

void connect_to_server(struct client *client, const char *address);
void put_value(const struct client *client, const char *key, void *bytes, size_t size);
/* Takes GET or AWAIT. Returns the value, from malloc, or NULL if the key has none. */
void *get_value(const struct client *client, enum verb verb, const char *key, size_t *size);
/* Returns whether the key had a value. */
bool delete_value(const struct client *client, const char *key);

/* ---- bench.c ---- */

void bench(const struct client *client);

/* ---- main.c. These end the process on a failure. ---- */

_Noreturn void die(const char *what, const char *why);
void check(pp_status status);
void *allocate(size_t size);

#endif

/* What the server and the clients of the store agree on. */
#ifndef KVSTORE_H
#define KVSTORE_H

#include <stdbool.h>
#include <stddef.h>

#include <parcelport.h>

enum { SERVER = 0, KEY_SIZE = 64, MOST_INLINE = 1024 };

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

/* All actions but the last are calls. */
enum verb { PUT, GET, AWAIT, DELETE, LEAVE, VERBS };
extern const char *const verb_names[VERBS];
extern pp_action actions[VERBS];
extern const pp_handler server_handlers[VERBS];

void serve(pp_port *port);
void free_table(void);
void run_script(pp_port *port, const char *path);

/* Both functions end the job on a failure. */
_Noreturn void die(const char *what, const char *why);
void check(pp_status status);
/* The store outlives a client that is lost. */
void check_among_survivors(pp_status status);

#endif

/* A client: connects, and makes one call at a time. */
#include <stdlib.h>
#include <string.h>

#include "kvstore.h"

struct result {
    bool is_known, has_value;
    pp_status status;
    struct value value;
};

/* A value that was replaced during its download is the one failure that a client gets over. */
static void on_done(pp_port *port, pp_status status, void *context)
{
    (void)port;
    struct result *result = context;
    if (status != PP_ERR_ACCESS)
        check(status);
    result->status = status;
    result->is_known = true;
}

static void on_reply(pp_port *port, const pp_parcel *reply, void *context)
{
    struct result *result = context;
    on_done(port, reply->status, result);
    result->has_value = reply->size > 0;
    if (result->has_value && !is_value(reply->data, reply->size))
        die("the server's reply", "it is not a value");
    if (result->has_value)
        memcpy(&result->value, reply->data, reply->size);
}

static void await(const struct client *client, struct result *result)
{
    while (!result->is_known)
        check(pp_wait(client->port, -1));
    result->is_known = false;
}

void connect_to_server(struct client *client, const char *address)
{
    struct result result = {0};
    check(pp_connect(client->port, address, client->timeout_ms, &client->server,
                     (pp_done){on_done, &result}));
    await(client, &result);
}

static void call(const struct client *client, enum verb verb, const char *key,
                 struct request *request, struct result *result)
{
    memcpy(request->key, key, strnlen(key, KEY_SIZE));
    const size_t size = KEY_SIZE + (verb == PUT ? used_size(&request->value) : 0);
    check(pp_call(client->port, client->server, actions[verb], request, size, client->timeout_ms,
                  on_reply, result, NULL));
    await(client, result);
}

void put_value(const struct client *client, const char *key, void *bytes, size_t size)
{
    struct request request = {.value.size = size};
    struct value *value = &request.value;
    if (is_bulk(value))
        check(pp_expose(client->port, bytes, size, PP_READ, NULL, NULL, &value->remote));
    else
        memcpy(value->bytes, bytes, size);
    call(client, PUT, key, &request, &(struct result){0});
    if (is_bulk(value))
        check(pp_withdraw(client->port, &value->remote));
}

/* An access has no deadline of its own. Disconnecting ends it, even if the server hangs. */
static void download(const struct client *client, void *bytes, struct result *result)
{
    const struct value *value = &result->value;
    check(pp_get(client->port, &value->remote, 0, bytes, value->size, (pp_done){on_done, result}));
    while (!result->is_known)
        if (pp_wait(client->port, client->timeout_ms) == PP_ERR_TIMEOUT)
            check(pp_disconnect(client->port, client->server, 0, (pp_done){0}));
}

void *get_value(const struct client *client, enum verb verb, const char *key, size_t *size)
{
    for (;;) {
        struct result result = {0};
        call(client, verb, key, &(struct request){0}, &result);
        if (!result.has_value)
            return NULL;
        *size = result.value.size;
        void *bytes = allocate(*size);
        if (!is_bulk(&result.value))
            return memcpy(bytes, result.value.bytes, *size);
        download(client, bytes, &result);
        if (result.status == PP_OK)
            return bytes;
        free(bytes);
    }
}

bool delete_value(const struct client *client, const char *key)
{
    struct result result = {0};
    call(client, DELETE, key, &(struct request){0}, &result);
    return result.has_value;
}

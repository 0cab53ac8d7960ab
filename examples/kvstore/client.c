/* A client: runs a script, one call at a time. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "kvstore.h"

static int timeout_ms = 10000;

struct result {
    bool is_known, has_value;
    pp_status status;
    struct value value;
};

static void on_done(pp_port *port, pp_status status, void *context)
{
    (void)port;
    struct result *result = context;
    result->status = status;
    result->is_known = true;
}

static void on_reply(pp_port *port, const pp_parcel *reply, void *context)
{
    struct result *result = context;
    result->has_value = reply->size > 0;
    if (result->has_value)
        memcpy(&result->value, reply->data, reply->size);
    on_done(port, reply->status, result);
}

static void await(pp_port *port, struct result *result)
{
    while (!result->is_known)
        check(pp_wait(port, -1));
    result->is_known = false;
}

static void call(pp_port *port, enum verb verb, const struct request *request,
                 struct result *result)
{
    size_t size = sizeof request->key + (verb == PUT ? used_size(&request->value) : 0);
    check(pp_call(port, SERVER, actions[verb], request, size, timeout_ms, on_reply, result, NULL));
    await(port, result);
}

static FILE *open_file(const char *path, const char *mode)
{
    FILE *file = fopen(path, mode);
    if (!file)
        die(path, strerror(errno));
    return file;
}

static void put(pp_port *port, struct request *request, const char *path, struct result *result)
{
    struct value *value = &request->value;
    FILE *file = open_file(path, "rb");
    struct stat about;
    if (fstat(fileno(file), &about) != 0 || !S_ISREG(about.st_mode))
        die(path, "not a regular file");
    value->size = (uint64_t)about.st_size;
    void *bytes = value->bytes;
    if (is_bulk(value)) {
        check(pp_alloc(port, value->size, &bytes));
        check(pp_expose(port, bytes, value->size, PP_READ, NULL, NULL, &value->remote));
    }
    if (fread(bytes, 1, value->size, file) != value->size || fclose(file) != 0)
        die(path, "cannot read all of it");

    call(port, PUT, request, result);
    if (is_bulk(value)) {
        /* After a timeout, the server may still be reading the value. */
        check(pp_withdraw(port, &value->remote));
        pp_free(port, bytes);
    }
}

static void save(const char *path, const void *bytes, size_t size)
{
    FILE *file = open_file(path, "wb");
    if (fwrite(bytes, 1, size, file) != size || fclose(file) != 0)
        die(path, strerror(errno));
}

static void download(pp_port *port, const char *path, struct result *result)
{
    const struct value *value = &result->value;
    void *bytes;
    check(pp_alloc(port, value->size, &bytes));
    while ((result->status = pp_get(port, &value->remote, 0, bytes, value->size,
                                    (pp_done){on_done, result})) == PP_AGAIN)
        check(pp_wait(port, -1));
    if (result->status == PP_OK)
        await(port, result);
    if (result->status == PP_OK)
        save(path, bytes, value->size);
    pp_free(port, bytes);
}

static void get(pp_port *port, enum verb verb, const struct request *request, const char *path,
                struct result *result)
{
    /* A bulk value is revoked if another client replaces it meanwhile. */
    do {
        call(port, verb, request, result);
        if (result->has_value && is_bulk(&result->value))
            download(port, path, result);
        else if (result->has_value)
            save(path, result->value.bytes, result->value.size);
    } while (result->status == PP_ERR_ACCESS);
}

static void set_timeout(const char *text)
{
    char *end;
    long value = strtol(text, &end, 10);
    if (*end || value < -1 || value > INT_MAX)
        die(text, "a timeout is a number of milliseconds, or -1");
    timeout_ms = (int)value;
}

static void run_command(pp_port *port, char *const *words, int count)
{
    if (count == 2 && strcmp(words[0], "timeout") == 0) {
        set_timeout(words[1]);
        return;
    }
    enum verb verb = PUT;
    while (verb < LEAVE && strcmp(words[0], verb_names[verb]) != 0)
        verb++;
    if (verb == LEAVE || count != (verb == DELETE ? 2 : 3))
        die(words[0], "the commands are put|get|await KEY FILE, delete KEY, and timeout MS");
    struct request request = {0};
    if (strlen(words[1]) > KEY_SIZE)
        die(words[1], "the key is too long");
    memcpy(request.key, words[1], strlen(words[1]));

    struct result result = {0};
    if (verb == PUT)
        put(port, &request, words[2], &result);
    else if (verb == DELETE)
        call(port, DELETE, &request, &result);
    else
        get(port, verb, &request, words[2], &result);

    printf("%d: %s %s: ", pp_rank(port), words[0], words[1]);
    if (result.status == PP_OK && result.has_value)
        printf("%" PRIu64 " bytes\n", result.value.size);
    else
        puts(result.status == PP_OK ? "no value" : pp_strerror(result.status));
}

void run_script(pp_port *port, const char *path)
{
    FILE *script = open_file(path, "r");
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, script) > 0;) {
        char *words[4], *rest = line;
        int count = 0;
        while (count < 4 && (words[count] = strtok_r(count ? NULL : line, " \t\r\n", &rest)))
            count++;
        if (count > 0)
            run_command(port, words, count);
    }
    if (ferror(script))
        die(path, strerror(errno));
    free(line);
    fclose(script);

    check(pp_send(port, SERVER, actions[LEAVE], NULL, 0));
    check_among_survivors(pp_quiesce(port));
}

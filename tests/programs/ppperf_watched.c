/* Prints on stderr what ppperf asks of the library, so that tests can see what an option changes.
 * An address is given as its distance from a page boundary. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include <parcelport.h>

#include "tests/wrap.h"

WRAP(pp_open);
WRAP(pp_alloc);
WRAP(pp_register);
WRAP(pp_send);
WRAP(pp_post);
WRAP(pp_get);
WRAP(pp_wait);

enum { PAGE = 4096, READ_PAGES = 16 };

static pp_handler payload_handler;
static pp_done awaited;

static size_t offset_of(const void *address)
{
    return (uintptr_t)address % PAGE;
}

static void print_chunks(const char *what, size_t size, const pp_chunk *chunks, size_t count)
{
    fprintf(stderr, "%s %zu", what, size);
    for (size_t i = 0; i < count; i++)
        fprintf(stderr, " %zu@%zu", chunks[i].size, offset_of(chunks[i].data));
    fputc('\n', stderr);
}

/* Pages that the kernel has taken back return when they are read. */
static size_t pages_read_by_handler(pp_port *port, const pp_parcel *parcel, void *user)
{
    void *pages = (void *)parcel->chunks[0].data;
    unsigned char is_present[READ_PAGES] = {0};
    madvise(pages, READ_PAGES * PAGE, MADV_DONTNEED);
    payload_handler(port, parcel, user);
    mincore(pages, READ_PAGES * PAGE, is_present);
    size_t count = 0;
    for (size_t i = 0; i < READ_PAGES; i++)
        count += is_present[i] & 1;
    return count;
}

static void on_payload(pp_port *port, const pp_parcel *parcel, void *user)
{
    print_chunks("handle", parcel->size, parcel->chunks, parcel->chunk_count);
    if (parcel->chunk_count == 1 && parcel->chunks[0].size == READ_PAGES * PAGE)
        fprintf(stderr, "read %zu pages\n", pages_read_by_handler(port, parcel, user));
    else
        payload_handler(port, parcel, user);
}

static void on_done(pp_port *port, pp_status status, void *user)
{
    fputs("done\n", stderr);
    awaited.call(port, status, user);
}

pp_status wrapped_pp_open(const char *settings, pp_port **port)
{
    fprintf(stderr, "open %s\n", settings);
    return real_pp_open(settings, port);
}

pp_status wrapped_pp_alloc(pp_port *port, size_t size, void **data)
{
    fputs("alloc\n", stderr);
    return real_pp_alloc(port, size, data);
}

pp_status wrapped_pp_register(pp_port *port, const char *name, pp_handler handler, void *user,
                              pp_action *action)
{
    if (strcmp(name, "payload") != 0)
        return real_pp_register(port, name, handler, user, action);
    payload_handler = handler;
    return real_pp_register(port, name, on_payload, user, action);
}

pp_status wrapped_pp_send(pp_port *port, int rank, pp_action action, const void *data, size_t size)
{
    fprintf(stderr, "send %zu@%zu\n", size, offset_of(data));
    return real_pp_send(port, rank, action, data, size);
}

pp_status wrapped_pp_post(pp_port *port, int rank, pp_action action, const void *data, size_t size,
                          const pp_chunk *chunks, size_t chunk_count, pp_done done)
{
    print_chunks("post", size, chunks, chunk_count);
    return real_pp_post(port, rank, action, data, size, chunks, chunk_count, done);
}

pp_status wrapped_pp_get(pp_port *port, const pp_remote *from, uint64_t offset, void *data,
                         size_t size, pp_done done)
{
    awaited = done;
    const pp_status status =
        real_pp_get(port, from, offset, data, size, (pp_done){on_done, done.user});
    if (status == PP_OK)
        fputs("get\n", stderr);
    return status;
}

pp_status wrapped_pp_wait(pp_port *port, int timeout_ms)
{
    fputs("wait\n", stderr);
    return real_pp_wait(port, timeout_ms);
}

/* getaddrinfo cannot be interrupted, so the thread is detached, and the last holder frees. */
#include "system/net/lookup.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "system/alarm.h"
#include "system/descriptors.h"
#include "system/loader.h"
#include "system/net/host_list.h"
#include "system/thread.h"

static void add_address(void *user, union ppi_endpoint address)
{
    struct ppi_lookup *lookup = user;
    if (lookup->count < PPI_MOST_LOOKED_UP)
        lookup->addresses[lookup->count++] = address;
}

static void *resolve(void *argument)
{
    struct ppi_lookup *lookup = argument;
    lookup->error = ppi_host_list_resolve(lookup->list, lookup->deadline, add_address, lookup);
    lookup->is_done = true;
    eventfd_write(lookup->fd, 1);
    ppi_lookup_drop(lookup);
    return NULL;
}

struct ppi_lookup *ppi_lookup_begin(const char *list, uint64_t deadline)
{
    struct ppi_lookup *lookup = malloc(sizeof *lookup + strlen(list) + 1);
    if (!lookup)
        return NULL;
    *lookup = (struct ppi_lookup){ppi_eventfd(), .holders = 2, deadline};
    memcpy(lookup->list, list, strlen(list) + 1);
    pthread_t thread = 0;
    const int error =
        lookup->fd < 0 ? errno : ppi_thread_start(&thread, "pp-lookup", resolve, lookup);
    if (error) {
        ppi_discard(lookup->fd);
        free(lookup);
        errno = error;
        return NULL;
    }
    pthread_detach(thread);
    return lookup;
}

void ppi_lookup_drop(struct ppi_lookup *lookup)
{
    if (!lookup)
        return;
    /* The thread will return to this code, perhaps after the program's dlclose. */
    if (!lookup->is_done)
        ppi_pin_this_library();
    if (--lookup->holders > 0)
        return;
    ppi_discard(lookup->fd);
    free(lookup);
}

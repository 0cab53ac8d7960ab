/* Saves and restores signal handlers. libinfinipath installs handlers for six signals as it loads,
 * and turns a crash into exit status 1. libfabric's shm provider installs four with its first
 * endpoint. */
#include "providers/ofi/common/signals.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

static const int saved_signals[PPI_SAVED_SIGNALS] = {SIGINT, SIGILL,  SIGABRT,
                                                     SIGBUS, SIGSEGV, SIGTERM};

static bool is_libfabrics_handler(const struct sigaction *action)
{
    void *handler;
    Dl_info found;
    memcpy(&handler, &action->sa_sigaction, sizeof handler);
    if (!dladdr(handler, &found))
        return false;
    const char *file = basename(found.dli_fname);
    /* A provider that is built as a library of its own is called libNAME-fi.so. */
    return strstr(file, "infinipath") || strstr(file, "libpsm") || strstr(file, "libfabric") ||
           strstr(file, "-fi.so");
}

struct ppi_signals ppi_signals_save(void)
{
    struct ppi_signals saved;
    for (int i = 0; i < PPI_SAVED_SIGNALS; i++)
        sigaction(saved_signals[i], NULL, &saved.actions[i]);
    return saved;
}

/* Restores only the handlers that libfabric installed, because another thread may be installing one
 * of the program's. */
void ppi_signals_restore(const struct ppi_signals *saved)
{
    const struct ppi_signals now = ppi_signals_save();
    for (int i = 0; i < PPI_SAVED_SIGNALS; i++)
        if (now.actions[i].sa_handler != saved->actions[i].sa_handler &&
            is_libfabrics_handler(&now.actions[i]))
            sigaction(saved_signals[i], &saved->actions[i], NULL);
}

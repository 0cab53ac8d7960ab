/* Loads libfabric, and undoes what its dependencies do to the program's signals. */
#include "providers/ofi/library.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>

#include "core/error.h"

#define LIBRARY "libfabric.so.1"

/* libinfinipath catches these, and turns a crash into exit status 1. */
static const int stolen_signals[] = {SIGINT, SIGILL, SIGABRT, SIGBUS, SIGSEGV, SIGTERM};
enum { STOLEN_COUNT = sizeof stolen_signals / sizeof *stolen_signals };

static bool is_in_library(const struct sigaction *action, const char *name)
{
    void *handler;
    Dl_info found;
    memcpy(&handler, &action->sa_sigaction, sizeof handler);
    return dladdr(handler, &found) && strstr(found.dli_fname, name);
}

/* It is never unloaded: its providers do not survive that. */
static void *open_library(void)
{
    struct sigaction before[STOLEN_COUNT];
    for (int i = 0; i < STOLEN_COUNT; i++)
        sigaction(stolen_signals[i], NULL, &before[i]);
    void *handle = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);

    /* Only what was really taken, as another thread may be setting a handler of its own. */
    for (int i = 0; i < STOLEN_COUNT && handle; i++) {
        struct sigaction after;
        sigaction(stolen_signals[i], NULL, &after);
        if (after.sa_handler != before[i].sa_handler &&
            (is_in_library(&after, "infinipath") || is_in_library(&after, "psm")))
            sigaction(stolen_signals[i], &before[i], NULL);
    }
    return handle;
}

/* ISO C has no cast from dlsym's result to a function pointer. */
static bool find(void *handle, const char *name, void *function)
{
    void *symbol = dlsym(handle, name);
    memcpy(function, &symbol, sizeof symbol);
    return symbol != NULL;
}

pp_status ppi_libfabric_load(struct ppi_libfabric *library)
{
    void *handle = open_library();
    if (!handle)
        return ppi_fail(PP_ERR_PROVIDER,
                        "the tcp provider needs libfabric 1.17 or later (%s); "
                        "install it, or add its folder to LD_LIBRARY_PATH",
                        dlerror());
    bool has_all = find(handle, "fi_getinfo", &library->getinfo) &&
                   find(handle, "fi_dupinfo", &library->dupinfo) &&
                   find(handle, "fi_freeinfo", &library->freeinfo) &&
                   find(handle, "fi_fabric", &library->fabric) &&
                   find(handle, "fi_strerror", &library->strerror);
    dlclose(handle);
    return has_all ? PP_OK : ppi_fail(PP_ERR_PROVIDER, LIBRARY " lacks libfabric's functions");
}

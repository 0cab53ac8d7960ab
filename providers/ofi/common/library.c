/* Loads and initializes libfabric, and restores the signal handlers that its dependencies
 * replace. */
#include "providers/ofi/common/library.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "providers/ofi/common/domain.h"
#include "providers/ofi/common/signals.h"
#include "system/fork.h"
#include "system/loader.h"

#define RECEIVES_VARIABLE "FI_OFI_RXM_MSG_RX_SIZE"
#define SHARING_VARIABLE "FI_OFI_RXM_USE_SRX"
#define ODP_VARIABLE "FI_VERBS_USE_ODP"

enum { FEW_RECEIVES = 128 };

/* Adds a variable to the environment unless it is set already, and returns whether it did. setenv
 * may free the array that another thread's getenv is reading. This function frees nothing, and
 * `kept` holds the new array for the life of the process. */
static bool add_variable(const char *name, char *assignment, char ***kept)
{
    size_t count = 0;
    while (environ && environ[count])
        count++;
    *kept = getenv(name) ? NULL : calloc(count + 2, sizeof *environ);
    if (!*kept)
        return false;
    for (size_t i = 0; i < count; i++)
        (*kept)[i] = environ[i];
    (*kept)[count] = assignment;
    environ = *kept;
    return true;
}

/* Without these variables, efa aborts the process at a fork, and libcxi leaves its pages
 * unprotected. efa also aborts if its variable is set together with FI_EFA_USE_HUGE_PAGE. */
static void protect_from_fork(void)
{
    static char efa[] = "FI_EFA_FORK_SAFE=1", cxi[] = "CXI_FORK_SAFE=1";
    static char **environments[2];
    if (!ppi_fork_protect())
        return;
    if (!getenv("FI_EFA_USE_HUGE_PAGE"))
        add_variable("FI_EFA_FORK_SAFE", efa, &environments[0]);
    add_variable("CXI_FORK_SAFE", cxi, &environments[1]);
}

/* Initializes libfabric. Its parameters can be set only through the environment, and hold for the
 * whole process, including an MPI. So a parameter is set only for a user who has asked for host_odp
 * or for rxm, and only while libfabric reads it. A value that the user has set wins. */
static void start(const struct ppi_libfabric *library, const struct ppi_settings *settings,
                  int size)
{
    const bool wants_odp = settings->host_odp;
    static char use_odp[] = ODP_VARIABLE "=1";
    static char **environments[2];
    bool set_odp = wants_odp && add_variable(ODP_VARIABLE, use_odp, &environments[0]);
    /* By default, rxm on tcp posts 64 MiB of receives for each endpoint. Far fewer will do, but
     * there must be one for each rank, because a sender that stalls in the middle of a message
     * holds one. */
    static char few_receives[sizeof RECEIVES_VARIABLE "=2147483647"];
    const bool is_on_tcp = strcmp(settings->providers.ofi_name, "tcp;ofi_rxm") == 0;
    snprintf(few_receives, sizeof few_receives, RECEIVES_VARIABLE "=%d",
             is_on_tcp && size > FEW_RECEIVES ? size : FEW_RECEIVES);
    bool set_receives = strstr(settings->providers.ofi_name, "ofi_rxm") &&
                        add_variable(RECEIVES_VARIABLE, few_receives, &environments[1]);

    /* libfabric 2.x initializes verbs only when that provider is asked for. Asking for a provider
     * that does not exist is quick. */
    struct fi_info *hints = library->dupinfo(NULL);
    if (hints)
        library->freeinfo(ppi_ofi_find_info(library, hints, wants_odp ? "verbs" : "nothing", NULL));
    library->freeinfo(hints);

    if (set_receives)
        unsetenv(RECEIVES_VARIABLE);
    if (set_odp)
        unsetenv(ODP_VARIABLE);
}

/* Unless its receives are shared, rxm reposts them to a connection that it has just closed, and
 * crashes. rxm reads this variable whenever it opens an object, so the variable stays set. */
static void share_rxm_receives(void)
{
    static char share[] = SHARING_VARIABLE "=1";
    static char **environment;
    if (!getenv(SHARING_VARIABLE))
        add_variable(SHARING_VARIABLE, share, &environment);
}

pp_status ppi_libfabric_load(struct ppi_libfabric *library, const struct ppi_settings *settings,
                             int size)
{
    const struct ppi_symbol symbols[] = {
        {"fi_getinfo", &library->getinfo},   {"fi_dupinfo", &library->dupinfo},
        {"fi_freeinfo", &library->freeinfo}, {"fi_fabric", &library->fabric},
        {"fi_strerror", &library->strerror}, {0},
    };
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, protect_from_fork);
    const struct ppi_signals signals = ppi_signals_save();
    const char *failure = ppi_load_library(PPI_LIBFABRIC, symbols);
    if (failure)
        ppi_set_error("every provider but shm needs libfabric 1.17 or later (%s); install it, or "
                      "add its folder to LD_LIBRARY_PATH",
                      failure);
    ppi_signals_restore(&signals);
    if (failure)
        return PP_ERR_PROVIDER;
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static bool has_started;
    pthread_mutex_lock(&mutex);
    if (!has_started)
        start(library, settings, size);
    has_started = true;
    if (strcmp(settings->providers.ofi_name, "verbs;ofi_rxm") == 0)
        share_rxm_receives();
    pthread_mutex_unlock(&mutex);
    return PP_OK;
}

/* Loads a library with dlopen, and looks up its functions. */
#include "system/loader.h"

#include <dlfcn.h>
#include <string.h>

const char *ppi_load_library(const char *soname, const struct ppi_symbol *symbols)
{
    void *handle = dlopen(soname, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!handle)
        return dlerror();
    for (void *address; symbols->name && (address = dlsym(handle, symbols->name)); symbols++)
        /* ISO C has no cast from dlsym's result to a function pointer. */
        memcpy(symbols->function, &address, sizeof address);
    dlclose(handle);
    return symbols->name ? "the one that is installed is too old" : NULL;
}

void ppi_pin_this_library(void)
{
    static const char anchor;
    Dl_info object;
    /* The main program has no name that dlopen knows, and needs no pinning. */
    if (dladdr(&anchor, &object) &&
        !dlopen(object.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE))
        dlerror();
}

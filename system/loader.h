/* Loads libraries on first use, so that a host needs only the libraries that its jobs use. */
#pragma once

struct ppi_symbol {
    const char *name;
    void *function; /* Points to the function pointer that receives the address. */
};

/* `symbols` ends with a NULL name. Returns NULL on success, or else a reason that stays valid until
 * this thread next loads a library. The library is never unloaded, because some libraries crash
 * after that. */
const char *ppi_load_library(const char *soname, const struct ppi_symbol *symbols);

/* Keeps dlclose from unloading the shared object that holds this code, which is libparcelport.so or
 * a plug-in that links the static library. */
void ppi_pin_this_library(void);

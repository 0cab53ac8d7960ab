/* Libraries that are loaded on first use, so that a host needs only those that it uses. */
#ifndef PPI_LOADER_H
#define PPI_LOADER_H

struct ppi_symbol {
    const char *name;
    void *function; /* Where its address goes: a pointer to a function pointer. */
};

/* `symbols` ends with a NULL name. Returns NULL, or what went wrong, which lasts until this thread
 * next loads something. The library is never unloaded: not every one survives that. */
const char *ppi_load_library(const char *soname, const struct ppi_symbol *symbols);

#endif

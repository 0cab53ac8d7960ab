/* Reads variables, from this process's environment and from those of its ancestors. */
#include "bootstrap/launchers/environment.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/units.h"

enum { MAX_GENERATIONS = 32 };

const char *ppi_variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

const char *ppi_variable_or(const char *name, const char *fallback)
{
    const char *value = ppi_variable(name);
    return value ? value : fallback;
}

bool ppi_variable_count(const char *name, uint64_t *count)
{
    return ppi_parse_count(ppi_variable_or(name, ""), count);
}

pp_status ppi_variable_number(const char *name, int least, int most, int *number)
{
    uint64_t count;
    if (!ppi_variable_count(name, &count) || count < (uint64_t)least || count > (uint64_t)most)
        return ppi_fail(PP_ERR_BOOTSTRAP, "%s is '%.64s', but must be a number from %d to %d", name,
                        ppi_variable_or(name, ""), least, most);
    *number = (int)count;
    return PP_OK;
}

static FILE *open_proc_file(long pid, const char *what)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%ld/%s", pid, what);
    return fopen(path, "re");
}

/* Returns 0 if the process has no parent, or /proc does not show the process. */
static long parent_of(long pid)
{
    FILE *status = open_proc_file(pid, "status");
    if (!status)
        return 0;
    long parent = 0;
    for (char line[256]; parent == 0 && fgets(line, sizeof line, status);)
        if (strncmp(line, "PPid:", 5) == 0)
            parent = strtol(line + 5, NULL, 10);
    fclose(status);
    return parent;
}

/* Whether the process has the variable, with the value that it has here. An environment that cannot
 * be read belongs to another user's daemon, which shares no variable with a job. */
static bool shares_variable(long pid, const char *name)
{
    const char *value = getenv(name);
    FILE *environment = value ? open_proc_file(pid, "environ") : NULL;
    if (!environment)
        return false;
    char *entry = NULL;
    size_t room = 0, length = strlen(name);
    bool shared = false;
    while (!shared && getdelim(&entry, &room, '\0', environment) > 0)
        shared = strncmp(entry, name, length) == 0 && entry[length] == '=' &&
                 strcmp(entry + length + 1, value) == 0;
    free(entry);
    fclose(environment);
    return shared;
}

/* A variable was set by the nearest ancestor whose own environment lacks the variable. */
bool ppi_variable_is_newer(const char *name, const char *other)
{
    long pid = getppid();
    for (int generation = 0; pid > 0 && generation < MAX_GENERATIONS; generation++) {
        if (!shares_variable(pid, other))
            return false;
        if (!shares_variable(pid, name))
            return true;
        pid = parent_of(pid);
    }
    return false;
}

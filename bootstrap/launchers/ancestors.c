/* Launchers can be nested, as when srun starts torchrun. The innermost launcher is the nearest
 * ancestor process whose own environment lacks a launcher's variable that this process has. */
#include "bootstrap/launchers/ancestors.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_GENERATIONS = 32 };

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

size_t ppi_newest_variable(const char *const *names, size_t count)
{
    long pid = getppid();
    for (int generation = 0; pid > 0 && generation < MAX_GENERATIONS; generation++) {
        for (size_t i = 0; i < count; i++)
            if (!shares_variable(pid, names[i]))
                return i;
        pid = parent_of(pid);
    }
    return 0;
}

/* Searches for a program, and checks that it can be run. */
#include "tools/pprun/daemon/program.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/pprun/tree/protocol.h"
#include "tools/pprun/util/system.h"

/* Returns 0, or an errno. */
static int check_program(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return ENOENT;
    if (S_ISDIR(status.st_mode))
        return EISDIR;
    return access(path, X_OK) == 0 ? 0 : errno;
}

/* Searches PATH, as the shell does. Then tries the working directory, as mpirun does. Then tries
 * pprun's own folder, which a remote login's PATH seldom has. */
static char *search_program(const struct job *job, const char *name, int *error)
{
    const char *path = job_variable(job, "PATH");
    char *folders =
        text_format("%s:.:%.*s", path ? path : "/usr/bin:/bin",
                    (int)(strrchr(executable_path(), '/') - executable_path()), executable_path());
    char *found = NULL;
    *error = ENOENT;
    for (char *rest = folders; rest && !found;) {
        const char *folder = strsep(&rest, ":");
        char *candidate = text_format("%s/%s", *folder ? folder : ".", name);
        int result = check_program(candidate);
        if (result == 0 || result == EACCES)
            *error = result;
        if (result == 0)
            found = candidate;
        else
            free(candidate);
    }
    free(folders);
    return found;
}

int program_find(const struct job *job, const char *name, char **path)
{
    const bool is_path = strchr(name, '/');
    int error = is_path ? check_program(name) : 0;
    *path = is_path ? text_format("%s", name) : search_program(job, name, &error);
    if (error == 0)
        return 0;
    if (error == ENOENT && !is_path)
        ppi_set_error("cannot find '%s' in PATH%s", name,
                      job->hosts.items[0].local ? ""
                                                : "; give its path, or pass yours on with -x PATH");
    else
        ppi_set_error("cannot run %s: %s", name, strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

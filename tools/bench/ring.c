/* The least that a real job does: start, send the next rank a parcel, get one, and close.
 * Each rank prints how many sockets it held once its parcel had come. */
#include <dirent.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include <parcelport.h>

enum { PATIENCE_MS = 120000 };

static void check(pp_status status)
{
    if (status == PP_OK)
        return;
    fprintf(stderr, "ring: %s\n", pp_last_error());
    exit(EXIT_FAILURE);
}

static void on_parcel(pp_port *port, const pp_parcel *parcel, void *arrived)
{
    *(bool *)arrived = (parcel->source + 1) % pp_size(port) == pp_rank(port);
}

static int count_sockets(void)
{
    DIR *descriptors = opendir("/proc/self/fd");
    if (!descriptors)
        return -1;
    int count = 0;
    struct stat file;
    for (const struct dirent *entry; (entry = readdir(descriptors));)
        if (fstatat(dirfd(descriptors), entry->d_name, &file, 0) == 0 && S_ISSOCK(file.st_mode))
            count++;
    closedir(descriptors);
    return count;
}

int main(void)
{
    pp_port *port;
    pp_action pass;
    bool arrived = false;
    check(pp_open(NULL, &port));
    check(pp_register(port, "pass", on_parcel, &arrived, &pass));
    check(pp_start(port));
    int rank = pp_rank(port);
    check(pp_send(port, (rank + 1) % pp_size(port), pass, &rank, sizeof rank));
    while (!arrived)
        check(pp_wait(port, PATIENCE_MS));
    printf("%d\n", count_sockets());
    check(pp_close(port));
    return EXIT_SUCCESS;
}

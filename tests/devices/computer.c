/* Sends the other rank a parcel that takes every rail, and leaves the rest to the progress threads.
 * Says so once it has the other's, and closes at the end of its input. */
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

#include <parcelport.h>

#include "../program.h"

static void on_parcel(pp_port *port, const pp_parcel *parcel, void *arrived)
{
    (void)port, (void)parcel;
    sem_post(arrived);
}

int main(void)
{
    static char bytes[8 << 20];
    sem_t arrived;
    sem_init(&arrived, 0, 0);
    pp_port *port;
    pp_action action;
    check(pp_open(NULL, &port));
    check(pp_register(port, "parcel", on_parcel, &arrived, &action));
    check(pp_start(port));
    check(pp_post(port, 1 - pp_rank(port), action, NULL, 0, &(pp_chunk){bytes, sizeof bytes}, 1,
                  (pp_done){0}));
    sem_wait(&arrived);
    puts("arrived");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    check(pp_close(port));
    return 0;
}

/* Each rank greets the next. Run it as `pprun -n 4 hello`. */
#include <stdio.h>
#include <stdlib.h>

#include <parcelport.h>

static void check(pp_status status)
{
    if (status != PP_OK) {
        fprintf(stderr, "hello: %s\n", pp_last_error());
        exit(1);
    }
}

static void on_greeting(pp_port *port, const pp_parcel *parcel, void *user)
{
    (void)user;
    const char *text = parcel->data;
    printf("rank %d got \"%s\" from rank %d\n", pp_rank(port), text, parcel->source);
}

int main(void)
{
    pp_port *port;
    pp_action greet;
    check(pp_open(NULL, &port));
    check(pp_register(port, "greet", on_greeting, NULL, &greet));
    check(pp_start(port));
    check(pp_send(port, (pp_rank(port) + 1) % pp_size(port), greet, "hello", sizeof "hello"));
    check(pp_close(port)); /* Returns once every parcel of the job has been handled. */
    return 0;
}

/* Each call is filled with its number, so both ends notice one that is lost, doubled or damaged. */
#include "echo.h"

#include <stdbool.h>
#include <stdlib.h>

#include "ledger.h"

enum { CALLS_IN_ROUND = 8 };

static pp_action action;
static size_t large_words;
static uint64_t sent, received;
static int server = -1;
static bool has_lost_peer;

static void check(pp_status status)
{
    if (status != PP_OK)
        ledger_fail(pp_strerror(status), pp_last_error());
}

static size_t words_of(uint64_t number)
{
    return number % 4 == 0 ? large_words : 1 + number % 3000;
}

static void check_parcel(pp_port *lane, const pp_parcel *parcel, void *user)
{
    (void)lane, (void)user;
    check(parcel->status);
    const uint64_t *words = parcel->data, number = received++;
    for (size_t i = 0; i < words_of(number); i++)
        if (parcel->size != words_of(number) * sizeof *words || words[i] != number + i)
            ledger_fail("a parcel", "it is not the next one");
}

static void on_call(pp_port *lane, const pp_parcel *parcel, void *user)
{
    check_parcel(lane, parcel, user);
    check(pp_reply(lane, parcel, parcel->data, parcel->size));
}

static void on_loss(pp_port *lane, int peer, void *user)
{
    (void)lane, (void)peer, (void)user;
    has_lost_peer = true;
}

static void on_connect(pp_port *lane, pp_status status, void *user)
{
    (void)lane, (void)user;
    check(status);
}

void echo_register(pp_port *port, size_t large_size)
{
    large_words = large_size / sizeof(uint64_t);
    check(pp_register(port, "echo", on_call, NULL, &action));
    pp_on_peer_lost(port, on_loss, NULL);
}

void echo_serve(pp_port *port, const char *where)
{
    check(pp_listen(port, where, NULL, NULL));
    while (!has_lost_peer)
        check(pp_wait(port, -1));
}

void echo_connect(pp_port *port, const char *address)
{
    check(pp_connect(port, address, -1, &server, (pp_done){on_connect, NULL}));
    while (server < 0)
        check(pp_wait(port, -1));
}

void echo_round(pp_port *port)
{
    uint64_t *words = malloc((large_words + 3000) * sizeof *words);
    for (int call = 0; call < CALLS_IN_ROUND; call++, sent++) {
        for (size_t i = 0; i < words_of(sent); i++)
            words[i] = sent + i;
        check(pp_call(port, server, action, words, words_of(sent) * sizeof *words, -1, check_parcel,
                      NULL, NULL));
    }
    free(words);
    while (received < sent)
        check(pp_wait(port, -1));
}

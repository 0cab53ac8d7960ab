/* The listening side of the handshake. */
#include "bootstrap/door.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/error.h"
#include "bootstrap/deadline.h"
#include "system/children.h"
#include "system/descriptors.h"
#include "system/net.h"
#include "system/random.h"

/* For a caller who said hello. One who loses its place all the same calls again. */
#define HANDSHAKE_TIME (2 * PPI_SECOND)
/* How much longer a caller that has proved nothing stays, if no other needs its place. */
#define STRANGER_TIME (3 * PPI_SECOND)
#define REST_TIME (20 * PPI_MILLISECOND)

void ppi_door_open(struct ppi_door *door, int listener, const struct ppi_pass *pass,
                   ppi_door_handler handler, void *user)
{
    *door = (struct ppi_door){
        .open = true, .listener = listener, .pass = *pass, .handler = handler, .user = user};
    ppi_hide_from_children(listener);
    for (size_t i = 0; i < PPI_DOOR_CALLERS; i++)
        door->callers[i].channel = PPI_NO_CHANNEL;
}

void ppi_door_close(struct ppi_door *door)
{
    if (!door->open)
        return;
    /* Stops the listening even if a child that has yet to exec holds a copy. */
    shutdown(door->listener, SHUT_RD);
    ppi_close_hidden(door->listener);
    for (size_t i = 0; i < PPI_DOOR_CALLERS; i++)
        ppi_channel_close(&door->callers[i].channel);
    explicit_bzero(door, sizeof *door);
}

void ppi_door_refuse(struct ppi_door *door, struct ppi_door_caller *caller, const char *format, ...)
{
    char reason[200];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    ppi_channel_say(&caller->channel, PPI_BOOT_REFUSAL, reason, strlen(reason));
    snprintf(door->last_refusal, sizeof door->last_refusal, ". A process at %s was turned away: %s",
             ppi_ip_text(caller->ip).text, reason);
}

/* This and the next return whether the caller stays. */
static bool challenge(struct ppi_door *door, struct ppi_door_caller *caller,
                      const struct ppi_message *message)
{
    struct ppi_boot_hello hello;
    if (message->type != PPI_BOOT_HELLO || message->size < sizeof hello.version)
        return false;
    memcpy(&hello.version, message->body, sizeof hello.version);
    if (hello.version != PPI_WIRE_VERSION) {
        ppi_door_refuse(door, caller,
                        "it has wire version %u, but the job has %d; run the same release of "
                        "parcelport on every host",
                        hello.version, PPI_WIRE_VERSION);
        return false;
    }
    if (!ppi_message_is(message, PPI_BOOT_HELLO, &hello, sizeof hello) ||
        hello.label != door->pass.label) {
        ppi_channel_say(&caller->channel, PPI_BOOT_ELSEWHERE, NULL, 0);
        return false;
    }
    caller->stage = PPI_CALLER_CHALLENGED;
    caller->safe_until = ppi_deadline_in(HANDSHAKE_TIME);
    caller->nonces[0] = hello.nonce;
    return ppi_random(&caller->nonces[1], sizeof hello.nonce) == PP_OK &&
           ppi_channel_say(&caller->channel, PPI_BOOT_CHALLENGE, &caller->nonces[1],
                           sizeof hello.nonce);
}

static bool is_loopback_only(int listener)
{
    const union ppi_endpoint at = ppi_bound_to(listener);
    return ppi_ip_is_loopback(ppi_endpoint_ip(&at));
}

/* The caller proves itself first, so a stranger gets nothing to try guesses of the secret on. */
static bool welcome(struct ppi_door *door, struct ppi_door_caller *caller,
                    const struct ppi_message *message)
{
    const struct ppi_key *key = &door->pass.key;
    struct ppi_key proof, expected;
    if (!ppi_message_is(message, PPI_BOOT_PROOF, &proof, sizeof proof) ||
        ppi_sign(key, "caller", caller->nonces, sizeof caller->nonces, &expected) != PP_OK)
        return false;
    if (!ppi_key_equal(&proof, &expected)) {
        ppi_door_refuse(door, caller,
                        "its secret is not the job's; set PP_SECRET to the same text on every "
                        "rank, as hosts with no shared home folder need");
        return false;
    }
    caller->stage = PPI_CALLER_TRUSTED;
    struct ppi_boot_welcome answer = {.loopback_only = is_loopback_only(door->listener)};
    return ppi_sign(key, "listener", caller->nonces, sizeof caller->nonces, &answer.proof) ==
               PP_OK &&
           ppi_channel_say(&caller->channel, PPI_BOOT_WELCOME, &answer, sizeof answer);
}

static void hear(struct ppi_door *door, struct ppi_door_caller *caller)
{
    struct ppi_message message;
    enum ppi_reading reading = ppi_channel_read(&caller->channel, PPI_SMALL_MESSAGE, &message);
    bool stays = reading == PPI_READ_LATER;
    if (reading == PPI_READ_MESSAGE) {
        if (caller->stage == PPI_CALLER_NEW)
            stays = challenge(door, caller, &message);
        else if (caller->stage == PPI_CALLER_CHALLENGED)
            stays = welcome(door, caller, &message);
        else
            door->handler(door->user, caller, &message);
        ppi_message_free(&message);
    }
    if (!stays)
        ppi_channel_close(&caller->channel);
}

/* An empty seat is free from time 0, and that of a caller who has not said hello from the moment it
 * came. So silent connections only ever push out each other, oldest first. */
static uint64_t free_from(const struct ppi_door_caller *caller)
{
    return caller->channel.fd < 0 ? 0 : caller->safe_until;
}

static size_t next_seat(const struct ppi_door *door)
{
    size_t seat = 0;
    for (size_t i = 1; i < PPI_DOOR_CALLERS; i++)
        if (free_from(&door->callers[i]) < free_from(&door->callers[seat]))
            seat = i;
    return seat;
}

static uint64_t deadline_of(const struct ppi_door_caller *caller)
{
    return caller->channel.fd < 0 || caller->stage == PPI_CALLER_TRUSTED
               ? PPI_NEVER
               : caller->safe_until + STRANGER_TIME;
}

uint64_t ppi_door_watch(const struct ppi_door *door, struct pollfd *fds)
{
    for (size_t i = 0; i < PPI_DOOR_FDS; i++)
        fds[i] = (struct pollfd){.fd = -1, .events = POLLIN};
    if (!door->open)
        return PPI_NEVER;
    uint64_t deadline = PPI_NEVER;
    for (size_t i = 0; i < PPI_DOOR_CALLERS; i++) {
        fds[1 + i].fd = door->callers[i].channel.fd;
        deadline = ppi_min(deadline, deadline_of(&door->callers[i]));
    }

    uint64_t room = free_from(&door->callers[next_seat(door)]);
    uint64_t resume = ppi_max(room, door->rest_until);
    if (ppi_time_until(resume) > 0)
        return ppi_min(resume, deadline);
    fds[0].fd = door->listener;
    return deadline;
}

/* Callers may be what uses up the descriptors. Then the ranks come in fewer at a time. */
static pp_status fail_to_accept(struct ppi_door *door, int error)
{
    door->rest_until = ppi_deadline_in(REST_TIME);
    bool had_callers = false;
    for (size_t i = 0; i < PPI_DOOR_CALLERS; i++) {
        had_callers |= door->callers[i].channel.fd >= 0;
        if (ppi_time_until(free_from(&door->callers[i])) == 0)
            ppi_channel_close(&door->callers[i].channel);
    }
    return had_callers ? PP_OK
                       : ppi_fail(PP_ERR_BOOTSTRAP, "cannot accept a rank's connection: %s",
                                  ppi_errno_text(error).text);
}

static pp_status admit(struct ppi_door *door)
{
    union ppi_endpoint from = {0};
    int fd =
        accept4(door->listener, &from.any, &(socklen_t){sizeof from}, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
        bool lacking = errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS;
        return lacking && !ppi_descriptors_raise(errno) ? fail_to_accept(door, errno) : PP_OK;
    }
    struct ppi_door_caller *caller = &door->callers[next_seat(door)];
    ppi_channel_close(&caller->channel);
    *caller = (struct ppi_door_caller){.channel = ppi_channel_open(fd),
                                       .safe_until = ppi_clock_now(),
                                       .ip = ppi_endpoint_ip(&from)};
    hear(door, caller);
    return PP_OK;
}

pp_status ppi_door_serve(struct ppi_door *door, const struct pollfd *fds)
{
    for (size_t i = 0; i < PPI_DOOR_CALLERS; i++) {
        struct ppi_door_caller *caller = &door->callers[i];
        if (fds[1 + i].revents)
            hear(door, caller);
        if (door->open && ppi_clock_now() >= deadline_of(caller))
            ppi_channel_close(&caller->channel);
    }
    bool room = ppi_time_until(free_from(&door->callers[next_seat(door)])) == 0;
    return fds[0].revents && room ? admit(door) : PP_OK;
}

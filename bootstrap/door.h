/* A listener that lets in only those who prove the key, and that no stranger can hold up. */
#ifndef PPI_DOOR_H
#define PPI_DOOR_H

#include <poll.h>

#include "bootstrap/channel.h"

/* Other callers wait in the kernel's queue, so the root never holds a socket for every rank. */
enum { PPI_DOOR_CALLERS = 16, PPI_DOOR_FDS = 1 + PPI_DOOR_CALLERS };

/* A connection that has yet to make its request. */
struct ppi_door_caller {
    struct ppi_channel channel;
    enum { PPI_CALLER_NEW, PPI_CALLER_CHALLENGED, PPI_CALLER_TRUSTED } stage;
    uint64_t safe_until; /* Then it may have to make room for another. */
    struct ppi_ip ip;
    struct ppi_nonce nonces[2]; /* The caller's, then ours. */
};

/* Gets the one request of a caller who has proved the key. It may take the caller's channel. */
typedef void (*ppi_door_handler)(void *user, struct ppi_door_caller *caller,
                                 const struct ppi_message *request);

/* All zeros is a door that is closed. */
struct ppi_door {
    bool open;
    int listener;
    struct ppi_pass pass;
    ppi_door_handler handler;
    void *user;
    uint64_t rest_until; /* After accept failed. */
    struct ppi_door_caller callers[PPI_DOOR_CALLERS];
    char last_refusal[320]; /* Empty, or a clause that may explain why a rank is missing. */
};

/* Takes over `listener`. */
void ppi_door_open(struct ppi_door *door, int listener, const struct ppi_pass *pass,
                   ppi_door_handler handler, void *user);
void ppi_door_close(struct ppi_door *door);

/* Fills PPI_DOOR_FDS entries to poll, and returns the time by which to serve in any case. */
uint64_t ppi_door_watch(const struct ppi_door *door, struct pollfd *fds);
/* Never waits. Fails only for this process's own lack of descriptors or memory. */
pp_status ppi_door_serve(struct ppi_door *door, const struct pollfd *fds);

/* Tells the caller why, in words that follow "turned this process away: ". */
void ppi_door_refuse(struct ppi_door *door, struct ppi_door_caller *caller, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif

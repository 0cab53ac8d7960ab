/* Decides how many ssh logins run at once, and which failed logins are tried again.
 *
 * An sshd drops new connections while too many others have yet to authenticate (MaxStartups, which
 * by default begins at 10). Hosts behind one jump host share that limit, and pprun cannot see ssh's
 * configuration. So it starts with every login at once, and learns the limit from the drops. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct login_throttle {
    size_t limit, max_limit; /* On the logins in progress. */
    size_t in_progress;
    size_t successes, next_increase; /* The limit rises when the first reaches the second. */
};

/* The attempts to log in to one host. A zeroed struct has made none. */
struct login {
    unsigned drops;   /* How often in a row the host was dropped while no other login succeeded. */
    size_t successes; /* The throttle's count at the last drop. */
    bool is_alone;    /* The limit was 1 when the current attempt began. */
};

/* `hosts` is how many hosts there are to log in to. */
void login_throttle_init(struct login_throttle *throttle, size_t hosts);
/* Returns false if the login must wait for another to end. */
bool login_begin(struct login_throttle *throttle, struct login *login);
void login_succeeded(struct login_throttle *throttle);
/* Takes the remote shell's wait status and what it printed. Returns the nanoseconds to wait before
 * the next attempt, or 0 if the failure is final. */
uint64_t login_failed(struct login_throttle *throttle, struct login *login, int status,
                      const char *errors);

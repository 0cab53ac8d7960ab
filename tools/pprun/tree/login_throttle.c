/* A congestion window for logins. A drop cuts the window to the logins that the server has kept,
 * and each full window of successes adds one. A dropped login waits with exponential backoff. */
#include "tools/pprun/tree/login_throttle.h"

#include <assert.h>
#include <string.h>
#include <sys/wait.h>

#include "base/bytes.h"
#include "tools/pprun/tree/protocol.h"
#include "tools/pprun/util/system.h"

/* A server that drops every login is given up on after about 5 s. */
enum { MAX_RETRIES = 7 };
#define FIRST_BACKOFF (50 * PPI_MILLISECOND)

/* ssh's exit status for its own errors. */
enum { SSH_ERROR = 255 };

/* What OpenSSH prints when a server closes the connection before the key exchange. */
static const char *const drop_messages[] = {
    "_exchange_identification", "Connection closed by", "Connection reset by", "MaxStartups", NULL,
};

/* Failures that another attempt would only repeat. Behind a jump host, a drop message follows each
 * of them. Repeating a refused authentication could also get the user locked out. */
static const char *const final_messages[] = {
    "denied",
    "authentication failures",
    "Host key verification failed",
    "Could not resolve",
    "Connection refused",
    "No route to host",
    "Network is unreachable",
    "open failed",
    NULL,
};

void login_throttle_init(struct login_throttle *throttle, size_t hosts)
{
    const size_t limit = ppi_min(hosts, FAN_OUT);
    *throttle = (struct login_throttle){.limit = limit, .max_limit = limit};
}

bool login_begin(struct login_throttle *throttle, struct login *login)
{
    if (throttle->in_progress >= throttle->limit)
        return false;
    throttle->in_progress++;
    login->is_alone = throttle->limit == 1;
    return true;
}

static void set_limit(struct login_throttle *throttle, size_t limit)
{
    throttle->limit = ppi_max(ppi_min(limit, throttle->max_limit), 1);
    throttle->next_increase = throttle->successes + throttle->limit;
}

void login_succeeded(struct login_throttle *throttle)
{
    assert(throttle->in_progress > 0);
    throttle->in_progress--;
    if (++throttle->successes >= throttle->next_increase)
        set_limit(throttle, throttle->limit + 1);
}

static bool contains_any(const char *text, const char *const *messages)
{
    for (; *messages; messages++)
        if (strstr(text, *messages))
            return true;
    return false;
}

static bool was_dropped(const struct login *login, int status, const char *errors)
{
    if (!WIFEXITED(status) || WEXITSTATUS(status) != SSH_ERROR)
        return false;
    /* `ssh -q` gives no reason. If the login ran alone, our other logins were not the reason. */
    if (!*errors)
        return !login->is_alone;
    return contains_any(errors, drop_messages) && !contains_any(errors, final_messages);
}

uint64_t login_failed(struct login_throttle *throttle, struct login *login, int status,
                      const char *errors)
{
    assert(throttle->in_progress > 0);
    throttle->in_progress--;
    if (!was_dropped(login, status, errors))
        return 0;
    set_limit(throttle, ppi_min(throttle->in_progress, throttle->limit));
    if (login->successes != throttle->successes)
        *login = (struct login){.successes = throttle->successes};
    if (login->drops == MAX_RETRIES)
        return 0;
    /* The clock's low digits are the jitter that keeps several daemons from retrying in step. */
    const uint64_t backoff = FIRST_BACKOFF << login->drops++;
    return backoff - ppi_clock_now() % 1000 * (backoff / 2000);
}

/* Schedules the connection attempts of a race, and decides when to give the host up. */
#include "system/net/race.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>

#include "base/bytes.h"
#include "base/units.h"
#include "system/descriptors.h"

const struct ppi_race_policy ppi_race_all_at_once = {0};

enum ppi_connect_error ppi_connect_error_kind(int error)
{
    if (error == ETIMEDOUT || error == ECONNRESET || error == EPIPE)
        return PPI_INTERRUPTED;
    if (error == EHOSTUNREACH || error == ENETUNREACH || error == EADDRNOTAVAIL ||
        error == EAFNOSUPPORT)
        return PPI_NO_ROUTE;
    if (error == ECONNREFUSED || error == EPROTO)
        return PPI_NOT_LISTENING;
    return error == EKEYREJECTED || error == EDESTADDRREQ ? PPI_REJECTED : PPI_OTHER_ERROR;
}

void ppi_race_init(struct ppi_race *race, const struct ppi_race_ops *ops,
                   const struct ppi_race_policy *policy, uint64_t now)
{
    *race = (struct ppi_race){
        .ops = ops, .policy = policy, .began = now, .last_contact = now, .refused_at = PPI_NEVER};
    ppi_list_init(&race->candidates);
}

void ppi_race_add(struct ppi_race *race, struct ppi_candidate *candidate, union ppi_endpoint to)
{
    *candidate = (struct ppi_candidate){.to = to, .state = PPI_CANDIDATE_WAITING};
    ppi_list_append(&race->candidates, &candidate->node);
}

void ppi_race_connected(struct ppi_race *race, struct ppi_candidate *candidate, uint64_t now)
{
    assert(candidate->state == PPI_CANDIDATE_CONNECTING);
    candidate->state = PPI_CANDIDATE_CONNECTED;
    race->last_contact = now;
    race->next_start = now + race->policy->connected_stagger;
}

void ppi_race_fail(struct ppi_race *race, struct ppi_candidate *candidate, int error, uint64_t now)
{
    assert(error > 0);
    const struct ppi_race_policy *policy = race->policy;
    const enum ppi_connect_error kind = ppi_connect_error_kind(error);
    if (candidate->state == PPI_CANDIDATE_CONNECTED || ppi_is_shortage(error))
        race->last_contact = now;
    race->ops->stop(candidate);
    candidate->state = kind <= policy->retries ? PPI_CANDIDATE_WAITING : PPI_CANDIDATE_ENDED;
    candidate->error = error;
    candidate->due =
        now + ppi_min(PPI_MILLISECOND + (now - race->began) / 8, policy->longest_backoff);
    race->next_start = 0;
    if (candidate->is_decisive && kind >= PPI_NOT_LISTENING)
        race->refused_at = ppi_min(race->refused_at, now);
}

void ppi_race_end(struct ppi_race *race, const struct ppi_candidate *winner)
{
    PPI_EACH (struct ppi_candidate, candidate, &race->candidates)
        if (candidate != winner) {
            race->ops->stop(candidate);
            candidate->state = PPI_CANDIDATE_ENDED;
        }
}

/* The attempt that has waited longest, so that every address gets its turn. NULL if none waits. */
static struct ppi_candidate *next_to_start(const struct ppi_race *race)
{
    struct ppi_candidate *next = NULL;
    PPI_EACH (struct ppi_candidate, candidate, &race->candidates)
        if (candidate->state == PPI_CANDIDATE_WAITING && (!next || candidate->due < next->due))
            next = candidate;
    return next;
}

static void start(struct ppi_race *race, struct ppi_candidate *candidate, uint64_t now)
{
    const struct ppi_race_policy *policy = race->policy;
    assert(policy->retries == PPI_NO_CONNECT_ERROR || policy->longest_backoff > 0);
    candidate->state = PPI_CANDIDATE_CONNECTING;
    candidate->due = policy->connect_timeout ? now + policy->connect_timeout : PPI_NEVER;
    race->next_start = now + policy->stagger;
    const int error = race->ops->start(race, candidate);
    if (error)
        ppi_race_fail(race, candidate, error, now);
}

void ppi_race_advance(struct ppi_race *race, uint64_t now)
{
    PPI_EACH (struct ppi_candidate, candidate, &race->candidates) {
        if (candidate->state == PPI_CANDIDATE_CONNECTING && now >= candidate->due)
            ppi_race_fail(race, candidate, ETIMEDOUT, now);
        if (candidate->state == PPI_CANDIDATE_CONNECTED) {
            race->last_contact = now;
            /* The listener's process may only be stopped, so the grace begins again. */
            race->refused_at = race->refused_at == PPI_NEVER ? PPI_NEVER : now;
        }
    }
    for (struct ppi_candidate *next;
         (next = next_to_start(race)) && now >= ppi_max(next->due, race->next_start);)
        start(race, next, now);
}

static uint64_t end_of_grace(const struct ppi_race *race)
{
    return race->refused_at == PPI_NEVER ? PPI_NEVER
                                         : race->refused_at + race->policy->refusal_grace;
}

uint64_t ppi_race_due(const struct ppi_race *race)
{
    uint64_t due = end_of_grace(race);
    PPI_EACH (const struct ppi_candidate, candidate, &race->candidates)
        if (candidate->state == PPI_CANDIDATE_WAITING)
            due = ppi_min(due, ppi_max(candidate->due, race->next_start));
        else if (candidate->state == PPI_CANDIDATE_CONNECTING)
            due = ppi_min(due, candidate->due);
    return due;
}

enum ppi_race_state ppi_race_state(const struct ppi_race *race, uint64_t now)
{
    /* A race with no attempt yet is waiting for a name to resolve. */
    bool may_connect = ppi_list_is_empty(&race->candidates);
    PPI_EACH (const struct ppi_candidate, candidate, &race->candidates) {
        if (candidate->state == PPI_CANDIDATE_CONNECTED)
            return PPI_RACE_CONNECTED;
        may_connect |= candidate->state != PPI_CANDIDATE_ENDED;
    }
    return may_connect && now < end_of_grace(race) ? PPI_RACE_UNREACHED : PPI_RACE_LOST;
}

bool ppi_race_has_error(const struct ppi_race *race, int error)
{
    PPI_EACH (const struct ppi_candidate, candidate, &race->candidates)
        if (candidate->error == error)
            return true;
    return false;
}

void ppi_race_list_addresses(const struct ppi_race *race, char *text, size_t size)
{
    size_t used = 0;
    PPI_EACH (const struct ppi_candidate, candidate, &race->candidates)
        if (candidate->state != PPI_CANDIDATE_ENDED && used < size)
            used += (size_t)snprintf(text + used, size - used, "%s%s", used ? " or " : "",
                                     ppi_endpoint_text(&candidate->to).text);
}

void ppi_race_describe(const struct ppi_race *race, struct ppi_error *error)
{
    error->text[0] = '\0';
    PPI_EACH (const struct ppi_candidate, candidate, &race->candidates) {
        const struct ppi_errno_text text =
            ppi_errno_text(candidate->error ? candidate->error : ETIMEDOUT);
        ppi_error_set(error, "%s%s%s: %s", error->text, *error->text ? "; " : "",
                      ppi_endpoint_text(&candidate->to).text,
                      candidate->state == PPI_CANDIDATE_CONNECTED ? "connected, but no answer"
                      : candidate->error == EPROTO                ? "something else answered"
                      : candidate->error == EAGAIN                ? "it declined the connection"
                                                                  : text.text);
    }
}

/* Implements lifelines on TCP. */
#include "bootstrap/tree/lifeline.h"

#include <sys/socket.h>

#include "bootstrap/tree/reconnect.h"
#include "bootstrap/tree/tree.h"

void ppi_lifeline_close(struct ppi_lifeline *lifeline)
{
    ppi_channel_close(&lifeline->channel);
    ppi_connector_free(lifeline->connector);
    lifeline->connector = NULL;
    lifeline->state = PPI_LIFELINE_CLOSED;
}

void ppi_lifeline_attach(struct ppi_lifeline *lifeline, int rank, struct ppi_channel *channel)
{
    ppi_lifeline_close(lifeline);
    lifeline->channel = ppi_channel_take(channel);
    lifeline->rank = rank;
    lifeline->state = PPI_LIFELINE_UP;
}

void ppi_lifeline_replace(struct ppi_lifeline *lifeline, struct ppi_lifeline *accepted)
{
    ppi_lifeline_attach(lifeline, accepted->rank, &accepted->channel);
}

void ppi_lifeline_open(struct ppi_lifeline *lifeline, int rank, uint64_t keepalive, uint64_t now)
{
    assert(lifeline->state == PPI_LIFELINE_CLOSED);
    const struct ppi_tree *tree = lifeline->tree;
    const struct ppi_boot_contact contact = ppi_contact_table_get(&tree->contacts, rank);
    const struct ppi_boot_attach self = {(uint32_t)tree->rank, tree->position};
    const struct ppi_credentials credentials = ppi_tree_credentials(tree, contact.rank);
    lifeline->connector = ppi_reconnect(&contact, &credentials, self, keepalive, now);
    lifeline->rank = rank;
    if (lifeline->connector)
        lifeline->state = PPI_LIFELINE_CONNECTING;
}

void ppi_lifeline_advance(struct ppi_lifeline *lifeline, uint64_t now)
{
    assert(ppi_lifeline_is_opening(lifeline));
    struct ppi_channel channel;
    const enum ppi_race_state race = ppi_connector_advance(lifeline->connector, now, &channel);
    if (race == PPI_RACE_WON) {
        ppi_lifeline_attach(lifeline, lifeline->rank, &channel);
        return;
    }
    lifeline->state = race == PPI_RACE_LOST            ? PPI_LIFELINE_REFUSED
                      : race == PPI_RACE_UNREACHED     ? PPI_LIFELINE_CONNECTING
                      : lifeline->connector->requester ? PPI_LIFELINE_REQUESTED
                                                       : PPI_LIFELINE_CONNECTED;
    struct pollfd unused[PPI_LIFELINE_FDS];
    lifeline->last_contact = lifeline->connector->race.last_contact;
    lifeline->due = ppi_connector_watch(lifeline->connector, unused, &(size_t){0});
}

void ppi_lifeline_watch(const struct ppi_lifeline *lifeline, struct pollfd *fds, size_t *count)
{
    if (ppi_lifeline_is_opening(lifeline))
        ppi_connector_watch(lifeline->connector, fds, count);
    else if (ppi_lifeline_is_up(lifeline))
        fds[(*count)++] = (struct pollfd){.fd = lifeline->channel.fd, .events = POLLIN};
}

void ppi_lifeline_send(struct ppi_lifeline *lifeline, enum ppi_message_type type, const void *body,
                       size_t size)
{
    /* The state is left alone, so that the neighbour's last messages are still read. */
    if (ppi_lifeline_is_up(lifeline) && !ppi_channel_send_now(&lifeline->channel, type, body, size))
        shutdown(lifeline->channel.fd, SHUT_RDWR);
}

void ppi_lifeline_keep_alive(struct ppi_lifeline *lifeline, uint64_t interval, uint64_t timeout)
{
    ppi_channel_keep_alive(&lifeline->channel, interval, timeout);
}

bool ppi_lifeline_has_unsent_bytes(const struct ppi_lifeline *lifeline)
{
    return ppi_channel_has_unsent_bytes(&lifeline->channel);
}

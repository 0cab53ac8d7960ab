/* Records losses, and sends and receives loss notices. Notices from a lost rank are ignored,
 * because a rank that returns from an outage believes that every other host is lost. */
#include "bootstrap/membership/loss_notices.h"

#include <string.h>

#include "bootstrap/membership/partition.h"

enum { NOTICES_PER_MESSAGE = PPI_SMALL_MESSAGE / sizeof(struct ppi_loss_notice) };

static void declare_one(struct ppi_detector *detector, int rank, enum ppi_loss_cause cause)
{
    if (rank == detector->config.rank)
        return;
    detector->dispute_count -= detector->is_disputed[rank];
    detector->is_disputed[rank] = false;
    if (cause == PPI_LOSS_EXITED || cause == PPI_LOSS_START_FAILED || cause == PPI_LOSS_CLOSED ||
        cause == PPI_LOSS_LEFT)
        ppi_lost_ranks_note_ended(detector->config.lost_ranks, rank);
    ppi_lost_ranks_declare(detector->config.lost_ranks, rank, (uint8_t)cause);
}

static bool concerns_a_host(enum ppi_loss_cause cause)
{
    return cause == PPI_LOSS_HOST_DOWN || cause == PPI_LOSS_PARTITIONED;
}

void ppi_declare_lost(struct ppi_detector *detector, int rank, enum ppi_loss_cause cause)
{
    if (ppi_is_declared_lost(detector, rank))
        return;
    const int size = detector->config.size;
    detector->has_seen_partition |= cause == PPI_LOSS_PARTITIONED;
    if (cause == PPI_LOSS_WE_ARE_ISOLATED ||
        (concerns_a_host(cause) && !ppi_is_remote_rank(detector, rank))) {
        for (int other = 0; other < size; other++)
            if (ppi_is_remote_rank(detector, other))
                declare_one(detector, other, PPI_LOSS_WE_ARE_ISOLATED);
    } else if (concerns_a_host(cause)) {
        for (int other = 0; other < size; other++)
            if (ppi_host_of(detector, other) == ppi_host_of(detector, rank))
                declare_one(detector, other, cause);
    } else if (rank == detector->config.rank) {
        if (detector->own_cause == PPI_NOT_LOST)
            detector->own_cause = cause;
        for (int other = 0; other < size; other++)
            declare_one(detector, other, PPI_LOSS_WE_ARE_EXCLUDED);
    } else {
        declare_one(detector, rank, cause);
    }
}

struct ppi_loss_notice ppi_loss_notice_at(const struct ppi_detector *detector, uint32_t index)
{
    const int rank = ppi_lost_ranks_at(detector->config.lost_ranks, PPI_DECLARED_RANKS, index);
    return (struct ppi_loss_notice){(uint32_t)rank, ppi_loss_cause_of(detector, rank)};
}

/* Returns false if memory is short. */
static bool receive_one(struct ppi_detector *detector, struct ppi_neighbour *sender,
                        struct ppi_loss_notice notice)
{
    /* The sender says that this host was across a partition. Seen from here, the sender was. */
    if (notice.cause == PPI_LOSS_PARTITIONED && !ppi_is_remote_rank(detector, (int)notice.rank))
        notice.rank = (uint32_t)sender->rank;
    /* A notice about the sender's own host needs no checking. */
    if (concerns_a_host(notice.cause) && !ppi_share_host(detector, sender->rank, (int)notice.rank))
        return ppi_claim_add(detector, sender, notice);
    ppi_declare_lost(detector, (int)notice.rank, notice.cause);
    return true;
}

bool ppi_loss_notices_receive(struct ppi_detector *detector, struct ppi_neighbour *sender,
                              const struct ppi_message *message)
{
    struct ppi_loss_notice notice;
    if (message->size % sizeof notice != 0)
        return false;
    for (size_t at = 0; at < message->size && !ppi_is_declared_lost(detector, sender->rank);
         at += sizeof notice) {
        memcpy(&notice, message->body + at, sizeof notice);
        if (notice.rank >= (uint32_t)detector->config.size || notice.cause == PPI_NOT_LOST ||
            notice.cause > PPI_LOSS_WE_ARE_ISOLATED || !receive_one(detector, sender, notice))
            return false;
    }
    ppi_lifeline_send(sender->lifeline, PPI_BOOT_LOSSES_ACK, NULL, 0);
    return true;
}

void ppi_loss_notices_send(struct ppi_detector *detector, struct ppi_neighbour *neighbour)
{
    struct ppi_lifeline_session *session = &neighbour->session;
    const uint32_t losses = ppi_declared_count(detector);
    /* A neighbour with unchecked claims may be across a partition. Its end of the lifeline grows
     * older meanwhile, so it would believe these notices without checking them. */
    if (neighbour->claim_count > 0)
        return;
    while (ppi_lifeline_is_up(neighbour->lifeline) && session->losses_sent < losses) {
        struct ppi_loss_notice notices[NOTICES_PER_MESSAGE];
        size_t count = 0;
        while (count < NOTICES_PER_MESSAGE && session->losses_sent < losses)
            notices[count++] = ppi_loss_notice_at(detector, session->losses_sent++);
        if (session->acks_awaited++ == 0)
            neighbour->answer_due = detector->now + PPI_ACK_TIMEOUT;
        ppi_lifeline_send(neighbour->lifeline, PPI_BOOT_LOSSES, notices, count * sizeof *notices);
    }
}

void ppi_loss_notices_tell_lost_rank(const struct ppi_detector *detector,
                                     struct ppi_lifeline *lifeline)
{
    const uint32_t own_rank = (uint32_t)detector->config.rank;
    struct ppi_loss_notice notice = {(uint32_t)lifeline->rank,
                                     ppi_loss_cause_of(detector, lifeline->rank)};
    /* If the job has gone on without this rank, this rank reports its own loss instead. */
    if (notice.cause == PPI_LOSS_WE_ARE_ISOLATED)
        notice = (struct ppi_loss_notice){own_rank, PPI_LOSS_HOST_DOWN};
    else if (notice.cause == PPI_LOSS_WE_ARE_EXCLUDED)
        notice = (struct ppi_loss_notice){own_rank, detector->own_cause};
    ppi_lifeline_send(lifeline, PPI_BOOT_LOSSES, &notice, sizeof notice);
}

#define OUTAGE_ADVICE "; to ride out longer outages, raise PP_PEER_TIMEOUT"

void ppi_loss_explain(const struct ppi_detector *detector, int rank, struct ppi_error *reason)
{
    const struct ppi_detector_config *config = &detector->config;
    const struct ppi_boot_contact contact = ppi_contact_table_get(config->contacts, rank);
    const int host_size = sizeof contact.host;
    const enum ppi_loss_cause cause = ppi_loss_cause_of(detector, rank);
    if (cause == PPI_LOSS_HOST_DOWN)
        ppi_error_set(reason, "its host, %.*s, was out of reach for %s" OUTAGE_ADVICE, host_size,
                      contact.host, ppi_time_text(config->peer_timeout).text);
    else if (cause == PPI_LOSS_WE_ARE_ISOLATED)
        ppi_error_set(
            reason,
            "this host was cut off from the job's others, such as %.*s, for %s" OUTAGE_ADVICE,
            host_size, contact.host, ppi_time_text(config->peer_timeout).text);
    else if (cause == PPI_LOSS_PARTITIONED)
        ppi_error_set(reason,
                      "this host and its host, %.*s, were cut off from each other for about %s, "
                      "and have gone on apart" OUTAGE_ADVICE,
                      host_size, contact.host, ppi_time_text(config->peer_timeout).text);
    else if (cause == PPI_LOSS_EXPELLED)
        ppi_error_set(reason, "it and another rank could not keep a link, so the job has gone on "
                              "without it; with PP_LOG=info, one of the two says why");
    else if (cause == PPI_LOSS_LEFT)
        ppi_error_set(reason, "it left the job");
    else if (cause == PPI_LOSS_DISCONNECTED)
        ppi_error_set(reason, "another rank has disconnected it");
    else if (cause == PPI_LOSS_WE_ARE_EXCLUDED)
        ppi_error_set(
            reason, "the job has gone on without this rank, %s",
            detector->own_cause == PPI_LOSS_EXPELLED ? "which could not keep a link to another"
            : detector->own_cause == PPI_LOSS_DISCONNECTED ? "which another rank has disconnected"
                                                           : "whose port refused a connection");
    else if (cause == PPI_LOSS_CLOSED)
        ppi_error_set(reason, "it has closed its port");
    else if (cause == PPI_LOSS_START_FAILED)
        ppi_error_set(reason, "its pp_start failed%s%.400s", *config->start_failure ? ": " : "",
                      config->start_failure);
    else
        ppi_error_set(reason, "its process on %.*s has ended", host_size, contact.host);
}

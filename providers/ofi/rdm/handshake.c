/* Makes a link: the ends exchange badges on a side socket, and then a first message on the fabric.
 *
 * A caller dials all of the peer's likely addresses at once, with one hello. The peer accepts the
 * first to arrive and turns the others down, so a dead address delays nothing. */
#include <errno.h>
#include <stdio.h>
#include <sys/epoll.h>

#include "base/error.h"
#include "providers/ofi/rdm/rdm.h"
#include "system/alarm.h"

static struct ppi_rdm_rail *rail_of(const struct ppi_rdm_link *link)
{
    return ppi_rdm_rail_of(link->link.rail);
}

/* A new socket has room for it. Returns 0 or an errno. */
static int send_badge(const struct ppi_rdm_side *side)
{
    const struct ppi_rdm_link *link = side->link;
    struct ppi_rdm_badge badge = rail_of(link)->badge;
    badge.request.hello = link->hello;
    if (!ppi_proof_make(&rail_of(link)->token, &link->hello,
                        link->is_caller ? PPI_CALLER : PPI_ANSWERER, &badge.request.proof))
        return ENOMEM;
    ssize_t size = send(side->fd, &badge, sizeof badge, MSG_NOSIGNAL);
    return size == sizeof badge ? 0 : size < 0 ? errno : ENOBUFS;
}

void ppi_rdm_refuse(struct ppi_rdm_side *side, enum ppi_rdm_verdict verdict)
{
    const struct ppi_rdm_badge badge = {.verdict = verdict};
    send(side->fd, &badge, sizeof badge, MSG_NOSIGNAL);
}

/* Nothing is ever taken out of the address vector: that cancels nothing, and some providers go on
 * using the entry. */
static void begin_greeting(struct ppi_rdm_link *link)
{
    struct ppi_rdm_rail *rail = rail_of(link);
    struct ppi_rdm_contact *contact = ppi_rdm_contact_of(link);
    struct ppi_rdm_badge *badge = &link->side->input.badge;
    badge->name[sizeof badge->name - 1] = '\0';
    if (contact->opening != rail->openings ||
        memcmp(contact->name, badge->name, sizeof badge->name) != 0) {
        contact->opening = 0;
        int result = fi_av_insert(rail->addresses, badge->name, 1, &contact->address, 0, NULL);
        if (result != 1) {
            struct ppi_error reason;
            ppi_ofi_check_with(&reason, &rail->domain, result < 0 ? result : FI_EADDRNOTAVAIL,
                               "take its address");
            ppi_rdm_end(link, PPI_LINK_GONE, reason.text);
            return;
        }
        contact->opening = rail->openings;
        memcpy(contact->name, badge->name, sizeof badge->name);
    }
    link->peer = contact->address;
    link->needs_ringing = badge->needs_ringing;
    link->state = PPI_RDM_GREETING;
    ppi_rdm_enlist(&rail->watched, &link->watched_node);
    /* The caller goes first, as a provider may make a connection of its own for it. */
    if (link->is_caller)
        ppi_rdm_queue_probe(link);
}

static void open_side(struct ppi_rdm_side *side)
{
    side->state = PPI_RDM_OPEN;
    side->link->side = side;
    snprintf(side->link->destination, sizeof side->link->destination, "%s", side->address.text);
}

/* ---- The caller ---- */

static void end_if_no_call_is_left(struct ppi_rdm_link *link, int error)
{
    struct ppi_error reason;
    if (ppi_list_is_empty(&link->sides))
        ppi_rdm_end(link,
                    ppi_ofi_conclude(&link->findings, link->destination, ppi_errno_text(error).text,
                                     &reason),
                    reason.text);
}

pp_status ppi_rdm_connect(struct ppi_rail *base, const void *address, const struct ppi_hello *hello,
                          struct ppi_link **made)
{
    struct ppi_rdm_rail *rail = ppi_rdm_rail_of(base);
    pp_status status = ppi_rdm_open_endpoint(rail, ppi_thread_error());
    if (status != PP_OK)
        return status;
    struct ppi_rdm_link *link = ppi_rdm_link_new(rail, hello, true);
    if (!link)
        return ppi_out_of_memory("a link");

    union ppi_endpoint candidates[PPI_TCP_MOST_IPS];
    const struct ppi_rdm_address *theirs = address;
    size_t count = ppi_tcp_candidates(&rail->interfaces, &theirs->listener, candidates);
    int error = 0;
    for (size_t i = 0, used = 0; i < count; i++, used = strlen(link->destination)) {
        snprintf(link->destination + used, sizeof link->destination - used, "%s%s",
                 used ? " or " : "", ppi_endpoint_text(&candidates[i]).text);
        if ((error = ppi_rdm_dial(link, &candidates[i])) != 0)
            ppi_ofi_note_failure(&link->findings, error);
    }
    end_if_no_call_is_left(link, error);
    *made = &link->link;
    return PP_OK;
}

bool ppi_rdm_host_has_answered(const struct ppi_link *link)
{
    PPI_EACH (struct ppi_rdm_side, side, &ppi_rdm_link_of(link)->sides)
        if (side->state != PPI_RDM_DIALING)
            return true;
    return false;
}

void ppi_rdm_take_dialed(struct ppi_rdm_side *side)
{
    struct ppi_rdm_rail *rail = rail_of(side->link);
    side->state = PPI_RDM_AWAITING_BADGE;
    /* If the connect failed, sending tells why. */
    int error = send_badge(side);
    if (error == 0 && !ppi_rdm_watch(rail, EPOLL_CTL_MOD, side->fd, EPOLLIN, side))
        error = errno;
    if (error != 0)
        ppi_rdm_take_hang_up(rail, side, error);
}

static void take_answer(struct ppi_rdm_rail *rail, struct ppi_rdm_side *side)
{
    struct ppi_rdm_link *link = side->link;
    const struct ppi_rdm_badge *badge = &side->input.badge;
    if (badge->verdict == PPI_RDM_NO_FILES) {
        ppi_rdm_end(link, PPI_LINK_GONE, PPI_PEER_HAS_NO_FILES);
    } else if (badge->verdict == PPI_RDM_NOT_NOW) {
        link->findings.was_declined = true;
        ppi_rdm_take_hang_up(rail, side, EAGAIN);
    } else if (!ppi_proof_holds(&rail->token, &link->hello, PPI_ANSWERER, &badge->request.proof)) {
        ppi_rdm_take_hang_up(rail, side, ECONNREFUSED);
    } else {
        PPI_EACH (struct ppi_rdm_side, other, &link->sides)
            if (other != side)
                ppi_rdm_hang_up(rail, other);
        open_side(side);
        begin_greeting(link);
    }
}

/* ---- The answerer ---- */

static enum ppi_rdm_verdict judge(struct ppi_rdm_rail *rail, const struct ppi_request *request)
{
    const struct ppi_hello *hello = &request->hello;
    if (hello->target != rail->rank || hello->lane != rail->lane || hello->source >= rail->size ||
        !ppi_proof_holds(&rail->token, hello, PPI_CALLER, &request->proof))
        return PPI_RDM_WRONG_PLACE;
    if (rail->spare_fd < 0)
        rail->spare_fd = ppi_eventfd();
    return rail->spare_fd < 0 ? PPI_RDM_NO_FILES : PPI_RDM_WELCOME;
}

static void take_request(struct ppi_rdm_rail *rail, struct ppi_rdm_side *side)
{
    const struct ppi_request *request = &side->input.badge.request;
    enum ppi_rdm_verdict verdict = judge(rail, request);
    struct ppi_rdm_link *link =
        verdict == PPI_RDM_WELCOME ? ppi_rdm_link_new(rail, &request->hello, false) : NULL;
    if (!link) {
        ppi_rdm_refuse(side, verdict == PPI_RDM_WELCOME ? PPI_RDM_NOT_NOW : verdict);
        ppi_rdm_hang_up(rail, side);
        return;
    }
    rail->stranger_count--;
    side->link = link;
    ppi_list_move(&link->sides, &side->node);
    open_side(side);
    ppi_rdm_report(link, PPI_LINK_REQUESTED);
}

void ppi_rdm_accept(struct ppi_link *accepted)
{
    struct ppi_rdm_link *link = ppi_rdm_link_of(accepted);
    struct ppi_rdm_rail *rail = rail_of(link);
    struct ppi_error reason;
    if (ppi_rdm_open_endpoint(rail, &reason) != PP_OK) {
        ppi_rdm_end(link, PPI_LINK_GONE, reason.text);
        return;
    }
    begin_greeting(link);
    int error = link->side ? send_badge(link->side) : 0;
    if (error != 0)
        ppi_rdm_take_hang_up(rail, link->side, error);
}

/* ---- Either ---- */

void ppi_rdm_take_badge(struct ppi_rdm_rail *rail, struct ppi_rdm_side *side)
{
    if (side->link)
        take_answer(rail, side);
    else
        take_request(rail, side);
}

void ppi_rdm_take_hang_up(struct ppi_rdm_rail *rail, struct ppi_rdm_side *side, int error)
{
    struct ppi_rdm_link *link = side->link;
    ppi_rdm_hang_up(rail, side);
    if (link && link->state == PPI_RDM_CALLING) {
        ppi_ofi_note_failure(&link->findings, error);
        end_if_no_call_is_left(link, error);
    } else if (link) {
        struct ppi_error reason;
        ppi_error_set(&reason, "%s: %s", link->destination, ppi_errno_text(error).text);
        ppi_rdm_end(link, PPI_LINK_DOWN, reason.text);
    }
}

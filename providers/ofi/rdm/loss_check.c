/* Detects what a libfabric provider does not report: lost messages, and an unreachable peer.
 *
 * ofi_rxm silently replaces a broken connection, and the messages in it are lost. The receiver sees
 * a gap in the sequence numbers once a later message arrives. To find a loss at the tail, a sender
 * that falls silent reports its sequence number in a MARK note on the control socket, which is a
 * TCP connection beside the provider. A receiver that is behind that number sends an ASK note, and
 * the sender then sends a probe message through the provider. If messages were lost, the probe
 * arrives after a gap. A link that is merely slow shows no gap. */
#include "base/error.h"
#include "providers/ofi/rdm/rdm.h"
#include "system/clock.h"

/* How many checks in a row must see no message before an ending link counts as drained, and before
 * a gap counts as a loss. Later completions may overtake an earlier one, but not for long. */
enum { DRAIN_CHECKS = 2, GAP_CHECKS = 20 };

void ppi_rdm_take_note(struct ppi_rdm_link *link, uint32_t type, uint32_t sequence)
{
    struct ppi_rdm_rail *rail = ppi_rdm_rail_of(link->link.rail);
    if (type == PPI_RDM_WAKE_UP) {
        rail->was_active = true;
        return;
    }
    ppi_list_add_once(&rail->to_check, &link->check_node);
    if (type == PPI_RDM_MARK) {
        link->peer_marked = sequence;
        link->answers += link->is_asking;
        link->is_asking = false;
    } else {
        link->is_asked = true;
    }
}

static void send_mark(struct ppi_rdm_link *link)
{
    if (link->is_asked && link->sent > 0 && link->send_count == 0)
        ppi_rdm_queue_probe(link);
    if (ppi_rdm_send_note(link, PPI_RDM_MARK)) {
        link->marked = link->sent;
        link->is_asked = false;
    }
}

/* Whether the connector's first probe has taken longer than `connect_timeout`. Time is counted in
 * the peer's answers on the control socket, because a busy rank is not unreachable. */
static bool is_out_of_reach(const struct ppi_rdm_rail *rail, const struct ppi_rdm_link *link)
{
    return link->state == PPI_RDM_PROBING && link->is_connector &&
           link->answers > GAP_CHECKS + rail->settings->connect_timeout / PPI_RDM_CHECK_PERIOD;
}

/* Returns whether the link needs another check. */
static bool check_live_link(struct ppi_rdm_rail *rail, struct ppi_rdm_link *link)
{
    const bool has_gap = !ppi_list_is_empty(&link->out_of_order);
    struct ppi_error reason;
    if (has_gap && link->quiet_checks >= GAP_CHECKS) {
        ppi_error_set(&reason, "%s lost a message", rail->provider);
        ppi_rdm_end(link, PPI_LINK_DOWN, reason.text);
        return true;
    }
    if (is_out_of_reach(rail, link)) {
        ppi_error_set(
            &reason,
            "it answers at %s, but nothing got through on %s within %s; check the fabric, "
            "and the setting `devices`",
            link->destination, rail->provider, ppi_time_text(rail->settings->connect_timeout).text);
        ppi_rdm_end(link, PPI_LINK_GONE, reason.text);
        return false;
    }
    if (link->is_asked || (link->sent != link->marked && link->sent == link->sent_before))
        send_mark(link);
    link->sent_before = link->sent;
    const bool is_behind =
        link->state == PPI_RDM_PROBING || ppi_is_before(link->expected, link->peer_marked);
    if (is_behind && !has_gap && !link->is_asking && link->quiet_checks > 0)
        link->is_asking = ppi_rdm_send_note(link, PPI_RDM_ASK);
    return has_gap || is_behind || link->is_asked || link->sent != link->marked;
}

static bool check_link(struct ppi_rdm_rail *rail, struct ppi_rdm_link *link)
{
    link->quiet_checks = link->expected == link->expected_before ? link->quiet_checks + 1 : 0;
    link->expected_before = link->expected;
    if (link->state == PPI_RDM_PROBING || link->state == PPI_RDM_UP)
        return check_live_link(rail, link);
    if (link->state == PPI_RDM_ENDING && link->quiet_checks >= DRAIN_CHECKS) {
        link->state = PPI_RDM_ENDED;
        ppi_rdm_report(link, PPI_LINK_DOWN);
    }
    return link->state == PPI_RDM_ENDING;
}

void ppi_rdm_check_for_loss(struct ppi_rdm_rail *rail)
{
    /* Silence means nothing unless the rail was polled. */
    if (ppi_list_is_empty(&rail->to_check) || !rail->was_polled)
        return;
    const uint64_t now = ppi_clock_now();
    if (now < rail->next_check)
        return;
    rail->next_check = now + PPI_RDM_CHECK_PERIOD;
    rail->was_polled = false;
    PPI_EACH_BY (struct ppi_rdm_link, link, &rail->to_check, check_node) {
        if (!check_link(rail, link)) {
            link->quiet_checks = 0;
            ppi_list_remove(&link->check_node);
        }
    }
}

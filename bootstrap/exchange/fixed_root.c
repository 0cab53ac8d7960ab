/* Listens at the root's address, or calls it. */
#include "bootstrap/exchange/fixed_root.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "bootstrap/exchange/exchange.h"
#include "bootstrap/launchers/pprun.h"
#include "bootstrap/secret.h"
#include "system/deadline.h"
#include "system/descriptors.h"
#include "system/net/host_list.h"
#include "system/net/socket.h"

/* The root's port can be shared, for pprun's sake. A second root would then get half of the ranks,
 * so a name that only one socket can have keeps it out. Returns -1 with errno set, or that socket.
 */
static int claim_port(uint16_t port)
{
    char name[32];
    snprintf(name, sizeof name, "parcelport-root-%u", port);
    struct sockaddr_un address;
    socklen_t size = ppi_abstract_address(name, &address);
    int claim = ppi_socket(AF_UNIX, SOCK_STREAM);
    if (claim < 0 || bind(claim, (const struct sockaddr *)&address, size) == 0)
        return claim;
    return ppi_discard(claim);
}

static pp_status host_at_root(struct ppi_tree *tree, const struct ppi_root *meeting,
                              bool loopback_only)
{
    int error = EINVAL;
    struct ppi_host_entry entry;
    for (const char *list = meeting->hosts; ppi_host_list_next(&list, &entry);) {
        int claim = claim_port(entry.port);
        const struct ppi_ip *ip = loopback_only ? &entry.ip : NULL;
        int listener = claim < 0 ? -1 : ppi_listen_shared(ip, entry.port);
        error = errno;
        if (claim >= 0 && listener < 0 && error == EADDRINUSE && ppi_pprun_request_root_port())
            listener = ppi_listen_shared(ip, entry.port);
        pp_status status = listener >= 0 ? ppi_exchange_contacts(tree, meeting, listener) : PP_OK;
        if (claim >= 0)
            close(claim);
        if (listener >= 0)
            return status;
    }
    return ppi_fail(PP_ERR_BOOTSTRAP, "rank %d cannot listen at %.300s: %s%s", tree->rank,
                    meeting->hosts, ppi_errno_text(error).text,
                    error == EADDRINUSE ? "; it is a duplicate of a rank 0 that is there already, "
                                          "or else choose another port with PP_ROOT"
                                        : "");
}

pp_status ppi_exchange_at_fixed_root(struct ppi_tree *tree, const struct ppi_launcher *launcher)
{
    struct ppi_root meeting = {.hosts = launcher->root,
                               .credentials.version = PPI_WIRE_VERSION,
                               .who = launcher->root_name,
                               .root_may_be_late = true,
                               .deadline = ppi_deadline_in(tree->settings->bootstrap_timeout)};
    if (!ppi_host_list_is_valid(launcher->root))
        return ppi_fail(PP_ERR_BOOTSTRAP,
                        "%s put rank 0 at '%.300s', which is no host; set PP_ROOT", launcher->name,
                        launcher->root);
    pp_status status = ppi_secret_load(tree->settings, &meeting.credentials.key);
    /* The label owes nothing to the secret, so that a rank with the wrong one is told just that. */
    meeting.credentials.label =
        ppi_sign_word(&(struct ppi_key){0}, "label", launcher->job, strlen(launcher->job));
    if (status == PP_OK && launcher->is_root)
        status = host_at_root(tree, &meeting,
                              !launcher->spans_hosts && ppi_host_list_is_loopback(launcher->root));
    else if (status == PP_OK)
        status = ppi_exchange_contacts(tree, &meeting, -1);
    explicit_bzero(&meeting.credentials, sizeof meeting.credentials);
    return status;
}

/* Makes the root listen at the agreed address, and the other ranks connect to that address. */
#include "bootstrap/exchange/exchange.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "bootstrap/exchange/secret.h"
#include "bootstrap/launchers/pprun.h"
#include "system/deadline.h"
#include "system/descriptors.h"
#include "system/net/host_list.h"
#include "system/net/socket.h"

/* The root listens with SO_REUSEPORT, because pprun reserves the port by binding it. A second root
 * could then bind the port too, and would get half of the ranks. An abstract socket name, which
 * only one socket can have, keeps a second root out. Returns that socket, or -1 with errno set. */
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

static pp_status listen_as_root(struct ppi_tree *tree, const struct ppi_root *root,
                                bool loopback_only)
{
    int error = EINVAL;
    struct ppi_host_entry entry;
    for (const char *list = root->hosts; ppi_host_list_next(&list, &entry);) {
        int claim = claim_port(entry.port);
        const struct ppi_ip *ip = loopback_only ? &entry.ip : NULL;
        int listener = claim < 0 ? -1 : ppi_listen_shared(ip, entry.port);
        error = errno;
        if (claim >= 0 && listener < 0 && error == EADDRINUSE && ppi_pprun_request_root_port())
            listener = ppi_listen_shared(ip, entry.port);
        pp_status status = listener >= 0 ? ppi_exchange_contacts(tree, root, listener) : PP_OK;
        ppi_discard(claim);
        if (listener >= 0)
            return status;
    }
    return ppi_fail(PP_ERR_BOOTSTRAP, "rank %d cannot listen at %.300s: %s%s", tree->rank,
                    root->hosts, ppi_errno_text(error).text,
                    error == EADDRINUSE ? "; it is a duplicate of a rank 0 that is there already, "
                                          "or else choose another port with PP_ROOT"
                                        : "");
}

pp_status ppi_exchange_at_fixed_root(struct ppi_tree *tree, const struct ppi_launcher *launcher)
{
    struct ppi_root root = {.hosts = launcher->root,
                            .credentials.version = PPI_WIRE_VERSION,
                            .name = launcher->root_name,
                            .may_be_late = true,
                            .deadline = ppi_deadline_in(tree->timeout)};
    if (!ppi_host_list_is_valid(launcher->root))
        return ppi_fail(PP_ERR_BOOTSTRAP,
                        "%s put rank 0 at '%.300s', which is no host; set PP_ROOT", launcher->name,
                        launcher->root);
    pp_status status = ppi_secret_load(tree->settings, &root.credentials.key);
    /* The label does not depend on the secret. So a rank with the wrong secret still finds the
     * right listener, and is told that its secret is wrong. */
    root.credentials.label =
        ppi_sign_word(&(struct ppi_key){0}, "label", launcher->job, strlen(launcher->job));
    if (status == PP_OK && launcher->is_root)
        status = listen_as_root(
            tree, &root, !launcher->spans_hosts && ppi_host_list_is_loopback(launcher->root));
    else if (status == PP_OK)
        status = ppi_exchange_contacts(tree, &root, -1);
    if (status != PP_OK && launcher->advice && ppi_time_until(root.deadline) == 0)
        ppi_set_error("%s. %s", pp_last_error(), launcher->advice);
    explicit_bzero(&root.credentials, sizeof root.credentials);
    return status;
}

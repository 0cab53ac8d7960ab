/* Makes and ends libfabric links.
 *
 * A caller connects to all of the peer's likely addresses at once, with one hello. The peer accepts
 * the first to arrive and turns the others down, so a dead address delays nothing. */
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "providers/ofi/common/msg.h"
#include "system/children.h"

static struct ppi_ofi_rail *rail_of(const struct ppi_ofi_link *link)
{
    return ppi_ofi_rail_of(link->link.rail);
}

static struct ppi_ofi_link *create(struct ppi_ofi_rail *rail, const struct ppi_hello *hello,
                                   size_t attempt_count)
{
    size_t size = rail->transport->link_size;
    struct ppi_ofi_link *link = ppi_alloc_aligned(size + attempt_count * sizeof *link->attempts);
    if (!link)
        return NULL;
    link->attempts = (void *)((char *)link + size);
    link->link = (struct ppi_link){.rail = &rail->rail, .destination = link->destination};
    link->hello = *hello;
    link->attempt_count = link->attempts_left = attempt_count;
    for (size_t i = 0; i < attempt_count; i++)
        link->attempts[i] = (struct ppi_ofi_attempt){.link = link, .socket = -1};
    ppi_pacer_init(&link->writes, &rail->pacers, &link->link);
    ppi_pacer_init(&link->reads, &rail->pacers, &link->link);
    ppi_list_init(&link->contexts);
    ppi_list_init(&link->broken_node);
    ppi_list_init(&link->calling_node);
    rail->link_count++;
    return link;
}

/* Closing an endpoint also takes its events off the queue. */
static void end_attempt(struct ppi_ofi_attempt *attempt)
{
    ppi_ofi_close_claimed(attempt->endpoint, attempt->socket);
    attempt->endpoint = NULL;
    attempt->socket = -1;
}

void ppi_ofi_reject(struct ppi_ofi_rail *rail, struct fid_pep *listener, struct fi_info *request,
                    enum ppi_ofi_rejection reason)
{
    fi_reject(listener, request->handle, &(uint8_t){(uint8_t)reason}, 1);
    rail->domain.library.freeinfo(request);
}

/* Before libfabric 1.21, verbs never frees the connection id of a request that it rejects. Closing
 * an endpoint does free its id, and the kernel then rejects the request, with no reason. */
static void decline(struct ppi_ofi_link *link)
{
    struct ppi_ofi_rail *rail = rail_of(link);
    struct fid_ep *endpoint;
    if (!rail->transport->has_sockets && !link->has_had_endpoint &&
        FI_MAJOR(rail->domain.info->fabric_attr->prov_version) < 121 &&
        fi_endpoint(rail->domain.handle, link->request, &endpoint, NULL) == 0)
        fi_close(&endpoint->fid);
    ppi_ofi_reject(rail, link->listener, link->request, PPI_OFI_NOT_NOW);
}

void ppi_ofi_close(struct ppi_link *closed)
{
    struct ppi_ofi_link *link = ppi_ofi_link_of(closed);
    struct ppi_ofi_rail *rail = rail_of(link);
    for (size_t i = 0; i < link->attempt_count; i++)
        end_attempt(&link->attempts[i]);
    if (link->request)
        decline(link);
    ppi_pacer_close(&link->writes);
    ppi_pacer_close(&link->reads);
    rail->transport->retire(link);
    ppi_list_remove(&link->broken_node);
    ppi_list_remove(&link->calling_node);
    rail->link_count--;
    free(link);
}

void ppi_ofi_break(struct ppi_ofi_link *link, int error)
{
    if (ppi_is_listed(&link->broken_node))
        return;
    link->error = error;
    ppi_list_append(&rail_of(link)->broken, &link->broken_node);
}

void ppi_ofi_fail_attempt(struct ppi_ofi_attempt *attempt, int error)
{
    struct ppi_ofi_link *link = attempt->link;
    if (link->endpoint) {
        ppi_ofi_break(link, error);
        return;
    }
    end_attempt(attempt);
    if (--link->attempts_left == 0)
        ppi_ofi_break(link, error);
}

static int open_endpoint(struct ppi_ofi_attempt *attempt, struct fi_info *info)
{
    struct ppi_ofi_rail *rail = rail_of(attempt->link);
    struct fid_ep *endpoint;
    int result = fi_endpoint(rail->domain.handle, info, &endpoint, attempt);
    if (result != 0)
        return result;
    attempt->endpoint = endpoint;
    attempt->link->has_had_endpoint = true;
    result = fi_ep_bind(endpoint, &rail->events->fid, 0);
    return result == 0 ? rail->transport->equip(attempt->link, endpoint) : result;
}

static void add_destination(struct ppi_ofi_link *link, const struct ppi_ofi_attempt *attempt)
{
    size_t used = strlen(link->destination);
    snprintf(link->destination + used, sizeof link->destination - used, "%s%s", used ? " or " : "",
             ppi_endpoint_text(&attempt->path.destination).text);
}

static void begin_attempt(struct ppi_ofi_attempt *attempt)
{
    struct ppi_ofi_link *link = attempt->link;
    struct ppi_request request = {.hello = link->hello};
    struct fi_info *info =
        ppi_proof_make(&rail_of(link)->token, &link->hello, PPI_CALLER, &request.proof)
            ? ppi_ofi_info_for(rail_of(link), &attempt->path)
            : NULL;
    const int hint = ppi_descriptors_next(link->link.rail->fd);
    int result = info ? open_endpoint(attempt, info) : -FI_ENOMEM;
    if (result == 0)
        result =
            fi_connect(attempt->endpoint, &attempt->path.destination, &request, sizeof request);
    rail_of(link)->domain.library.freeinfo(info);
    link->findings.was_refused |= result == -FI_ECONNREFUSED;
    link->findings.we_lack_files |= result == -FI_EMFILE;
    if (result != 0)
        ppi_ofi_fail_attempt(attempt, result);
    else if (rail_of(link)->transport->has_sockets)
        attempt->socket =
            ppi_ofi_claim_socket(&attempt->endpoint->fid, &attempt->path.destination, hint);
}

void ppi_ofi_begin_attempts(struct ppi_ofi_link *link)
{
    for (size_t i = 0; i < link->attempt_count; i++)
        begin_attempt(&link->attempts[i]);
}

pp_status ppi_ofi_connect(struct ppi_ofi_rail *rail, const struct ppi_ofi_path *paths, size_t count,
                          const struct ppi_hello *hello, struct ppi_link **made)
{
    struct ppi_ofi_link *link = create(rail, hello, count);
    if (!link)
        return ppi_out_of_memory("a link");
    link->is_caller = true;
    ppi_list_append(&rail->calling, &link->calling_node);
    for (size_t i = 0; i < count; i++) {
        link->attempts[i].path = paths[i];
        add_destination(link, &link->attempts[i]);
    }
    rail->transport->dial(link);
    *made = &link->link;
    return PP_OK;
}

void ppi_ofi_accept(struct ppi_link *accepted)
{
    struct ppi_ofi_link *link = ppi_ofi_link_of(accepted);
    struct ppi_ofi_attempt *attempt = &link->attempts[0];
    struct ppi_proof proof;
    int result = ppi_proof_make(&rail_of(link)->token, &link->hello, PPI_ANSWERER, &proof)
                     ? open_endpoint(attempt, link->request)
                     : -FI_ENOMEM;
    if (result == 0)
        result = fi_accept(attempt->endpoint, &proof, sizeof proof);
    /* After a failure the request is freed only when it is rejected, which closing does. */
    if (result != 0) {
        ppi_ofi_fail_attempt(attempt, result);
        return;
    }
    rail_of(link)->domain.library.freeinfo(link->request);
    link->request = NULL;
}

struct ppi_ofi_link *ppi_ofi_link_for(struct ppi_ofi_rail *rail, const struct ppi_hello *hello,
                                      struct fid_pep *listener, struct fi_info *request, int socket)
{
    struct ppi_ofi_link *link = create(rail, hello, 1);
    if (!link)
        return NULL;
    link->request = request;
    link->listener = listener;
    link->attempts[0].socket = socket;
    if (socket >= 0)
        ppi_hide_from_children(socket);
    link->attempts[0].path.destination = ppi_ofi_caller_of(request);
    add_destination(link, &link->attempts[0]);
    return link;
}

void ppi_ofi_settle_on(const struct ppi_ofi_attempt *attempt)
{
    struct ppi_ofi_link *link = attempt->link;
    for (size_t i = 0; i < link->attempt_count; i++)
        if (&link->attempts[i] != attempt)
            end_attempt(&link->attempts[i]);
    ppi_list_remove(&link->calling_node);
    link->endpoint = attempt->endpoint;
    link->destination[0] = '\0';
    add_destination(link, attempt);
}

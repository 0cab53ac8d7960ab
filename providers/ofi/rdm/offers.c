/* Asks libfabric for what an `ofi:NAME` rail needs. */
#include "providers/ofi/rdm/offers.h"

#include <string.h>

#include "providers/ofi/common/memory.h"

/* The hints require few capabilities, and offer every mode that the rail supports. */
struct fi_info *ppi_rdm_list_offers(const struct ppi_libfabric *library, const char *name)
{
    struct fi_info *hints = library->dupinfo(NULL), *offers = NULL;
    if (!hints)
        return NULL;
    hints->caps =
        FI_MSG | FI_RMA | FI_SEND | FI_RECV | FI_WRITE | FI_REMOTE_WRITE | FI_READ | FI_REMOTE_READ;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    /* This also leaves out the fabric `efa-direct`, which has no flow control. */
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->mr_mode = PPI_OFI_MR_MODES;
    hints->fabric_attr->prov_name = (char *)name;
    /* For an API version before 1.18, efa only emulates RMA. */
    if (library->getinfo(FI_VERSION(1, 18), NULL, NULL, 0, hints, &offers) == -FI_ENOSYS)
        library->getinfo(PPI_OFI_VERSION, NULL, NULL, 0, hints, &offers);
    hints->fabric_attr->prov_name = NULL;
    library->freeinfo(hints);
    return offers;
}

bool ppi_rdm_is_first_offer(const struct fi_info *offers, const struct fi_info *offer)
{
    while (strcmp(offers->fabric_attr->prov_name, offer->fabric_attr->prov_name) != 0)
        offers = offers->next;
    return offers == offer;
}

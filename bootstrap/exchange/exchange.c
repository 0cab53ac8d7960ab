/* Takes a rank through the exchange of contacts. */
#include "bootstrap/exchange/exchange.h"

#include <stdlib.h>
#include <sys/socket.h>

#include "bootstrap/exchange/allgather.h"

static pp_status allgather_contacts(struct ppi_tree *tree, const struct ppi_boot_contact *mine,
                                    uint64_t deadline)
{
    struct ppi_boot_contact *contacts = calloc((size_t)tree->size, sizeof *mine);
    pp_status status = contacts ? ppi_tree_allgather(tree, mine, contacts, sizeof *mine, deadline)
                                : ppi_out_of_memory("the job's addresses");
    if (status == PP_OK)
        status = ppi_contact_table_make(&tree->contacts, contacts, (size_t)tree->size);
    free(contacts);
    return status;
}

pp_status ppi_exchange_contacts(struct ppi_tree *tree, const struct ppi_root *root, int listener)
{
    struct ppi_boot_contact contact;
    struct ppi_ip root_address = ppi_ip_loopback();
    pthread_mutex_lock(&tree->lock);
    pp_status status = listener >= 0
                           ? ppi_exchange_as_root(tree, root, listener, &contact)
                           : ppi_exchange_as_non_root(tree, root, &contact, &root_address);
    if (status == PP_OK)
        status = allgather_contacts(tree, &contact, root->deadline + PPI_EXCHANGE_GRACE);
    tree->contacts.root_address = root_address;
    ppi_inquiry_end(&tree->inquiry);
    /* A job on one host needs no port that is open to the network. Not every launcher shows that
     * before the exchange. */
    if (tree->contacts.host_count == 1)
        setsockopt(tree->listener.fd, SOL_SOCKET, SO_BINDTODEVICE, "lo", sizeof "lo");
    pthread_mutex_unlock(&tree->lock);
    return status;
}

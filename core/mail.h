/* Mail: the library's own parcels, which the collectives send and wait for by tag. */
#ifndef PPI_MAIL_H
#define PPI_MAIL_H

#include "core/arrival.h"

/* One collective's mail, on one lane. */
struct ppi_mailing {
    pp_port *lane;
    uint64_t tag;
};

/* Every rank begins the same collectives in the same order, so their tags agree. */
struct ppi_mailing ppi_mail_begin(pp_port *lane);

/* Both block. In one mailing, a rank sends at most one letter to another. */
pp_status ppi_mail_send(const struct ppi_mailing *mailing, int rank, const void *data, size_t size);
pp_status ppi_mail_receive(const struct ppi_mailing *mailing, int rank,
                           struct ppi_arrival **letter);

/* Aligned to 8 bytes, and valid until ppi_mail_release, which accepts NULL. */
pp_chunk ppi_mail_content(const struct ppi_arrival *letter);
void ppi_mail_release(const struct ppi_mailing *mailing, struct ppi_arrival *letter);

void ppi_mail_on_arrival(pp_port *lane, const pp_parcel *parcel, void *user);

#endif

/* Datagrams to pprun's daemon on this host. Without one, they go nowhere. */
#ifndef PPI_PPRUN_H
#define PPI_PPRUN_H

#include <parcelport.h>

void ppi_pprun_tell(const char *news);

/* Asks now and then whether a rank has failed. With --keep-going that ends nobody, and one that has
 * not joined the tree is missed by no lifeline. All zeros asks nothing. */
struct ppi_inquiry {
    uint64_t due; /* Of the next question. */
    int fd;
};

void ppi_inquiry_begin(struct ppi_inquiry *inquiry);
/* Never waits. Fails with what pprun has answered. */
pp_status ppi_inquiry_check(struct ppi_inquiry *inquiry);
/* The time by which to check again. */
uint64_t ppi_inquiry_due(const struct ppi_inquiry *inquiry);
void ppi_inquiry_end(struct ppi_inquiry *inquiry);

#endif

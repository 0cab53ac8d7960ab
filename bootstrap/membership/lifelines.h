/* Which lifelines a rank keeps: the edges of the mended tree, and others for a moment. */
#ifndef PPI_BOOTSTRAP_LIFELINES_H
#define PPI_BOOTSTRAP_LIFELINES_H

#include "bootstrap/tree/tree.h"

/* NULL if there is none to that place. */
struct ppi_lifeline *ppi_lifeline_to(struct ppi_tree *tree, uint32_t place);

/* Drops the lifelines of lost ranks, and finds room for those that replace them. */
void ppi_mend_shape(struct ppi_tree *tree);
/* Asks for a lifeline for a moment, unless there are many such already. */
void ppi_mend_want(struct ppi_tree *tree, uint32_t place);
/* Asks for lifelines to a few other hosts. */
void ppi_mend_want_witnesses(struct ppi_tree *tree);
/* Asks for lifelines to the neighbours of the rank at the far end. */
void ppi_mend_bypass(struct ppi_tree *tree, const struct ppi_lifeline *lifeline);

/* Makes a channel that has been accepted, by either end, the lifeline's. */
void ppi_mend_adopt(struct ppi_tree *tree, struct ppi_lifeline *lifeline,
                    struct ppi_channel channel);
/* Answers a request for a lifeline. It may take the channel. */
void ppi_mend_accept(struct ppi_tree *tree, struct ppi_channel *channel, uint32_t place);
/* Closes it, and leaves it to be made again. */
void ppi_lifeline_close(struct ppi_lifeline *lifeline);
/* Closes it for good. */
void ppi_lifeline_drop(struct ppi_lifeline *lifeline);

#endif

/* Which ranks are lost. Each lifeline carries all that either end knows, and a loss is final. */
#ifndef PPI_BOOTSTRAP_LOSS_NOTICES_H
#define PPI_BOOTSTRAP_LOSS_NOTICES_H

#include "bootstrap/tree/tree.h"

/* A neighbour that takes longer than this to answer may be stopped, and news goes around it. */
#define PPI_ANSWER_TIME (250 * PPI_MILLISECOND)

static inline bool ppi_is_lost(const struct ppi_tree *tree, uint32_t place)
{
    return tree->guard.fates[place] >= PPI_ENDED;
}

/* Harmless to repeat. If `place` is this rank's own, the others have gone on without it. */
void ppi_news_record(struct ppi_tree *tree, uint32_t place, enum ppi_fate fate);

/* False if the message is none of its business, or malformed. */
bool ppi_news_take(struct ppi_tree *tree, struct ppi_lifeline *lifeline,
                   const struct ppi_message *message);
/* Sends what that neighbour has not been sent. */
void ppi_news_tell(struct ppi_tree *tree, struct ppi_lifeline *lifeline);
/* The last words to a rank that is lost, in case it still runs. */
void ppi_news_dismiss(const struct ppi_tree *tree, struct ppi_channel *channel, uint32_t place);
/* Gives the reporter what it has not had. */
void ppi_news_report(struct ppi_tree *tree);

#endif

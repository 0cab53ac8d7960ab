/* Datagrams to pprun's daemon on this host. Without one, they go nowhere. */
#ifndef PPI_BOOTSTRAP_PPRUN_H
#define PPI_BOOTSTRAP_PPRUN_H

#include <stdbool.h>

#include <parcelport.h>

void ppi_pprun_tell(const char *news);

/* So that pprun can warn of a rank that exits with a started port still open. The first returns
 * whether pprun was told, and only then is the second called, once. */
bool ppi_pprun_note_port_started(void);
void ppi_pprun_note_port_closed(void);
/* This process is about to exit because the job was aborted, so its open ports are no mistake. */
void ppi_pprun_note_aborted(void);

/* pprun reserves the port of PP_ROOT for its own user. This function asks pprun to let this
 * process's user bind the port, and waits for the reply. Returns false if there is no pprun. */
bool ppi_pprun_request_root_port(void);

/* When --timeout ends the job, or PPI_NEVER. */
uint64_t ppi_pprun_deadline(void);
/* So that pprun can then say what this rank is doing. With no deadline they do nothing. A text goes
 * on from the rank's name, as in "has closed its port". */
void ppi_pprun_note_opened(void);
void ppi_pprun_note_state(const char *text);
/* The state of being in pp_start. `awaited` is NULL, or whom it waits for. */
void ppi_pprun_note_start(const char *awaited);
/* From now on the rank has no state, and its lanes tell of their waits at the deadline. */
void ppi_pprun_note_running(void);
void ppi_pprun_note_waits(const char *lines);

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

/* Sends notifications, as datagrams, to pprun's daemon on this host. In a process that pprun did
 * not start, these functions do nothing. */
#pragma once

#include <stdbool.h>

#include <parcelport.h>

/* What pprun has been told about one port. It starts as zeros. */
struct ppi_pprun {
    bool is_launcher; /* The port's ranks are those that pprun numbered. */
    bool awaits_close, knows_of_loss;
};

/* These two let pprun warn of a rank that exits while a started port is still open. */
void ppi_pprun_note_port_started(struct ppi_pprun *pprun);
void ppi_pprun_note_port_closed(struct ppi_pprun *pprun);
/* `rank` has lost `peer`. The rank may now fail before pprun sees the peer exit, and pprun must not
 * name the rank as the first failure. Only the first loss is sent. */
void ppi_pprun_note_loss(struct ppi_pprun *pprun, int rank, int peer);

/* Asks pprun to end the job. pprun also ends the ranks that have not joined, and can tell an abort
 * with exit code 0 from success. */
void ppi_pprun_abort(int exit_code);
/* This process is about to exit because of an abort, so pprun must not warn of its open ports. */
void ppi_pprun_note_aborted(void);

/* pprun reserves the port of PP_ROOT for its own user. This function asks pprun to let this
 * process's user bind the port, and waits for the reply. Returns false if there is no pprun. */
bool ppi_pprun_request_root_port(void);

/* The time at which pprun's --timeout ends the job, or PPI_NEVER. */
uint64_t ppi_pprun_deadline(void);

/* The next five let pprun say, at that deadline, what this rank was doing. With no deadline they
 * send nothing. */

void ppi_pprun_note_opened(void);
/* `text` follows the rank's name in a sentence, as in "has closed its port". */
void ppi_pprun_note_state(const char *text);
/* This rank is in pp_start. `awaited` is NULL, or names the ranks that it waits for. */
void ppi_pprun_note_start(const char *awaited);
/* pp_start has finished. From now on the lanes report, at the deadline, what they wait for. */
void ppi_pprun_note_running(void);
void ppi_pprun_note_waits(const char *lines);

/* An inquiry asks pprun, five times a second, whether any rank has failed. With --keep-going, pprun
 * ends nobody for a failure, and no lifeline misses a rank that has not yet joined the tree. An
 * inquiry of all zeros asks nothing. */
struct ppi_inquiry {
    uint64_t due; /* When to check again, or 0 if there is no pprun to ask. */
    int fd;
};

void ppi_inquiry_begin(struct ppi_inquiry *inquiry);
/* Never waits. Fails if pprun has answered that a rank has failed. */
pp_status ppi_inquiry_check(struct ppi_inquiry *inquiry);
void ppi_inquiry_end(struct ppi_inquiry *inquiry);

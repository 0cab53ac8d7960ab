/* pp_interrupt runs in signal handlers, so it reads the list of jobs with no lock. A job that has
 * left the list is freed only once no reader is left. */
#include "core/engine/interrupt.h"

static pthread_mutex_t writers = PTHREAD_MUTEX_INITIALIZER;
static struct ppi_job *_Atomic first_job;
static atomic_int readers;

void ppi_interrupt_list(struct ppi_job *job)
{
    pthread_mutex_lock(&writers);
    job->next_listed = first_job;
    first_job = job;
    pthread_mutex_unlock(&writers);
}

void ppi_interrupt_unlist(struct ppi_job *job)
{
    pthread_mutex_lock(&writers);
    struct ppi_job *_Atomic *link = &first_job;
    while (*link && *link != job)
        link = &(*link)->next_listed;
    const bool was_listed = *link == job;
    if (was_listed)
        *link = job->next_listed;
    pthread_mutex_unlock(&writers);
    for (unsigned steps = 0; was_listed && readers > 0;)
        ppi_back_off(&steps);
}

static bool is_listed(const pp_port *port)
{
    for (const struct ppi_job *job = first_job; job; job = job->next_listed)
        for (int i = 0; i < job->lane_count; i++)
            if (job->lanes[i] == port)
                return true;
    return false;
}

void pp_interrupt(pp_port *port)
{
    readers++;
    if (is_listed(port)) {
        port->interrupts++;
        port->waiter->ops->wake(port->waiter, PPI_ALL_WAKE_FDS);
    }
    readers--;
}

/* Queues a lane's postponed work. Credits bound the frames in it, as they bound an inbox. */
#include "core/state/postponed.h"

#include <stdlib.h>

struct input {
    struct ppi_list node;
    struct ppi_peer *peer;
    ppi_resume resume;
    size_t size;
    _Alignas(PPI_ALIGNMENT) uint8_t bytes[];
};

void ppi_postponed_init(pp_port *lane)
{
    ppi_list_init(&lane->background.input);
    ppi_list_init(&lane->background.peers);
}

bool ppi_postpone(struct ppi_peer *peer, ppi_resume resume, const void *bytes, size_t size)
{
    pp_port *lane = peer->lane;
    /* Not from the pool, which would keep a block of every size that a frame has had. */
    struct input *input = malloc(sizeof *input + size);
    if (!input) {
        ppi_peer_lose_for_memory(peer);
        return false;
    }
    *input = (struct input){.peer = peer, .resume = resume, .size = size};
    ppi_copy(input->bytes, bytes, size);
    ppi_list_append(&lane->background.input, &input->node);
    peer->postponed_inputs++;
    return true;
}

void ppi_postpone_tending(struct ppi_peer *peer)
{
    ppi_list_move(&peer->lane->background.peers, &peer->postponed_node);
}

void ppi_postpone_errand(pp_port *lane, struct ppi_errand *errand)
{
    struct ppi_background *background = &lane->background;
    errand->next = NULL;
    *(background->errands ? &background->last_errand->next : &background->errands) = errand;
    background->last_errand = errand;
}

void ppi_postponed_run(pp_port *lane)
{
    struct ppi_background *background = &lane->background;
    ppi_log_postponed(&lane->job->log, &background->log_lines);
    lane->events += background->events;
    background->events = 0;

    for (struct input *input; (input = ppi_list_pop(&background->input));) {
        input->resume(input->peer, input->bytes, input->size);
        input->peer->postponed_inputs--;
        free(input);
    }
    for (struct ppi_list *node; (node = ppi_list_pop(&background->peers));)
        ppi_peer_attend(PPI_OWNER(node, struct ppi_peer, postponed_node));
    for (struct ppi_errand *errand; (errand = background->errands);) {
        background->errands = errand->next;
        errand->run(lane, errand);
    }
}

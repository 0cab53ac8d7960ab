/* Queues a lane's postponed work. Credits bound the postponed frames, as they bound an inbox. */
#include "core/state/threads/postponed.h"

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
    PPI_INIT_LISTS(&lane->postponed.input, &lane->postponed.peers);
}

bool ppi_postpone(struct ppi_peer *peer, ppi_resume resume, const void *bytes, size_t size)
{
    ppi_assert_locked(peer->lane);
    pp_port *lane = peer->lane;
    /* The pool would keep a spare block of every size that a frame has had, so use malloc. */
    struct input *input = malloc(sizeof *input + size);
    if (!input)
        return false;
    *input = (struct input){.peer = peer, .resume = resume, .size = size};
    ppi_copy(input->bytes, bytes, size);
    ppi_list_append(&lane->postponed.input, &input->node);
    peer->postponed_inputs++;
    return true;
}

void ppi_postpone_peer(struct ppi_peer *peer)
{
    ppi_assert_locked(peer->lane);
    ppi_list_move(&peer->lane->postponed.peers, &peer->postponed_node);
}

void ppi_postpone_work_item(pp_port *lane, struct ppi_work_item *item)
{
    struct ppi_postponed *postponed = &lane->postponed;
    item->next = NULL;
    *(postponed->work_items ? &postponed->last_item->next : &postponed->work_items) = item;
    postponed->last_item = item;
}

void ppi_postponed_run(pp_port *lane)
{
    ppi_assert_locked(lane);
    assert(ppi_running_lane == lane && !ppi_is_postponing(lane));
    struct ppi_postponed *postponed = &lane->postponed;
    ppi_log_postponed(&lane->job->log, &postponed->log_lines);
    lane->events += postponed->events;
    postponed->events = 0;

    for (struct input *input; (input = ppi_list_pop(&postponed->input));) {
        input->resume(input->peer, input->bytes, input->size);
        input->peer->postponed_inputs--;
        free(input);
    }
    for (struct ppi_list *node; (node = ppi_list_pop(&postponed->peers));)
        ppi_peer_schedule(PPI_OWNER(node, struct ppi_peer, postponed_node));
    for (struct ppi_work_item *item; (item = postponed->work_items);) {
        postponed->work_items = item->next;
        item->run(lane, item);
    }
}

/* Going on after a worker dies, and admitting a new one.
 *
 * An applicant sends its address to any worker, its sponsor. Every worker then connects to the
 * applicant and opens a larger group. pp_group_shrink decides whether they all use that group. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sgd.h"

enum { TIMEOUT_MS = 30000 };

/* What each worker tells an applicant that is admitted. */
struct welcome {
    int32_t index, size; /* The worker's index, and the size of the larger group. */
};

static pp_action applying, welcoming;
static struct {
    int *peers;
    int size, welcomes;
    bool has_lost_a_worker;
} joining;

static int *allocate_peers(int count)
{
    int *peers = calloc((size_t)count, sizeof *peers);
    if (!peers)
        die("cannot list the workers", "no memory");
    return peers;
}

static bool share_state(void)
{
    note_posted(pp_post_broadcast(worker.group, 0, &worker.state, sizeof worker.state, counted));
    return finish_posted();
}

/* ---- The workers ---- */

static void on_application(pp_port *port, const pp_parcel *parcel, void *user)
{
    (void)user;
    if (*worker.applicant || parcel->size >= ADDRESS_SIZE)
        check(pp_disconnect(port, parcel->source, 0, (pp_done){0}));
    else
        memcpy(worker.applicant, parcel->data, parcel->size);
}

/* Returns the larger group, or NULL. `*applicant` is this worker's number for the applicant, if it
 * has connected. */
static pp_group *prepare_admission(int sponsor, int *applicant)
{
    const int size = pp_group_size(worker.group);
    char address[ADDRESS_SIZE];
    memcpy(address, worker.applicant, sizeof address);
    if (sponsor == pp_group_index(worker.group))
        memset(worker.applicant, 0, sizeof worker.applicant);
    note_posted(pp_post_broadcast(worker.group, sponsor, address, sizeof address, counted));
    if (!finish_posted())
        return NULL;
    note_posted(pp_connect(worker.port, address, TIMEOUT_MS / 10, applicant, counted));
    if (!finish_posted())
        return NULL;

    int *peers = allocate_peers(size + 1);
    for (int i = 0; i < size; i++)
        peers[i] = pp_group_peer(worker.group, i);
    peers[size] = *applicant;
    pp_group *larger;
    /* The present group may still have its tag, which is its size. */
    pp_group_open(worker.port, peers, size + 1, (uint64_t)size + 1, &larger);
    free(peers);
    return larger;
}

void regroup(int sponsor)
{
    int applicant = -1;
    pp_group *larger = sponsor >= 0 ? prepare_admission(sponsor, &applicant) : NULL, *survivors;
    /* The least of these is odd only if every survivor has the larger group. */
    uint64_t agreed = 2 * worker.state.step + (larger != NULL);
    check(pp_group_shrink(worker.group, &agreed, TIMEOUT_MS, &survivors));
    const bool admits = agreed % 2 && pp_group_size(survivors) == pp_group_size(worker.group);
    pp_group_close(worker.group);
    pp_group_close(admits ? survivors : larger);
    worker.group = admits ? larger : survivors;
    pp_group_set_timeout(worker.group, TIMEOUT_MS);
    if (agreed / 2 < worker.state.step)
        worker.state = worker.previous;

    if (admits) {
        const struct welcome welcome = {pp_group_index(larger), pp_group_size(larger)};
        /* If the applicant has died, the group fails, and is shrunk after the next step. */
        pp_send(worker.port, applicant, welcoming, &welcome, sizeof welcome);
        share_state();
    } else if (applicant >= 0) {
        check(pp_disconnect(worker.port, applicant, 0, (pp_done){0}));
    }
}

/* ---- The applicant ---- */

static void on_welcome(pp_port *port, const pp_parcel *parcel, void *user)
{
    (void)port, (void)user;
    struct welcome welcome;
    if (worker.group || parcel->size != sizeof welcome)
        return;
    memcpy(&welcome, parcel->data, sizeof welcome);
    if (welcome.index < 0 || welcome.index >= (joining.peers ? joining.size : welcome.size))
        return;
    if (!joining.peers)
        joining.peers = allocate_peers(joining.size = welcome.size);
    joining.peers[welcome.index] = parcel->source;
    joining.welcomes++;
}

static void on_loss(pp_port *port, int peer, void *user)
{
    (void)port, (void)peer, (void)user;
    joining.has_lost_a_worker = true;
}

void register_actions(void)
{
    check(pp_register(worker.port, "apply", on_application, NULL, &applying));
    check(pp_register(worker.port, "welcome", on_welcome, NULL, &welcoming));
}

void join(const char *address)
{
    int sponsor;
    pp_on_peer_lost(worker.port, on_loss, NULL);
    note_posted(pp_connect(worker.port, address, TIMEOUT_MS, &sponsor, counted));
    if (!finish_posted())
        die("cannot join", "no worker answers at that address");
    const char *own_address = pp_address(worker.port);
    check(pp_send(worker.port, sponsor, applying, own_address, strlen(own_address)));
    puts("asked to join");
    while (joining.welcomes == 0 || joining.welcomes < joining.size - 1) {
        check(pp_wait(worker.port, -1));
        if (joining.has_lost_a_worker)
            die("cannot join", "the job has ended, has lost a worker, or is admitting another");
    }
    joining.peers[joining.size - 1] = pp_rank(worker.port);
    check(pp_group_open(worker.port, joining.peers, joining.size, (uint64_t)joining.size,
                        &worker.group));
    free(joining.peers);
    pp_group_set_timeout(worker.group, TIMEOUT_MS);
    if (!share_state())
        die("cannot join", "the job lost a worker meanwhile");
}

/* The scripted rails and clock, and a job that starts without a registration barrier. */
#include "tests/unit/peer_fixture.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/units.h"
#include "core/engine/life_cycle.h"
#include "core/engine/peer_life_cycle.h"
#include "core/engine/roster.h"
#include "core/link/routes/address_table.h"
#include "core/link/routes/route.h"
#include "core/state/lost_ranks.h"
#include "core/state/threads/lock.h"

struct fixture fixture;

static struct ppi_rail rails[MOST_RAILS];
static struct ppi_change pending_change; /* Its link is NULL if there is none. */
static struct ppi_operation *posted_send;

/* ---- The rails ---- */

static struct scripted_link *new_link(struct ppi_rail *rail, const struct ppi_hello *hello)
{
    assert_true(fixture.link_count < MOST_LINKS);
    struct scripted_link *link = &fixture.links[fixture.link_count++];
    *link = (struct scripted_link){{.rail = rail, .destination = "the script"}, .hello = *hello};
    return link;
}

static bool reaches(const struct ppi_rail *rail, int rank, const void *address)
{
    (void)rail, (void)rank, (void)address;
    return true;
}

static pp_status connect_link(struct ppi_rail *rail, const void *address,
                              const struct ppi_hello *hello, const void *key,
                              struct ppi_link **link, struct ppi_error *error)
{
    (void)key;
    (void)address, (void)error;
    *link = &new_link(rail, hello)->link;
    return PP_OK;
}

static bool host_has_answered(const struct ppi_link *link)
{
    (void)link;
    return !fixture.is_host_silent;
}

static void accept_link(struct ppi_link *link)
{
    ((struct scripted_link *)link)->is_accepted = true;
}

static void close_link(struct ppi_link *link)
{
    assert_false(((struct scripted_link *)link)->is_closed);
    ((struct scripted_link *)link)->is_closed = true;
}

static bool next_change(struct ppi_rail *rail, struct ppi_change *change)
{
    if (!pending_change.link || pending_change.link->rail != rail)
        return false;
    *change = pending_change;
    pending_change.link = NULL;
    return true;
}

static enum ppi_outcome send_frame(struct ppi_link *link, const void *frame, size_t size,
                                   struct ppi_operation *operation)
{
    if (fixture.is_full)
        return PPI_NO_ROOM;
    assert_true(fixture.sent_count < MOST_SENT);
    const struct ppi_header *header = frame;
    struct sent_frame *sent = &fixture.sent[fixture.sent_count++];
    *sent = (struct sent_frame){(struct scripted_link *)link,
                                header->source_and_kind >> PPI_RANK_BITS, size, .header = *header};
    assert_false(sent->link->is_closed);
    memcpy(&sent->control, header + 1, ppi_min(size - sizeof *header, sizeof sent->control));
    if (!fixture.posts_sends || !operation)
        return PPI_COPIED;
    assert_null(posted_send);
    posted_send = operation;
    return PPI_POSTED;
}

/* The test plays the peer's write by storing to the granted address. */
static pp_status register_memory(struct ppi_rail *rail, void *data, size_t size, unsigned rights,
                                 struct ppi_registration *registration, struct ppi_error *error)
{
    (void)rail, (void)size, (void)rights, (void)error;
    *registration = (struct ppi_registration){.address = (uintptr_t)data};
    return PP_OK;
}

static void deregister_memory(struct ppi_rail *rail, struct ppi_registration *registration)
{
    (void)rail, (void)registration;
}

static int poll_rail(struct ppi_rail *rail, struct ppi_event *events, int most)
{
    (void)rail, (void)events, (void)most;
    return 0;
}

static void destroy_rail(struct ppi_rail *rail)
{
    (void)rail;
}

static const struct ppi_rail_ops rail_ops = {
    .reaches = reaches,
    .connect = connect_link,
    .host_has_answered = host_has_answered,
    .accept = accept_link,
    .close = close_link,
    .next_change = next_change,
    .send = send_frame,
    .register_memory = register_memory,
    .deregister_memory = deregister_memory,
    .poll = poll_rail,
    .destroy = destroy_rail,
};

/* ---- The clock ---- */

static uint64_t now(void)
{
    return fixture.now;
}

static void wake(struct ppi_waiter *waiter, uint64_t wake_fds)
{
    (void)waiter, (void)wake_fds;
}

static void set_alarm(struct ppi_waiter *waiter, uint64_t time)
{
    (void)waiter;
    fixture.alarm = time;
}

static void destroy_waiter(struct ppi_waiter *waiter)
{
    (void)waiter;
}

static const struct ppi_waiter_ops waiter_ops = {.now = now,
                                                 .tick = now,
                                                 .fast_clock = now,
                                                 .wake = wake,
                                                 .set_alarm = set_alarm,
                                                 .destroy = destroy_waiter};

/* ---- The job ---- */

/* Both ranks have the same entry, so their NICs pair by name. */
static void add_address_table(struct ppi_job *job)
{
    enum { ROOM = 512 };
    static _Alignas(PPI_ALIGNMENT) uint8_t entry[ROOM];
    memset(entry, 0, sizeof entry);
    struct ppi_contact *contact = (struct ppi_contact *)entry;
    contact->nic_count = contact->most_nics = (uint8_t)job->rail_count;
    for (int i = 0; i < job->rail_count; i++)
        snprintf(contact->nics[i].name, sizeof contact->nics[i].name, "nic%d", i);

    static uint32_t no_differences[1];
    struct ppi_address_table *table = &job->address_tables[job->address_table_count++];
    *table = (struct ppi_address_table){.entries = {no_differences, 0, entry, entry},
                                        .contact = contact,
                                        .nic_room = MOST_RAILS,
                                        .rail_room = MOST_RAILS,
                                        .address_size = PPI_ALIGNMENT,
                                        .rail_count = job->rail_count};
    assert_true(ppi_address_table_entry_size(table, 1) <= ROOM);
}

void fixture_open(int rail_count)
{
    static struct ppi_waiter waiter = {.ops = &waiter_ops};
    struct ppi_job *job;
    assert_int_equal(
        ppi_job_create("log=off connect_timeout=1s peer_timeout=3s rail_timeout=100ms", &job),
        PP_OK);
    memset(&fixture, 0, sizeof fixture);
    fixture.now = PPI_SECOND;
    fixture.lane = job->lanes[0];
    fixture.lane->waiter = &waiter;
    for (int i = 0; i < rail_count; i++) {
        rails[i] = (struct ppi_rail){.ops = &rail_ops,
                                     .provider = "scripted",
                                     .fd = -1,
                                     .caps = {.write = true, .connect_status = true},
                                     .piece_size = PPI_FRAME_SIZE,
                                     .rendezvous_threshold = PPI_MIB,
                                     .min_stripe = PPI_MIB,
                                     .max_stripe = PPI_MIB};
        ppi_job_add_rails(job, (struct ppi_rail *[]){&rails[i]});
    }
    add_address_table(job);
}

/* The peer has registered the same actions as this rank. */
static void agree_on_actions(struct ppi_job *job)
{
    struct ppi_roster roster, theirs;
    assert_int_equal(ppi_roster_of(&job->actions, &roster), PP_OK);
    theirs = (struct ppi_roster){test_malloc(roster.size), roster.size};
    memcpy(theirs.bytes, roster.bytes, roster.size);
    assert_int_equal(ppi_roster_extend(&roster, theirs.bytes, theirs.size), PP_OK);
    assert_int_equal(ppi_roster_apply(roster.bytes, roster.size, job->size, &job->actions), PP_OK);
    test_free(theirs.bytes);
    free(roster.bytes);
}

void fixture_start(int rank)
{
    pp_port *lane = fixture.lane;
    struct ppi_job *job = lane->job;
    job->rank = rank;
    job->size = 2;
    job->credit_window = WINDOW;
    assert_int_equal(ppi_losses_open(job, job->size, NULL), PP_OK);
    lane->peers = calloc(2, sizeof(struct ppi_peer *));
    lane->runs = calloc(2, sizeof(struct ppi_run));
    agree_on_actions(job);
    ppi_biased_lock_reset(&lane->lock);
    job->phase = PPI_RUNNING;
    ppi_lock(lane);
    fixture.peer = ppi_peer_get(lane, 1 - rank);
    assert_non_null(fixture.peer);
}

int fixture_close(void **state)
{
    (void)state;
    struct ppi_job *job = fixture.lane->job;
    if (posted_send)
        fixture_complete_send();
    ppi_unlock(fixture.lane);
    job->phase = PPI_CLOSING;
    ppi_job_cut_off(job);
    for (int i = 0; i < fixture.link_count; i++)
        assert_true(fixture.links[i].is_closed);
    assert_int_equal(fixture.lane->budget.used, 0);
    ppi_job_free(job);
    return 0;
}

/* ---- The script ---- */

void fixture_progress(void)
{
    ppi_peer_schedule(fixture.peer);
    ppi_peer_progress(fixture.peer);
}

void fixture_wait(int milliseconds)
{
    for (int i = 0; i < milliseconds; i++) {
        fixture.now += PPI_MILLISECOND;
        ppi_timers_run(&fixture.lane->timers, fixture.now, false, fixture.lane);
        fixture_progress();
    }
}

void fixture_report(struct scripted_link *link, enum ppi_change_kind kind)
{
    pending_change = (struct ppi_change){kind, &link->link, link->hello, {"a scripted failure"}};
    assert_true(ppi_routes_poll_changes(fixture.lane));
}

struct scripted_link *fixture_request(int route, uint32_t epoch, bool is_race)
{
    const struct ppi_hello hello = {.source = (uint32_t)fixture.peer->rank,
                                    .target = (uint32_t)fixture.lane->job->rank,
                                    .is_race = is_race,
                                    .route = (unsigned)route & 0x7fffU,
                                    .epoch = epoch};
    struct scripted_link *link = new_link(&rails[route], &hello);
    fixture_report(link, PPI_LINK_REQUESTED);
    return link;
}

struct scripted_link *fixture_connect(int route)
{
    struct ppi_route *found = ppi_route_find(fixture.peer, (unsigned)route);
    ppi_route_connect(found, false);
    struct scripted_link *link = (struct scripted_link *)found->link;
    assert_non_null(link);
    fixture_report(link, PPI_LINK_UP);
    fixture_progress();
    fixture.sent_count = 0;
    return link;
}

void fixture_complete_send(void)
{
    struct ppi_operation *operation = posted_send;
    posted_send = NULL;
    fixture.lane->operations--;
    operation->finish(operation, true);
}

const struct sent_frame *fixture_last_control(enum ppi_control_kind kind)
{
    for (int i = fixture.sent_count - 1; i >= 0; i--)
        if (fixture.sent[i].kind == PPI_FRAME_CONTROL && fixture.sent[i].control.kind == kind)
            return &fixture.sent[i];
    return NULL;
}

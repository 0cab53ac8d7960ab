/* Counts the ways to place N queens, by work stealing: `pprun -n 4 tasks N [THREADS]`.
 *
 * The whole search starts as one task on rank 0. A rank's workers take its newest tasks, and never
 * call the library. An idle rank steals another's oldest, which are the largest, and a progress
 * thread hands them over while the workers compute.
 *
 * No rank can tell alone that the search is over: tasks may be on their way to it. So the main
 * threads go in rounds. After pp_quiesce no task is between ranks, and a sum finds all the rest. */
#include <inttypes.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <parcelport.h>

enum { MOST_QUEENS = 24, MOST_THREADS = 256, ROUND_NS = 2000000 };
/* A task with this few rows left is not worth splitting. */
enum { SMALL_TASK_ROWS = 8 };

static pp_port *port;

/* The other ranks would wait for this one, so end them too. */
static _Noreturn void die(const char *why)
{
    fprintf(stderr, "tasks: %s\n", why);
    if (port)
        pp_abort(port, 1);
    exit(1);
}

static void check(pp_status status)
{
    if (status != PP_OK)
        die(pp_last_error());
}

/* ---- The tree ---- */

/* A board whose first rows hold queens. Each mask has the squares that those queens attack in the
 * next row. */
struct task {
    uint32_t rows_left, columns, left, right;
};

enum { SOLUTIONS, BOARDS, STOLEN, TALLIES };

static uint32_t whole_row;

/* Returns how many ways there are to fill the next row. */
static size_t expand(struct task task, struct task *children, uint64_t *tally)
{
    tally[BOARDS]++;
    tally[SOLUTIONS] += task.rows_left == 0;
    size_t count = 0;
    for (uint32_t safe = whole_row & ~(task.columns | task.left | task.right); safe;
         safe &= safe - 1) {
        const uint32_t queen = safe & -safe;
        children[count++] = (struct task){task.rows_left - 1, task.columns | queen,
                                          (task.left | queen) << 1, (task.right | queen) >> 1};
    }
    return count;
}

static void search(struct task task, uint64_t *tally)
{
    struct task stack[SMALL_TASK_ROWS * SMALL_TASK_ROWS] = {task};
    for (size_t count = 1; count > 0;) {
        count--;
        count += expand(stack[count], &stack[count], tally);
    }
}

/* ---- This rank's tasks ---- */

static struct {
    pthread_mutex_t lock;
    pthread_cond_t has_tasks, is_idle;
    struct task *tasks; /* The oldest first. */
    size_t queued, capacity, running;
    bool is_closed;
    uint64_t tally[TALLIES];
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER,
          .has_tasks = PTHREAD_COND_INITIALIZER,
          .is_idle = PTHREAD_COND_INITIALIZER};

/* Called with the lock held. */
static void push(const struct task *tasks, size_t count)
{
    if (count == 0)
        return;
    if (pool.queued + count > pool.capacity) {
        pool.capacity = 2 * (pool.queued + count);
        pool.tasks = realloc(pool.tasks, pool.capacity * sizeof *tasks);
        if (!pool.tasks)
            die("out of memory");
    }
    memcpy(pool.tasks + pool.queued, tasks, count * sizeof *tasks);
    pool.queued += count;
    pthread_cond_broadcast(&pool.has_tasks);
}

/* Called with the lock held. It releases the lock while it computes. */
static void run_newest_task(void)
{
    const struct task task = pool.tasks[--pool.queued];
    pool.running++;
    pthread_mutex_unlock(&pool.lock);

    struct task children[MOST_QUEENS];
    uint64_t tally[TALLIES] = {0};
    size_t count = 0;
    if (task.rows_left > SMALL_TASK_ROWS)
        count = expand(task, children, tally);
    else
        search(task, tally);

    pthread_mutex_lock(&pool.lock);
    push(children, count);
    pool.tally[SOLUTIONS] += tally[SOLUTIONS];
    pool.tally[BOARDS] += tally[BOARDS];
    if (--pool.running + pool.queued == 0)
        pthread_cond_signal(&pool.is_idle);
}

static void *work(void *unused)
{
    pthread_mutex_lock(&pool.lock);
    while (!pool.is_closed) {
        if (pool.queued > 0)
            run_newest_task();
        else
            pthread_cond_wait(&pool.has_tasks, &pool.lock);
    }
    pthread_mutex_unlock(&pool.lock);
    return unused;
}

/* Waits up to `timeout` nanoseconds for this rank to run out of tasks. */
static uint64_t tasks_left(long timeout)
{
    struct timespec end;
    timespec_get(&end, TIME_UTC);
    end.tv_nsec += timeout;
    end = (struct timespec){end.tv_sec + end.tv_nsec / 1000000000, end.tv_nsec % 1000000000};
    pthread_mutex_lock(&pool.lock);
    if (timeout > 0 && pool.queued + pool.running > 0)
        pthread_cond_timedwait(&pool.is_idle, &pool.lock, &end);
    const uint64_t count = pool.queued + pool.running;
    pthread_mutex_unlock(&pool.lock);
    return count;
}

/* ---- Stealing ---- */

static pp_action steal, stolen;

/* A handler's send never blocks and runs no handler, so it may hold the lock. */
static void on_steal(pp_port *lane, const pp_parcel *parcel, void *user)
{
    (void)user;
    pthread_mutex_lock(&pool.lock);
    const size_t half = pool.queued / 2;
    if (half > 0) {
        check(pp_send(lane, parcel->source, stolen, pool.tasks, half * sizeof *pool.tasks));
        pool.queued -= half;
        memmove(pool.tasks, pool.tasks + half, pool.queued * sizeof *pool.tasks);
    }
    pthread_mutex_unlock(&pool.lock);
}

static void on_stolen(pp_port *lane, const pp_parcel *parcel, void *user)
{
    (void)lane, (void)user;
    const size_t count = parcel->size / sizeof(struct task);
    pthread_mutex_lock(&pool.lock);
    push(parcel->data, count);
    pool.tally[STOLEN] += count;
    pthread_mutex_unlock(&pool.lock);
}

/* Lets idle ranks steal once, and returns how many tasks the whole job has left. */
static uint64_t share_tasks(int round)
{
    const int rank = pp_rank(port), others = pp_size(port) - 1;
    if (tasks_left(ROUND_NS) == 0 && others > 0)
        check(pp_send(port, (rank + 1 + round % others) % (others + 1), steal, NULL, 0));
    check(pp_quiesce(port));
    /* No task moves until every rank has counted, because no rank leaves the allreduce before
     * then. */
    uint64_t left = tasks_left(0);
    check(pp_allreduce(port, &left, 1, PP_UINT64, PP_SUM));
    return left;
}

/* ---- The program ---- */

static void run_workers(int count)
{
    pthread_t workers[MOST_THREADS];
    for (int i = 0; i < count; i++)
        if (pthread_create(&workers[i], NULL, work, NULL) != 0)
            die("cannot start a worker; ask for fewer threads");
    for (int round = 1; share_tasks(round) > 0; round++)
        continue;

    pthread_mutex_lock(&pool.lock);
    pool.is_closed = true;
    pthread_cond_broadcast(&pool.has_tasks);
    pthread_mutex_unlock(&pool.lock);
    for (int i = 0; i < count; i++)
        pthread_join(workers[i], NULL);
}

/* Returns 0 unless the text is a number from 1 to `most`. */
static int parse(const char *text, int most)
{
    char *end;
    const long number = strtol(text, &end, 10);
    return *end == '\0' && number >= 1 && number <= most ? (int)number : 0;
}

int main(int argc, char **argv)
{
    const int queens = argc == 2 || argc == 3 ? parse(argv[1], MOST_QUEENS) : 0;
    const int threads = argc == 3 ? parse(argv[2], MOST_THREADS) : 2;
    if (!queens || !threads) {
        fprintf(stderr, "usage: pprun -n RANKS tasks QUEENS [THREADS], up to %d and %d\n",
                MOST_QUEENS, MOST_THREADS);
        return 2;
    }
    whole_row = (1U << queens) - 1;
    check(pp_open("progress_threads=1", &port));
    check(pp_register(port, "steal", on_steal, NULL, &steal));
    check(pp_register(port, "stolen", on_stolen, NULL, &stolen));
    check(pp_start(port));

    pthread_mutex_lock(&pool.lock);
    push(&(struct task){.rows_left = (uint32_t)queens}, pp_rank(port) == 0);
    if (pool.queued > 0)
        run_newest_task();
    pthread_mutex_unlock(&pool.lock);
    /* Another rank gets a share of the first row before the workers begin. */
    check(pp_barrier(port));
    share_tasks(0);
    run_workers(threads);

    check(pp_allreduce(port, pool.tally, TALLIES, PP_UINT64, PP_SUM));
    if (pp_rank(port) == 0)
        printf("%" PRIu64 " solutions, %" PRIu64 " boards searched, %" PRIu64 " tasks stolen\n",
               pool.tally[SOLUTIONS], pool.tally[BOARDS], pool.tally[STOLEN]);
    if (fflush(stdout) != 0)
        die("cannot write the result");

    const pp_status closed = pp_close(port);
    port = NULL;
    check(closed);
    free(pool.tasks);
    return 0;
}

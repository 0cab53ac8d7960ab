/* The workloads of puts and gets on parcelport. */
#include "ours.h"
#include "pair.h"

static pp_remote malloc_region, own_region;

/* A signal is of use only to a rank that then reads the bytes, so this one reads the last. */
static void on_signal(pp_port *lane, int source, uint64_t stamp, void *memory)
{
    (void)lane, (void)source;
    if (((const uint8_t *)memory)[work.size - 1] != stamp)
        die("a signal", "it came without its bytes");
    arrivals++;
}

static void put_ping_pong(long count, const pp_remote *region)
{
    static uint8_t stamp;
    while (iterates(&count)) {
        work.outgoing[work.size - 1] = (char)++stamp;
        if (!work.leads)
            await_arrivals(1);
        while (is_put_off(
            pp_put_signal(port, region, 0, work.outgoing, work.size, stamp, (pp_done){0})))
            continue;
        if (work.leads)
            await_arrivals(1);
    }
}

void put_to_malloc(long count)
{
    put_ping_pong(count, &malloc_region);
}

void put_to_own(long count)
{
    put_ping_pong(count, &own_region);
}

void get(long count)
{
    while (work.leads && iterates(&count)) {
        outstanding++;
        while (is_put_off(
            pp_get(port, &malloc_region, 0, work.incoming, work.size, (pp_done){on_done, NULL})))
            continue;
        while (outstanding > (count > 0 ? work.window : 0))
            make_progress();
    }
}

static void list_pages(pp_span *spans, char *memory)
{
    for (size_t i = 0; i < SCATTERED_PAGES; i++)
        spans[i] = (pp_span){work.page_offsets[i], memory + work.page_offsets[i], work.size};
}

/* The signal is the last byte of the first page. */
void put_pages(long count)
{
    pp_span spans[SCATTERED_PAGES];
    list_pages(spans, work.outgoing);
    while (iterates(&count)) {
        await_arrivals(!work.leads);
        while (is_put_off(pp_put_many(port, &malloc_region, spans, SCATTERED_PAGES, &(uint64_t){1},
                                      (pp_done){0})))
            continue;
        await_arrivals(work.leads);
    }
}

void get_pages(long count)
{
    pp_span spans[SCATTERED_PAGES];
    list_pages(spans, work.incoming);
    while (work.leads && iterates(&count)) {
        outstanding++;
        check(pp_get_many(port, &malloc_region, spans, SCATTERED_PAGES, (pp_done){on_done, NULL}));
        while (outstanding > 0)
            make_progress();
    }
}

static pp_remote trade(void *memory, size_t size)
{
    pp_remote mine;
    check(pp_expose(port, memory, size, PP_READ | PP_WRITE, on_signal, memory, &mine));
    return *(const pp_remote *)pair_swap(&mine, sizeof mine);
}

void trade_regions(void)
{
    void *own;
    check(pp_alloc(port, PAGE, &own));
    own_region = trade(own, PAGE);
    malloc_region = trade(incoming_memory(), LARGEST_SIZE);
}

/* Counts the words of files across the ranks of a job: `pprun -n 4 wordcount [--time] FILE...`.
 *
 * Each rank reads its share of the files, and sends every word to the rank that owns it. When all
 * are counted, rank 0 gathers the tables and prints `COUNT WORD` lines, by falling count and then
 * by word. A word is a run of ASCII letters, in lower case. `--time` prints the seconds that
 * counting took on stderr. */
#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <parcelport.h>

/* ---- Failing, timing and growing ---- */

static _Noreturn void die(const char *what, const char *why);

static double seconds(void)
{
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

struct buffer {
    char *data;
    size_t size, capacity;
};

/* Returns `size` new bytes at the buffer's end. The old bytes may move. */
static void *extend(struct buffer *buffer, size_t size)
{
    buffer->size += size;
    if (buffer->size > buffer->capacity) {
        buffer->capacity = 2 * buffer->size;
        buffer->data = realloc(buffer->data, buffer->capacity);
        if (!buffer->data)
            die("cannot grow a buffer", strerror(errno));
    }
    return buffer->data + buffer->size - size;
}

/* ---- The words that this rank owns ---- */

/* A word is padded with at least one null byte, to a multiple of this size. So nearly all words
 * have one size, and neither hashing nor sending takes an unpredictable branch. */
enum { WORD_UNIT = 16 };

struct entry {
    uint64_t count, size;
    char word[];
};

/* The entries lie end to end and hold no pointer, so that they can travel as they are. */
struct table {
    struct buffer entries;
    size_t *slots; /* A hash table of offsets into `entries`, plus 1. An empty slot is 0. */
    size_t slot_count, entry_count;
};

static struct entry *entry_in(const struct table *table, size_t slot)
{
    return (struct entry *)(table->entries.data + slot - 1);
}

/* The high half picks the owner and the low half the slot, so that the words of one owner still
 * spread over all its slots. */
static uint64_t hash(const char *word, size_t size)
{
    uint64_t value = 0, letters;
    for (size_t at = 0; at < size; at += sizeof letters) {
        memcpy(&letters, word + at, sizeof letters);
        value = (value ^ letters) * 0x9e3779b97f4a7c15;
        value ^= value >> 32;
    }
    return value;
}

/* The word's slot, or the empty one where it belongs. */
static size_t *find_slot(const struct table *table, const char *word, size_t size)
{
    for (uint64_t i = hash(word, size);; i++) {
        size_t *slot = &table->slots[i & (table->slot_count - 1)];
        if (*slot == 0)
            return slot;
        const struct entry *entry = entry_in(table, *slot);
        if (entry->size == size && memcmp(entry->word, word, size) == 0)
            return slot;
    }
}

static void double_slots(struct table *table)
{
    free(table->slots);
    table->slot_count = table->slot_count ? 2 * table->slot_count : 1024;
    table->slots = calloc(table->slot_count, sizeof *table->slots);
    if (!table->slots)
        die("cannot grow the table", strerror(errno));
    for (size_t slot = 1; slot <= table->entries.size;) {
        const struct entry *entry = entry_in(table, slot);
        *find_slot(table, entry->word, entry->size) = slot;
        slot += sizeof *entry + entry->size;
    }
}

static void count_word(struct table *table, const char *word, size_t size)
{
    if (table->entry_count >= table->slot_count / 2)
        double_slots(table);
    size_t *slot = find_slot(table, word, size);
    if (*slot == 0) {
        *slot = table->entries.size + 1;
        struct entry *entry = extend(&table->entries, sizeof *entry + size);
        *entry = (struct entry){.size = size};
        memcpy(entry->word, word, size);
        table->entry_count++;
    }
    entry_in(table, *slot)->count++;
}

/* ---- Reading files, and printing counts ---- */

static void send_word(const char *word, size_t size);

static int owner_of(const char *word, size_t size, int ranks)
{
    return (int)((hash(word, size) >> 32) * (uint64_t)ranks >> 32);
}

static void end_word(struct buffer *word)
{
    if (word->size == 0)
        return;
    memset(extend(word, WORD_UNIT), 0, WORD_UNIT);
    send_word(word->data, word->size - word->size % WORD_UNIT);
    word->size = 0;
}

static void send_words_of(const char *path)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        die(path, strerror(errno));
    struct buffer word = {0};
    while (!feof(file)) {
        char block[1 << 16];
        size_t size = fread(block, 1, sizeof block, file);
        if (ferror(file))
            die(path, strerror(errno));
        for (size_t i = 0; i < size; i++) {
            char lower = (char)(block[i] | ('a' - 'A'));
            if (lower >= 'a' && lower <= 'z')
                *(char *)extend(&word, 1) = lower;
            else
                end_word(&word);
        }
    }
    end_word(&word);
    free(word.data);
    fclose(file);
}

struct line {
    uint64_t count;
    const char *word;
};

static void add_lines(struct buffer *lines, const char *entries, size_t size)
{
    for (size_t at = 0; at < size;) {
        const struct entry *entry = (const void *)(entries + at);
        if (entry->count == 0)
            break;
        struct line *line = extend(lines, sizeof *line);
        *line = (struct line){entry->count, entry->word};
        at += sizeof *entry + entry->size;
    }
}

static int by_count_then_word(const void *left, const void *right)
{
    const struct line *a = left, *b = right;
    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    return strcmp(a->word, b->word);
}

static void print_sorted(struct line *lines, size_t count)
{
    qsort(lines, count, sizeof *lines, by_count_then_word);
    for (size_t i = 0; i < count; i++) {
        printf("%" PRIu64 " ", lines[i].count);
        puts(lines[i].word);
    }
    if (fflush(stdout) != 0 || ferror(stdout))
        die("cannot write the counts", strerror(errno));
}

/* ---- The job ---- */

static pp_port *port;
static int ranks;
static pp_action counting;

/* The other ranks would wait for this one, so end them too. */
static _Noreturn void die(const char *what, const char *why)
{
    fprintf(stderr, "wordcount: %s: %s\n", what, why);
    if (port)
        pp_abort(port, 1);
    exit(1);
}

static void check(pp_status status)
{
    if (status != PP_OK)
        die(pp_strerror(status), pp_last_error());
}

static void send_word(const char *word, size_t size)
{
    check(pp_send(port, owner_of(word, size, ranks), counting, word, size));
}

static void on_words(pp_port *lane, const pp_parcel *first, size_t count, size_t stride, void *user)
{
    (void)lane;
    const char *words = first->data;
    for (size_t i = 0, size = first->size; i < count; i++)
        count_word(user, words + i * stride, size);
}

static void on_word(pp_port *lane, const pp_parcel *parcel, void *user)
{
    on_words(lane, parcel, 1, 0, user);
}

/* A payload of `rendezvous_threshold` or more is not copied on its way: RMA moves it. A small table
 * is padded with zeros to go that way too, since that is what this program is here to show. */
#define SETTINGS "rendezvous_threshold=4096"

static void send_table(struct buffer *entries, pp_action gather)
{
    while (entries->size < 4096)
        *(struct entry *)extend(entries, sizeof(struct entry)) = (struct entry){0};
    check(pp_send(port, 0, gather, entries->data, entries->size));
}

/* Keeping the parcel saves a copy of the words. pp_close releases it. */
static void on_table(pp_port *lane, const pp_parcel *parcel, void *lines)
{
    const pp_parcel *kept;
    check(pp_keep(lane, parcel, &kept));
    add_lines(lines, kept->data, kept->size);
}

int main(int argc, char **argv)
{
    const bool is_timed = argc > 1 && strcmp(argv[1], "--time") == 0;
    const int first_file = is_timed ? 2 : 1;
    if (argc <= first_file) {
        fputs("usage: pprun -n RANKS wordcount [--time] FILE...\n", stderr);
        return 2;
    }
    struct table owned = {0};
    struct buffer lines = {0};
    pp_action gather;
    check(pp_open(SETTINGS, &port));
    check(pp_register(port, "count", on_word, &owned, &counting));
    check(pp_set_run_handler(port, counting, on_words));
    check(pp_register(port, "gather", on_table, &lines, &gather));
    check(pp_start(port));
    const int rank = pp_rank(port);
    ranks = pp_size(port);

    const double start = seconds();
    for (int i = first_file + rank; i < argc; i += ranks)
        send_words_of(argv[i]);
    check(pp_quiesce(port));
    if (is_timed && rank == 0)
        fprintf(stderr, "%.6f seconds\n", seconds() - start);

    send_table(&owned.entries, gather);
    check(pp_quiesce(port));
    if (lines.size > 0)
        print_sorted((struct line *)lines.data, lines.size / sizeof(struct line));

    pp_status closed = pp_close(port);
    port = NULL;
    check(closed);
    free(lines.data);
    free(owned.entries.data);
    free(owned.slots);
    return 0;
}

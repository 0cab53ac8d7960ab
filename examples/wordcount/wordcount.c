/* Counts the words of files across the ranks of a job: `pprun -n 4 wordcount FILE...`.
 *
 * Each rank reads its share of the files, and sends every word to the rank that owns it. When all
 * are counted, rank 0 gathers the tables and prints `COUNT WORD` lines, by falling count and then
 * by word. A word is a run of ASCII letters, in lower case. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <parcelport.h>

/* ---- Failing, and growing ---- */

static pp_port *port;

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

struct buffer {
    char *data;
    size_t size, capacity;
};

/* Returns the `size` new bytes at its end. The old ones may move. */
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

struct entry {
    uint64_t count, length;
    char word[]; /* Then at least one null byte, up to a multiple of 8. */
};

/* The entries lie end to end and hold no pointer, so that they can travel as they are. */
struct table {
    struct buffer entries;
    size_t *slots; /* A hash table of offsets into `entries`, plus 1. An empty slot is 0. */
    size_t slot_count, entry_count;
};

static size_t entry_size(size_t length)
{
    return sizeof(struct entry) + length / 8 * 8 + 8;
}

static struct entry *entry_in(const struct table *table, size_t slot)
{
    return (struct entry *)(table->entries.data + slot - 1);
}

/* FNV-1a, then mixed. The high half picks the owner and the low half the slot, so that the words
 * of one owner still spread over all its slots. */
static uint64_t hash(const char *word, size_t length)
{
    const uint64_t prime = 0x100000001b3, golden_ratio = 0x9e3779b97f4a7c15;
    uint64_t value = 0xcbf29ce484222325;
    for (size_t i = 0; i < length; i++)
        value = (value ^ (unsigned char)word[i]) * prime;
    return (value ^ value >> 32) * golden_ratio;
}

/* The word's slot, or the empty one where it belongs. */
static size_t *find_slot(const struct table *table, const char *word, size_t length)
{
    for (uint64_t i = hash(word, length);; i++) {
        size_t *slot = &table->slots[i & (table->slot_count - 1)];
        if (*slot == 0)
            return slot;
        const struct entry *entry = entry_in(table, *slot);
        if (entry->length == length && memcmp(entry->word, word, length) == 0)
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
        *find_slot(table, entry->word, entry->length) = slot;
        slot += entry_size(entry->length);
    }
}

static void on_word(pp_port *lane, const pp_parcel *parcel, void *user)
{
    (void)lane;
    struct table *table = user;
    if (table->entry_count >= table->slot_count / 2)
        double_slots(table);
    size_t *slot = find_slot(table, parcel->data, parcel->size);
    if (*slot == 0) {
        *slot = table->entries.size + 1;
        size_t size = entry_size(parcel->size);
        struct entry *entry = memset(extend(&table->entries, size), 0, size);
        entry->length = parcel->size;
        memcpy(entry->word, parcel->data, parcel->size);
        table->entry_count++;
    }
    entry_in(table, *slot)->count++;
}

/* ---- Reading files ---- */

static void send_word(struct buffer *word, pp_action count)
{
    if (word->size == 0)
        return;
    uint64_t owner = (hash(word->data, word->size) >> 32) * (uint64_t)pp_size(port) >> 32;
    check(pp_send(port, (int)owner, count, word->data, word->size));
    word->size = 0;
}

static void send_words_of(const char *path, pp_action count)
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
                send_word(&word, count);
        }
    }
    send_word(&word, count);
    free(word.data);
    fclose(file);
}

/* ---- Gathering the tables on rank 0 ---- */

struct line {
    uint64_t count;
    const char *word;
};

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
static void on_table(pp_port *lane, const pp_parcel *parcel, void *user)
{
    struct buffer *lines = user;
    const pp_parcel *kept;
    check(pp_keep(lane, parcel, &kept));
    for (size_t at = 0; at < kept->size;) {
        const struct entry *entry = (const void *)((const char *)kept->data + at);
        if (entry->count == 0)
            break;
        struct line *line = extend(lines, sizeof *line);
        *line = (struct line){entry->count, entry->word};
        at += entry_size(entry->length);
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

int main(int argc, char **argv)
{
    if (argc < 2) {
        fputs("usage: pprun -n RANKS wordcount FILE...\n", stderr);
        return 2;
    }
    struct table table = {0};
    struct buffer lines = {0};
    pp_action count, gather;
    check(pp_open(SETTINGS, &port));
    check(pp_register(port, "count", on_word, &table, &count));
    check(pp_register(port, "gather", on_table, &lines, &gather));
    check(pp_start(port));

    for (int i = 1 + pp_rank(port); i < argc; i += pp_size(port))
        send_words_of(argv[i], count);
    check(pp_quiesce(port));

    send_table(&table.entries, gather);
    check(pp_quiesce(port));
    if (lines.size > 0)
        print_sorted((struct line *)lines.data, lines.size / sizeof(struct line));

    pp_status closed = pp_close(port);
    port = NULL;
    check(closed);
    free(lines.data);
    free(table.entries.data);
    free(table.slots);
    return 0;
}

/* Reads the value of each option of a test. */
#include "options.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "message.h"

void options_init(struct options *options)
{
    *options = (struct options){
        .size = 8, .pieces = {8}, .piece_count = 1, .threads = 1, .percentile = 50};
}

/* Whether the first `length` bytes of `text` are one of `words`, which have blanks between. */
static bool starts_as_one_of(const char *text, size_t length, const char *words)
{
    for (const char *word = words; *word; word += strspn(word, " ")) {
        const size_t word_length = strcspn(word, " ");
        if (word_length == length && strncmp(word, text, length) == 0)
            return true;
        word += word_length;
    }
    return false;
}

static bool is_one_of(const char *text, const char *words)
{
    return starts_as_one_of(text, strlen(text), words);
}

static bool parse_pieces(const char *text, struct options *options)
{
    uint64_t piece, count;
    if (scan_pair(text, ':', &piece, &count)) {
        if (count == 0 || count > MOST_PIECES)
            return refuse("-s takes from 1 to %d pieces, not '%.80s'", MOST_PIECES, text);
        for (size_t i = 0; i < count; i++)
            options->pieces[i] = piece;
    } else {
        count = 0;
        const char *at = text;
        do {
            if (count == MOST_PIECES)
                return refuse("-s takes at most %d pieces", MOST_PIECES);
            if (!scan_number(&at, &options->pieces[count++]) || (*at && *at != ','))
                return refuse("-s takes a size such as 8, 64K, 16,48 or 1024:16, not '%.80s'",
                              text);
        } while (*at++);
    }
    options->piece_count = count;
    options->size = 0;
    for (size_t i = 0; i < count; i++)
        options->size += options->pieces[i];
    return options->size <= MOST || refuse("-s %.80s is too large", text);
}

/* Reads `A` or `A,B`, in which each is `no` or `yes`. `answers[RECEIVE]` is left alone without B.
 */
static bool scan_sides(const char *text, const char *no, const char *yes, bool answers[SIDES])
{
    for (enum side side = SEND; side < SIDES; side++) {
        const size_t length = strcspn(text, ",");
        answers[side] = starts_as_one_of(text, length, yes);
        if (!answers[side] && !starts_as_one_of(text, length, no))
            return false;
        if (!text[length])
            return true;
        text += length + 1;
    }
    return false;
}

static bool parse_layout(const char *text, struct options *options)
{
    bool *is_packed = options->is_packed;
    is_packed[SEND] = false;
    is_packed[RECEIVE] = true;
    if (is_one_of(text, "short bcopy"))
        options->sending = SEND_BODY;
    else if (is_one_of(text, "zcopy shortiov"))
        options->sending = SEND_CHUNKS;
    else if (scan_sides(text, "iov", "contig", is_packed))
        options->sending = is_packed[SEND] && is_packed[RECEIVE] ? SEND_WHOLE : SEND_CHUNKS;
    else
        return refuse("-D takes short, bcopy, zcopy, shortiov, or one or two of iov and contig, "
                      "not '%.80s'",
                      text);
    return true;
}

static bool parse_memory(const char *text, struct options *options)
{
    bool is_alloc[SIDES] = {false, false};
    if (!scan_sides(text, "host", "alloc", is_alloc))
        return refuse("-m takes host or alloc, not '%.80s': parcelport moves only host memory",
                      text);
    options->memory[SEND] = is_alloc[SEND] ? MEMORY_ALLOC : MEMORY_HOST;
    options->memory[RECEIVE] =
        is_alloc[strchr(text, ',') ? RECEIVE : SEND] ? MEMORY_ALLOC : MEMORY_HOST;
    return true;
}

/* The value becomes part of pp_open's settings, on the server too, and must stay a single value
 * there. */
static bool parse_setting(const struct syntax *option, const char *text, char value[NAME_SIZE])
{
    bool is_plain = *text && strlen(text) < NAME_SIZE;
    for (const char *at = text; *at; at++)
        is_plain &= isgraph((unsigned char)*at) && !strchr("=#'\"", *at);
    if (is_plain)
        snprintf(value, NAME_SIZE, "%s", text);
    return is_plain || refuse("%s takes a name, or several with commas between, not '%.80s'",
                              option->name, text);
}

static const char *provider_for(const char *transport)
{
    if (is_one_of(transport, "posix sysv cma knem xpmem mm sm"))
        return "shm";
    if (is_one_of(transport, "ib rc rc_verbs rc_mlx5 rc_v rc_x dc dc_mlx5 dc_x "
                             "ud ud_verbs ud_mlx5 ud_v ud_x"))
        return "verbs";
    return is_one_of(transport, "srd") ? "ofi:efa" : transport;
}

static bool parse_percentile(const char *text, double *percentile)
{
    char *end;
    *percentile = strtod(text, &end);
    return (end > text && !*end && !text[strspn(text, "0123456789.")] && *percentile <= 100) ||
           refuse("-R takes a number from 0 to 100, not '%.80s'", text);
}

static bool parse_sweep(const char *text, struct options *options)
{
    options->sweeps = true;
    options->sweep_from = options->sweep_to = 0;
    return !text ||
           (scan_pair(text, ':', &options->sweep_from, &options->sweep_to) &&
            options->sweep_from <= options->sweep_to && options->sweep_to > 0 &&
            options->sweep_to <= MOST) ||
           refuse("--sweep takes two sizes, the smaller first, as in 8:1M, not '%.80s'", text);
}

static bool parse_offsets(const char *text, uint64_t offset[SIDES])
{
    return (scan_pair(text, ',', &offset[SEND], &offset[RECEIVE]) && offset[SEND] < PAGE &&
            offset[RECEIVE] < PAGE) ||
           refuse("--offsets takes two numbers below %d, as in 0,16, not '%.80s'", PAGE, text);
}

static bool parse_mode(const struct syntax *option, const char *text, struct options *options)
{
    switch (option->code) {
    case 'r':
        options->receiving = is_one_of(text, "recv") ? RECEIVE_PLACED : RECEIVE_IN_PLACE;
        return is_one_of(text, "recv recv_data") ||
               refuse("-r takes recv or recv_data, not '%.80s'", text);
    case 'M':
        options->is_multi = is_one_of(text, "multi");
        return is_one_of(text, "single serialized multi") ||
               refuse("-M takes single, serialized or multi, not '%.80s'", text);
    case 'E':
        options->sleeps = is_one_of(text, "sleep");
        return is_one_of(text, "poll sleep") || refuse("-E takes poll or sleep, not '%.80s'", text);
    default:
        return is_one_of(text, "thread thread_spinlock thread_mutex") ||
               refuse("-A takes thread, thread_spinlock or thread_mutex, not '%.80s': parcelport "
                      "installs no signal handler",
                      text);
    }
}

static bool parse_value(const struct syntax *option, const char *text, struct options *options)
{
    switch (option->code) {
    case 't':
        options->test = find_test(text, &options->alias);
        return options->test || refuse("there is no test '%.80s'", text);
    case 's':
        return parse_pieces(text, options);
    case 'n':
        return parse_number(option, text, 1, MOST, &options->iterations);
    case 'w':
        return parse_number(option, text, 0, MOST, &options->warm_up);
    case 'O':
        return parse_number(option, text, 0, MOST, &options->outstanding);
    case 'W':
        return parse_number(option, text, 0, MOST, &options->window);
    case 'H':
        return parse_number(option, text, 0, MOST, &options->header);
    case 'i':
        return parse_number(option, text, 0, MOST, &options->stride);
    case 'T':
        return parse_number(option, text, 1, MOST_THREADS, &options->threads);
    case 'D':
        return parse_layout(text, options);
    case 'm':
        return parse_memory(text, options);
    case 'x':
        return parse_setting(option, provider_for(text), options->provider);
    case 'd':
        /* UCX's shared memory and loopback have a device each. */
        *options->devices = '\0';
        return is_one_of(text, "memory memory0 self") ||
               parse_setting(option, text, options->devices);
    case 'R':
        return parse_percentile(text, &options->percentile);
    case OPTION_OFFSETS:
        return parse_offsets(text, options->offset);
    default:
        return parse_mode(option, text, options);
    }
}

/* The rest, such as -B, are looked up in `is_given`. */
static void set_switch(int code, struct options *options)
{
    if (code == 'U' || code == 'y')
        options->receiving = RECEIVE_COPIED;
    if (code == 'z')
        options->memory[SEND] = options->memory[RECEIVE] = MEMORY_ALLOC;
    options->verifies |= code == 'V' || code == OPTION_VERIFY;
    options->reads |= code == OPTION_READ;
    options->is_quiet |= code == 'q';
}

bool options_take(const struct syntax *option, const char *value, void *user)
{
    struct options *options = user;
    if (!option)
        return refuse("'%.80s' is neither an option nor the value of one", value);
    if (option->scope == OF_COMMAND)
        return refuse("%s belongs on the command line", option->name);
    if (option->scope == UNSUPPORTED)
        return refuse("%s is not supported: %s", option->name, option->help);
    options->is_given[option->code] = true;
    if (option->code == OPTION_SWEEP)
        return parse_sweep(value, options);
    if (option->value)
        return parse_value(option, value, options);
    set_switch(option->code, options);
    return true;
}

bool options_parse(const char *text, struct options *options)
{
    options_init(options);
    char *copy = strdup(text), *rest;
    char **words = calloc(strlen(text) / 2 + 3, sizeof *words);
    bool is_read = copy && words;
    if (is_read) {
        int count = 0;
        words[count++] = "ppperf";
        for (char *word = strtok_r(copy, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
            words[count++] = word;
        is_read = read_options(count, words, options_take, options);
    } else {
        keep_reason("out of memory");
    }
    free(words);
    free(copy);
    return is_read;
}

/* Parses hostfile entries, in the forms that other launchers and schedulers use:
 *
 *   node1                                         PBS and LSF, with one line for each slot
 *   node1 slots=4 max_slots=8 username=ada port=2222                              Open MPI
 *   node1:4 user=ada binding=core                                           MPICH's Hydra
 *   node1 4 all.q@node1 UNDEFINED                                             Grid Engine */
#include "tools/pprun/job/hostfile.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/settings/settings.h"
#include "tools/pprun/util/buffer.h"
#include "tools/pprun/util/system.h"

#define BLANKS " \t\v\f"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

enum { MAX_FILE_SIZE = 64 << 20 };

/* Hydra's `binding` is accepted and ignored, because --bind applies to the whole job. */
enum key { SLOTS, MAX_SLOTS, USER, PORT, BINDING, KEY_COUNT };

/* In a hostfile, a key may have `-` in place of `_`, and any case. */
static const struct {
    const char *name;
    enum key key;
} key_names[] = {
    {"slots", SLOTS},         {"cpu", SLOTS},           {"count", SLOTS},
    {"max_slots", MAX_SLOTS}, {"slots_max", MAX_SLOTS}, {"max_cpu", MAX_SLOTS},
    {"cpu_max", MAX_SLOTS},   {"max_count", MAX_SLOTS}, {"count_max", MAX_SLOTS},
    {"user", USER},           {"username", USER},       {"user_name", USER},
    {"port", PORT},           {"binding", BINDING},
};

/* One line, cut into its parts. A value that the line does not give is NULL. */
struct entry {
    const char *name;
    const char *values[KEY_COUNT];
};

/* Cuts `word` down to the host's name, and returns the text of its slots or NULL. The word is
 * `host`, `host:4`, `fd00::1` or `[fd00::1]:4`, each with or without a user. */
static const char *cut_slots(char *word)
{
    char *host = strrchr(word, '@');
    host = host ? host + 1 : word;
    char *colon = strchr(host, ':');
    char *bracket = strchr(host, ']');
    if (*host == '[' && bracket && (bracket[1] == ':' || bracket[1] == '\0')) {
        colon = bracket[1] ? bracket + 1 : NULL;
        *bracket = '\0';
        memmove(host, host + 1, (size_t)(bracket - host));
    } else if (colon != strrchr(host, ':')) {
        colon = NULL;
    }
    if (!colon)
        return NULL;
    *colon = '\0';
    return colon + 1;
}

/* Removes the blanks in `slots = 4` and `host : 4`, so that blanks only separate words. */
static void remove_inner_blanks(char *line)
{
    char *out = line;
    for (const char *in = line; *in;) {
        size_t blanks = strspn(in, BLANKS);
        bool joins_next = in[blanks] == '=' || (in[blanks] == ':' && in[blanks + 1] != ':');
        bool joins_last = out > line && (out[-1] == '=' ||
                                         (out[-1] == ':' && (out - 1 == line || out[-2] != ':')));
        if (blanks == 0)
            *out++ = *in++;
        else if (!joins_next && !joins_last)
            *out++ = ' ';
        in += blanks;
    }
    *out = '\0';
}

/* Returns KEY_COUNT unless `word` is KEY=VALUE with a known key. */
static enum key key_of(const char *word)
{
    const size_t length = strcspn(word, "=");
    char *name = text_copy(word, length);
    for (char *dash = name; (dash = strchr(dash, '-'));)
        *dash = '_';
    enum key key = KEY_COUNT;
    for (size_t i = 0; word[length] && i < COUNT_OF(key_names); i++)
        if (strcasecmp(name, key_names[i].name) == 0)
            key = key_names[i].key;
    free(name);
    return key;
}

static bool is_number(const char *word)
{
    return word[strspn(word, "0123456789")] == '\0';
}

/* Recognises Grid Engine's third column, as in `all.q@node1`. Taking any word for a queue would
 * drop the second host of `node1 4 node2 4` in silence. */
static bool is_queue(const char *word)
{
    const char *dot = strrchr(word, '.');
    return !strchr(word, '=') && (strchr(word, '@') || (dot && strcmp(dot, ".q") == 0));
}

/* Parses the words after the host's name. `rest` is the state of strtok_r. */
static bool parse_values(struct entry *entry, char **rest)
{
    const char *word = strtok_r(NULL, BLANKS, rest);
    if (word && is_number(word) && !entry->values[SLOTS]) {
        entry->values[SLOTS] = word;
        word = strtok_r(NULL, BLANKS, rest);
        /* The last column has the job's cores. pprun binds within the CPUs that it is given. */
        if (word && is_queue(word))
            return true;
    }
    for (; word; word = strtok_r(NULL, BLANKS, rest)) {
        const enum key key = key_of(word);
        if (key == KEY_COUNT)
            return fail("'%s' follows the host; write `host`, `host:4` or `host slots=4`", word);
        if (entry->values[key])
            return fail("%s: the value of '%s' is given twice", entry->name, word);
        entry->values[key] = strchr(word, '=') + 1;
    }
    return true;
}

static bool parse_if_given(const char *what, const char *text, uint32_t most, uint32_t *number)
{
    *number = 0;
    return !text || parse_positive(what, text, most, number);
}

static bool add_entry(struct hosts *hosts, const struct entry *entry)
{
    uint32_t slots, max_slots, port;
    if (!parse_if_given("slots", entry->values[SLOTS], PPI_MAX_RANKS, &slots) ||
        !parse_if_given("max_slots", entry->values[MAX_SLOTS], PPI_MAX_RANKS, &max_slots) ||
        !parse_if_given("port", entry->values[PORT], UINT16_MAX, &port))
        return false;
    if (max_slots && slots > max_slots)
        return fail("%s has more slots than its max_slots", entry->name);
    const char *user = entry->values[USER];
    if (user && strchr(entry->name, '@'))
        return fail("the user of %s is given twice", entry->name);
    char *name = text_format("%s%s%s", user ? user : "", user ? "@" : "", entry->name);
    const bool ok = hosts_add(hosts, name, (uint16_t)port, slots ? slots : max_slots);
    free(name);
    return ok;
}

/* A blank line adds nothing. */
static bool add_line(struct hosts *hosts, char *line)
{
    remove_inner_blanks(line);
    char *rest;
    char *name = strtok_r(line, BLANKS, &rest);
    if (!name)
        return true;
    struct entry entry = {name, {[SLOTS] = cut_slots(name)}};
    return parse_values(&entry, &rest) && add_entry(hosts, &entry);
}

bool hosts_add_list(struct hosts *hosts, const char *list)
{
    char *copy = text_format("%s", list);
    bool ok = true;
    for (char *rest = copy; ok && rest;) {
        char *entry = strsep(&rest, ",");
        ok = entry[strspn(entry, BLANKS)] ? add_line(hosts, entry) : fail("a host is left empty");
    }
    free(copy);
    return ok || fail("-H: %s", pp_last_error());
}

/* Comments start with `#`. Open MPI also has both of C's forms, so `in_block` says whether a block
 * comment is open at the start of the line, and afterwards whether one is open at its end. */
static void remove_comments(char *line, bool *in_block)
{
    for (char *at = line; *at; at++) {
        if (starts_with(at, *in_block ? "*/" : "/*")) {
            *in_block = !*in_block;
            at[0] = at[1] = ' ';
        } else if (*in_block) {
            *at = ' ';
        } else if (*at == '#' || starts_with(at, "//")) {
            *at = '\0';
            return;
        }
    }
}

static bool add_lines(struct hosts *hosts, char *text, const char *path)
{
    const uint64_t slots_before = hosts_slots(hosts);
    bool in_block = false;
    for (size_t number = 1; *text; number++) {
        /* Any line may have a byte-order mark, because people join files with cat. */
        char *line = text + (starts_with(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
        char *end = line + strcspn(line, "\r\n");
        text = end + (starts_with(end, "\r\n") ? 2 : *end != '\0');
        *end = '\0';
        remove_comments(line, &in_block);
        /* Text that was pasted from a web page has no-break spaces. */
        for (char *space = line; (space = strstr(space, NO_BREAK_SPACE));)
            space[0] = space[1] = ' ';
        if (!add_line(hosts, line))
            return fail("%s, line %zu: %s", path, number, pp_last_error());
    }
    if (in_block)
        return fail("%s ends inside a comment; close it with */", path);
    return hosts_slots(hosts) > slots_before || fail("%s names no host", path);
}

static bool read_text(const char *path, struct buffer *text)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t count = fd < 0 ? -1 : 1;
    while (count > 0 && text->size <= MAX_FILE_SIZE)
        count = buffer_read(text, fd);
    int error = errno;
    close_fd(&fd);
    if (count < 0)
        return fail("cannot read the hostfile %s: %s", path, strerror(error));
    if (count > 0)
        return fail("%s is over %s, too large for a hostfile", path,
                    ppi_size_text(MAX_FILE_SIZE).text);
    buffer_append(text, "", 1);
    if (strlen(text->data) + 1 < text->size)
        return fail("%s is binary or UTF-16; save it as UTF-8 text", path);
    return true;
}

bool hosts_add_file(struct hosts *hosts, const char *path)
{
    struct buffer text = {0};
    bool ok = read_text(path, &text) && add_lines(hosts, text.data, path);
    buffer_free(&text);
    return ok;
}

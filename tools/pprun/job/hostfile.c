/* Reads hosts from -H and from hostfiles, in the forms of Open MPI, MPICH and PBS. */
#include "tools/pprun/job/hosts.h"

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

enum { MAX_FILE_SIZE = 64 << 20 };

static bool parse_slots(const char *text, uint32_t *slots)
{
    uint64_t count;
    if (!ppi_parse_count(text, &count) || count < 1 || count > PPI_MAX_RANKS)
        return fail("slots must be a number from 1 to %d, not '%s'", PPI_MAX_RANKS, text);
    *slots = (uint32_t)count;
    return true;
}

/* Leaves the name alone in `entry`, which is `host`, `host:4`, `fd00::1` or `[fd00::1]:4`, each
 * with or without a user. */
static bool cut_slots(char *entry, uint32_t *slots)
{
    char *host = strrchr(entry, '@');
    host = host ? host + 1 : entry;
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
        return true;
    *colon = '\0';
    return parse_slots(colon + 1, slots);
}

/* Closes up `slots = 4` and `host : 4`, so that blanks only separate words. */
static void close_up(char *line)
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

static bool has_key(const char *word, const char *key)
{
    return strncasecmp(word, key, strlen(key)) == 0;
}

/* Adds nothing for a blank line. */
static bool add_line(struct hosts *hosts, char *line)
{
    close_up(line);
    char *rest;
    char *name = strtok_r(line, BLANKS, &rest);
    if (!name)
        return true;
    uint32_t slots = 0, most = 0;
    if (!cut_slots(name, &slots))
        return false;
    for (const char *word; (word = strtok_r(NULL, BLANKS, &rest));) {
        bool is_most = has_key(word, "max_slots=") || has_key(word, "max-slots=");
        if (!is_most && !has_key(word, "slots="))
            return fail("'%s' follows the host; write `host`, `host:4` or `host slots=4`", word);
        uint32_t *number = is_most ? &most : &slots;
        if (*number)
            return fail("the slots of %s are given twice", name);
        if (!parse_slots(strchr(word, '=') + 1, number))
            return false;
    }
    if (most && slots > most)
        return fail("%s has more slots than its max_slots", name);
    return hosts_add(hosts, name, slots ? slots : most);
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

static bool add_lines(struct hosts *hosts, char *text, const char *path)
{
    uint64_t slots_before = hosts_slots(hosts);
    for (size_t number = 1; *text; number++) {
        /* On any line, because people join files with cat. */
        char *line = text + (strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
        char *end = line + strcspn(line, "\r\n");
        text = end + (strncmp(end, "\r\n", 2) == 0 ? 2 : *end != '\0');
        line[strcspn(line, "#\r\n")] = '\0';
        /* Text pasted from a web page has no-break spaces. */
        for (char *space = line; (space = strstr(space, "\xc2\xa0"));)
            space[0] = space[1] = ' ';
        if (!add_line(hosts, line))
            return fail("%s, line %zu: %s", path, number, pp_last_error());
    }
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

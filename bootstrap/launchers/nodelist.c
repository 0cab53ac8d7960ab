/* Expands Slurm's host lists and task counts. */
#include "bootstrap/launchers/nodelist.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"
#include "base/error.h"
#include "base/settings/settings.h"

#define SEPARATORS ", \t\r\n"

enum { MAX_DIGITS = 18 };

struct expansion {
    const char *text, *where;
    struct ppi_nodelist *list;
    char name[PPI_NODELIST_MAX_NAME + 1]; /* The prefix that has been expanded so far. */
};

static pp_status refuse(const char *text, const char *where, const char *reason)
{
    return ppi_fail(PP_ERR_BOOTSTRAP, "%s is '%.200s', but %s", where, text, reason);
}

/* Returns how many digits it took, or 0 if there is no number. */
static int take_number(const char **text, uint64_t *number)
{
    size_t digits = strspn(*text, "0123456789");
    if (digits > MAX_DIGITS)
        return 0;
    *number = 0;
    for (size_t i = 0; i < digits; i++)
        *number = *number * 10 + (uint64_t)(*(*text)++ - '0');
    return (int)digits;
}

static bool take(const char **text, const char *word)
{
    bool found = strncmp(*text, word, strlen(word)) == 0;
    if (found)
        *text += strlen(word);
    return found;
}

static pp_status add_name(struct expansion *expansion)
{
    struct ppi_nodelist *list = expansion->list;
    if (list->count == PPI_NODELIST_MAX_HOSTS)
        return refuse(expansion->text, expansion->where, "that is over a million hosts");
    if (!ppi_array_make_room(&list->names, list->count, sizeof *list->names))
        return ppi_out_of_memory("a list of hosts");
    list->names[list->count] = strdup(expansion->name);
    if (!list->names[list->count])
        return ppi_out_of_memory("a list of hosts");
    list->count++;
    return PP_OK;
}

/* Expands `*rest` up to the next separator, and leaves `*rest` at that separator. Each result is
 * added to the list, behind the first `length` bytes of expansion->name. Every level of recursion
 * makes the name longer, which bounds the depth. */
static pp_status expand_name(struct expansion *expansion, size_t length, const char **rest)
{
    const char *text = expansion->text, *where = expansion->where, *at = *rest;
    size_t plain = strcspn(at, "[]" SEPARATORS);
    if (length + plain > PPI_NODELIST_MAX_NAME)
        return refuse(text, where, "a name in it is over 255 bytes long");
    memcpy(expansion->name + length, at, plain);
    length += plain;
    at += plain;
    expansion->name[length] = '\0';
    if (*at != '[' && *at != ']') {
        *rest = at;
        return add_name(expansion);
    }

    const char *closing = strchr(at, ']');
    if (!take(&at, "[") || !closing)
        return refuse(text, where, "its brackets do not match");
    do {
        uint64_t first = 0, last;
        int width = take_number(&at, &first);
        last = first;
        if (!width || (take(&at, "-") && !take_number(&at, &last)) || last < first ||
            (*at != ',' && at != closing))
            return refuse(text, where, "brackets must hold numbers and rising ranges: n[1-4,7]");
        for (uint64_t number = first; number <= last; number++) {
            int digits = snprintf(expansion->name + length, sizeof expansion->name - length,
                                  "%0*" PRIu64, width, number);
            *rest = closing + 1;
            pp_status status = expand_name(expansion, length + (size_t)digits, rest);
            if (status != PP_OK)
                return status;
        }
    } while (take(&at, ","));
    return PP_OK;
}

pp_status ppi_nodelist_expand(const char *text, const char *where, struct ppi_nodelist *list)
{
    *list = (struct ppi_nodelist){0};
    struct expansion expansion = {.text = text, .where = where, .list = list};
    pp_status status = PP_OK;
    for (const char *at = text + strspn(text, SEPARATORS); *at && status == PP_OK;
         at += strspn(at, SEPARATORS))
        status = expand_name(&expansion, 0, &at);
    if (status == PP_OK && list->count == 0)
        status = refuse(text, where, "must name at least one host");
    if (status != PP_OK)
        ppi_nodelist_free(list);
    return status;
}

void ppi_nodelist_free(struct ppi_nodelist *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->names[i]);
    free(list->names);
    *list = (struct ppi_nodelist){0};
}

/* Returns the number of hosts, or 0 if the text is bad. With NULL for `tasks`, it only counts. */
static size_t read_task_counts(const char *text, int *tasks)
{
    size_t hosts = 0;
    do {
        uint64_t count, repeats = 1;
        if (!take_number(&text, &count) || count > PPI_MAX_RANKS)
            return 0;
        if (take(&text, "(x") && !(take_number(&text, &repeats) && take(&text, ")")))
            return 0;
        if (repeats == 0 || repeats > PPI_NODELIST_MAX_HOSTS - hosts)
            return 0;
        for (; repeats > 0; repeats--, hosts++)
            if (tasks)
                tasks[hosts] = (int)count;
    } while (take(&text, ","));
    return *text == '\0' ? hosts : 0;
}

pp_status ppi_task_counts_expand(const char *text, const char *where, int **tasks, size_t *hosts)
{
    *tasks = NULL;
    *hosts = read_task_counts(text, NULL);
    if (*hosts == 0)
        return refuse(text, where, "must be counts of tasks, such as 2(x3),1");
    *tasks = calloc(*hosts, sizeof **tasks);
    if (!*tasks)
        return ppi_out_of_memory("a list of task counts");
    read_task_counts(text, *tasks);
    return PP_OK;
}

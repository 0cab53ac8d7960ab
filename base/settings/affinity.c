/* Parses `any`, `match_name` and a list of groups of devices. */
#include "base/settings/affinity.h"

#include <string.h>
#include <strings.h>

#include "base/error.h"

#define BLANKS " \t"

/* A cursor on one device name in a list of groups. */
struct member {
    const char *name;
    size_t length;
    unsigned group;
    const char *next; /* The separator after the name, or the end of the text. */
};

/* Returns the colon before the first name, or NULL if the text is not a list of groups. */
static const char *start_of_groups(const char *text)
{
    static const char word[] = "groups";
    if (!text || strncasecmp(text, word, strlen(word)) != 0)
        return NULL;
    text += strlen(word);
    text += strspn(text, BLANKS);
    return *text == ':' ? text : NULL;
}

static struct member before_first(const char *text)
{
    const char *start = start_of_groups(text);
    return (struct member){.group = start != NULL, .next = start ? start : ""};
}

static bool advance(struct member *member)
{
    if (*member->next == '\0')
        return false;
    member->group += *member->next == '|';
    member->name = member->next + 1 + strspn(member->next + 1, BLANKS);
    member->length = strcspn(member->name, ",|" BLANKS);
    member->next = member->name + member->length + strspn(member->name + member->length, BLANKS);
    return true;
}

static struct member find(const char *text, const char *name, size_t length)
{
    for (struct member member = before_first(text); advance(&member);)
        if (member.length == length && memcmp(member.name, name, length) == 0)
            return member;
    return (struct member){0};
}

static pp_status fail_syntax(const char *text)
{
    return ppi_fail(PP_ERR_CONFIG,
                    "peer_affinity is '%.200s', but must be any, match_name, or groups of devices "
                    "such as groups:eth0,eth1|eth2,eth3",
                    text);
}

pp_status ppi_affinity_check(const char *text)
{
    if (ppi_affinity_kind(text) == PPI_PAIR_ANY && text && strcasecmp(text, "any") != 0)
        return fail_syntax(text);
    for (struct member member = before_first(text); advance(&member);) {
        if (member.length == 0 || !strchr(",|", *member.next))
            return fail_syntax(text);
        if (member.group > PPI_MAX_GROUPS)
            return ppi_fail(PP_ERR_CONFIG, "peer_affinity has more than %d groups", PPI_MAX_GROUPS);
        if (find(text, member.name, member.length).name != member.name)
            return ppi_fail(PP_ERR_CONFIG,
                            "peer_affinity names %.*s twice; groups must not overlap",
                            (int)member.length, member.name);
    }
    return PP_OK;
}

enum ppi_affinity ppi_affinity_kind(const char *text)
{
    if (start_of_groups(text))
        return PPI_PAIR_IN_GROUPS;
    return text && strcasecmp(text, "match_name") == 0 ? PPI_PAIR_BY_NAME : PPI_PAIR_ANY;
}

unsigned ppi_affinity_group_count(const char *text)
{
    struct member member = before_first(text);
    while (advance(&member))
        continue;
    return member.group;
}

unsigned ppi_affinity_group_of(const char *text, const char *name)
{
    return find(text, name, strlen(name)).group;
}

/* Reads and writes a list of providers, such as `shm,ofi:tcp;ofi_rxm`. */
#include "base/settings/provider_list.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define BLANKS " \t"

const char *const ppi_provider_names[] = {"self", "shm", "verbs", "ofi", "tcp", NULL};

static const char any_list[] = "auto, or a list of shm, verbs, tcp, ofi:NAME and self";

/* libfabric joins the names of layered providers with `;`. */
static bool is_ofi_name(const char *name, size_t length)
{
    bool has_letters = false;
    for (size_t i = 0; i < length; i++) {
        if (name[i] == ';' ? !has_letters
                           : !isalnum((unsigned char)name[i]) && !strchr("_-+", name[i]))
            return false;
        has_letters = name[i] != ';';
    }
    return has_letters && length < PPI_OFI_NAME_SIZE;
}

/* `rest` is what follows the word "ofi". */
static const char *add_ofi_name(const char *rest, size_t length, struct ppi_provider_list *list)
{
    if (length == 0 || !is_ofi_name(rest + 1, length - 1))
        return "a list with a name after ofi:, as in ofi:efa or ofi:tcp;ofi_rxm (quote the ; in a "
               "shell)";
    char name[PPI_OFI_NAME_SIZE] = "";
    for (size_t i = 1; i < length; i++)
        name[i - 1] = (char)tolower((unsigned char)rest[i]);
    if (list->ofi_name[0] && strcmp(list->ofi_name, name) != 0)
        return "a list with at most one ofi:NAME";
    memcpy(list->ofi_name, name, sizeof name);
    return NULL;
}

static const char *add_provider(const char *word, size_t length, struct ppi_provider_list *list)
{
    size_t stem = strcspn(word, ":," BLANKS);
    for (unsigned id = 0; id < PPI_PROVIDER_COUNT; id++) {
        const char *name = ppi_provider_names[id];
        if (strlen(name) != stem || strncasecmp(name, word, stem) != 0)
            continue;
        list->ids |= 1U << id;
        if (id == PPI_OFI)
            return add_ofi_name(word + stem, length - stem, list);
        return stem == length ? NULL : any_list;
    }
    return any_list;
}

const char *ppi_provider_list_parse(const char *text, struct ppi_provider_list *list)
{
    *list = (struct ppi_provider_list){.ids = 1U << PPI_SELF};
    text += strspn(text, BLANKS);
    if (strncasecmp(text, "auto", 4) == 0 && text[4 + strspn(text + 4, BLANKS)] == '\0') {
        list->ids = ((1U << PPI_PROVIDER_COUNT) - 1) & ~(1U << PPI_OFI);
        list->is_auto = true;
        return NULL;
    }
    do {
        text += strspn(text, BLANKS);
        size_t length = strcspn(text, "," BLANKS);
        const char *expected = add_provider(text, length, list);
        if (expected)
            return expected;
        text += length + strspn(text + length, BLANKS);
    } while (*text++ == ',');
    return text[-1] == '\0' ? NULL : any_list;
}

struct ppi_provider_text ppi_provider_list_text(const struct ppi_provider_list *list)
{
    struct ppi_provider_text out = {"self"};
    size_t used = 0;
    for (unsigned id = PPI_SELF + 1; id < PPI_PROVIDER_COUNT; id++) {
        if (!(list->ids & 1U << id))
            continue;
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%s", used ? "," : "",
                                 ppi_provider_names[id]);
        if (id == PPI_OFI)
            used += (size_t)snprintf(out.text + used, sizeof out.text - used, ":%.*s",
                                     PPI_OFI_NAME_SIZE - 1, list->ofi_name);
    }
    return out;
}

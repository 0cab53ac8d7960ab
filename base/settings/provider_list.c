/* Reads and writes a list of providers, such as `shm,ofi:tcp;ofi_rxm`. */
#include "base/settings/provider_list.h"

#include <assert.h>
#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define BLANKS " \t"

/* cmake/providers.cmake defines the PPI_PROVIDER macros from the build's list of providers. */
const char *const ppi_provider_names[] = {PPI_PROVIDER_NAMES};
enum { COUNT = sizeof ppi_provider_names / sizeof *ppi_provider_names };
static_assert((int)COUNT <= PPI_MAX_PROVIDERS, "raise PPI_MAX_PROVIDERS");
const int ppi_provider_count = COUNT;
const unsigned ppi_auto_providers = ((1U << COUNT) - 1) & ~PPI_PROVIDERS_WITH_NAME;

static const char any_list[] = "auto, or a list of " PPI_PROVIDER_CHOICES;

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
    for (int index = 0; index < COUNT; index++) {
        const char *name = ppi_provider_names[index];
        if (strlen(name) != stem || strncasecmp(name, word, stem) != 0)
            continue;
        list->mask |= 1U << index;
        if (PPI_PROVIDERS_WITH_NAME & 1U << index)
            return add_ofi_name(word + stem, length - stem, list);
        return stem == length ? NULL : any_list;
    }
    return any_list;
}

const char *ppi_provider_list_parse(const char *text, struct ppi_provider_list *list)
{
    *list = (struct ppi_provider_list){.mask = 1};
    text += strspn(text, BLANKS);
    if (strncasecmp(text, "auto", 4) == 0 && text[4 + strspn(text + 4, BLANKS)] == '\0') {
        list->mask = ppi_auto_providers;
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

struct ppi_provider_text ppi_provider_text(const struct ppi_provider_list *list, int index)
{
    struct ppi_provider_text out;
    snprintf(out.text, sizeof out.text, PPI_PROVIDERS_WITH_NAME & 1U << index ? "%s:%s" : "%s",
             ppi_provider_names[index], *list->ofi_name ? list->ofi_name : "NAME");
    return out;
}

struct ppi_provider_text ppi_provider_list_text(const struct ppi_provider_list *list)
{
    /* The first provider is left out, unless it is the only one. */
    struct ppi_provider_text out = ppi_provider_text(list, 0);
    size_t used = 0;
    for (int index = 1; index < COUNT && used < sizeof out.text; index++)
        if (ppi_provider_is_listed(list, index))
            used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%s",
                                     used ? "," : "", ppi_provider_text(list, index).text);
    return out;
}

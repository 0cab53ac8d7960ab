/* Parses and prints numbers with units. */
#include "base/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

struct unit {
    const char *names[3]; /* The first name is the one that is printed. */
    uint64_t factor;
};

/* Each table has the largest unit first, and ends with a factor of 0. */
static const struct unit size_units[] = {
    {{"T", "TB", "TiB"}, UINT64_C(1) << 40},
    {{"G", "GB", "GiB"}, 1 << 30},
    {{"M", "MB", "MiB"}, 1 << 20},
    {{"K", "KB", "KiB"}, 1 << 10},
    {{"", "B"}, 1},
    {{NULL}, 0},
};
static const struct unit time_units[] = {
    {{"h"}, 3600 * PPI_SECOND},
    {{"m", "min"}, 60 * PPI_SECOND},
    {{"s", "sec", ""}, PPI_SECOND},
    {{"ms"}, PPI_MILLISECOND},
    {{"us", "\xc2\xb5s"}, PPI_MICROSECOND},
    {{"ns"}, 1},
    {{NULL}, 0},
};

/* Returns the text after the digits, or NULL if there are none or too many. */
static const char *read_digits(const char *text, uint64_t *value)
{
    const char *at = text;
    for (*value = 0; *at >= '0' && *at <= '9'; at++)
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, *at - '0', value))
            return NULL;
    return at == text ? NULL : at;
}

static uint64_t factor_of(const struct unit *units, const char *name)
{
    for (; units->factor; units++)
        for (size_t i = 0; i < 3 && units->names[i]; i++)
            if (strcasecmp(name, units->names[i]) == 0)
                return units->factor;
    return 0;
}

static bool parse_with_unit(const char *text, const struct unit *units, uint64_t *value)
{
    uint64_t whole;
    const char *point = read_digits(text, &whole);
    if (!point)
        return false;
    size_t decimals = *point == '.' ? strspn(point + 1, "0123456789") : 0;
    const char *name = decimals ? point + 1 + decimals : point;
    uint64_t factor = factor_of(units, name + strspn(name, " \t"));

    /* Someone who writes "4.096" bytes means 4096, not 4. */
    if (factor == 0 || (factor == 1 && decimals))
        return false;
    uint64_t fraction = 0;
    for (size_t i = decimals; i > 0; i--)
        fraction = (fraction + (uint64_t)(point[i] - '0') * factor) / 10;
    return !__builtin_mul_overflow(whole, factor, value) &&
           !__builtin_add_overflow(*value, fraction, value);
}

bool ppi_parse_count(const char *text, uint64_t *count)
{
    const char *end = read_digits(text, count);
    return end && *end == '\0';
}

bool ppi_parse_size(const char *text, uint64_t *bytes)
{
    return parse_with_unit(text, size_units, bytes);
}

bool ppi_parse_time(const char *text, uint64_t *nanoseconds)
{
    return parse_with_unit(text, time_units, nanoseconds);
}

bool ppi_parse_switch(const char *text, bool *on)
{
    static const char *const words[] = {"off", "on", "false", "true", "no", "yes", "0", "1"};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if (strcasecmp(text, words[i]) == 0) {
            *on = i % 2;
            return true;
        }
    return false;
}

static struct ppi_text text_with_unit(uint64_t value, const struct unit *units)
{
    struct ppi_text out = {"0"};
    if (value == 0)
        return out;
    while (value % units->factor != 0)
        units++;
    snprintf(out.text, sizeof out.text, "%" PRIu64 "%s", value / units->factor, units->names[0]);
    return out;
}

struct ppi_text ppi_size_text(uint64_t bytes)
{
    return text_with_unit(bytes, size_units);
}

struct ppi_text ppi_time_text(uint64_t nanoseconds)
{
    return text_with_unit(nanoseconds, time_units);
}

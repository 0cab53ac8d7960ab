/* Reads the options that hold for the whole command, and collects those of a test. */
#include "command.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool parse_cpus(const char *text, cpu_set_t *cpus)
{
    CPU_ZERO(cpus);
    for (const char *at = text;; at++) {
        uint64_t first, last;
        if (!scan_number(&at, &first))
            break;
        last = first;
        if (*at == '-' && (at++, !scan_number(&at, &last)))
            break;
        if (first > last || last >= CPU_SETSIZE || (*at && *at != ','))
            break;
        while (first <= last)
            CPU_SET(first++, cpus);
        if (!*at)
            return true;
    }
    return refuse("-c takes CPUs below %d, as in 0,2-3, not '%.80s'", CPU_SETSIZE, text);
}

static bool append(char **text, const struct syntax *option, const char *value)
{
    const char *between = !value ? "" : option->name[1] == '-' ? "=" : " ";
    char *longer = text_of("%s %s%s%s", *text, option->name, between, value ? value : "");
    if (!longer)
        return false;
    free(*text);
    *text = longer;
    return true;
}

static bool take_for_test(const struct syntax *option, const char *value, struct command *command)
{
    const bool is_of_host = option->code == 'd' || option->code == 'x' || option->code == 'q';
    return options_take(option, value, &command->options) &&
           append(&command->text, option, value) &&
           (!is_of_host || append(&command->host_text, option, value));
}

static bool take_for_command(const struct syntax *option, const char *value,
                             struct command *command)
{
    switch (option->code) {
    case 'c':
        return parse_cpus(value, &command->cpus);
    case 'b':
        if (command->batch_count == MOST_BATCHES)
            return refuse("-b can be given at most %d times", MOST_BATCHES);
        command->batches[command->batch_count++] = value;
        return true;
    case 'v':
    case OPTION_JSON:
        command->format = option->code == 'v' ? FORMAT_CSV : FORMAT_JSON;
        return !command->is_given['v'] || !command->is_given[OPTION_JSON] ||
               refuse("choose -v or --json, not both");
    default:
        return true;
    }
}

static bool take(const struct syntax *option, const char *value, void *user)
{
    struct command *command = user;
    if (!option) {
        if (command->host)
            return refuse("there can be one host, not both '%.80s' and '%.80s'", command->host,
                          value);
        command->host = value;
        return true;
    }
    command->is_given[option->code] = true;
    if (option->code == 'p')
        return parse_number(option, value, 0, UINT16_MAX, &command->port);
    const bool is_taken = option->scope == OF_COMMAND ? take_for_command(option, value, command)
                                                      : take_for_test(option, value, command);
    if (!is_taken && !*command->problem)
        snprintf(command->problem, sizeof command->problem, "%s", refusal());
    return true;
}

bool command_parse(int argc, char **argv, struct command *command)
{
    *command = (struct command){.port = 13337, .text = strdup(""), .host_text = strdup("")};
    options_init(&command->options);
    if (!command->text || !command->host_text)
        return refuse("out of memory");
    if (!read_options(argc, argv, take, command))
        return false;
    if (command->host && command->is_given['l'])
        return refuse("-l takes no host, but '%.80s' was given", command->host);
    return !command->host || command->port > 0 || refuse("a client needs the server's port, not 0");
}

void command_free(struct command *command)
{
    free(command->text);
    free(command->host_text);
}

bool command_bind(const struct command *command)
{
    if (!command->is_given['c'])
        return true;
    /* The kernel ignores CPUs that do not exist, and fails only if no CPU is left. */
    cpu_set_t granted;
    CPU_ZERO(&granted);
    if (sched_setaffinity(0, sizeof command->cpus, &command->cpus) == 0)
        sched_getaffinity(0, sizeof granted, &granted);
    else if (errno != EINVAL)
        return refuse("-c: cannot set the affinity: %s", strerror(errno));
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &command->cpus) && !CPU_ISSET(cpu, &granted))
            return refuse("-c: this process cannot run on CPU %zu", cpu);
    return true;
}

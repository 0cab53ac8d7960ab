/* Turns the command line and the environment into a job. */
#include "tools/pprun/job/options.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "base/settings/settings.h"
#include "tools/pprun/job/allocation.h"
#include "tools/pprun/job/hostfile.h"
#include "tools/pprun/util/system.h"

const char options_help[] =
    "usage: pprun [OPTION]... PROGRAM [ARG]... [: -n N PROGRAM [ARG]...]...\n"
    "Starts the ranks of a job, on this host or on several, and watches them.\n"
    "\n"
    "  -n N, -np N              how many ranks; by default, one for each slot\n"
    "  -H HOST[:SLOTS],...      the hosts; by default those of the Slurm, PBS, LSF,\n"
    "                           Grid Engine or Flux allocation, or else this one\n"
    "  --hostfile FILE          hosts, one a line: HOST, HOST:SLOTS or HOST slots=SLOTS\n"
    "  --provider LIST          sets PP_PROVIDER, such as tcp or shm,tcp\n"
    "  -x NAME[=VALUE]          gives the ranks a variable; PP_*, FI_* and\n"
    "                           LD_LIBRARY_PATH are always passed on\n"
    "  --bind core|numa|none    by default, a core for each rank if there are enough\n"
    "  --cpus-per-rank N        binds each rank to N cores, for ranks with threads\n"
    "  --rsh COMMAND            run as COMMAND HOST SHELL-COMMAND; by default, ssh\n"
    "  --label                  starts each line of output with [RANK]\n"
    "  --timeout TIME           after TIME, such as 30s or 5m, says what each rank is\n"
    "                           waiting for, and ends the job\n"
    "  --keep-going             lets the other ranks run on when one fails\n"
    "  --dry-run                prints RANK HOST lines, and starts nothing\n"
    "  --merge-trace FOLDER     prints the files of PP_TRACE as one, and starts nothing\n"
    "  -h, --help               prints this help\n"
    "  -V, --version            prints the version\n"
    "\n"
    "The exit status is that of the first rank to fail (128 + N for signal N),\n"
    "124 after --timeout, or 2 for bad usage. `man pprun` has the rest.\n";

struct parser {
    char **next;
    struct options *options;
    struct job *job;
    struct command *command;
};

static bool set_ranks(struct parser *parser, const char *value)
{
    return parse_positive("-n", value, PPI_MAX_RANKS, &parser->command->ranks);
}

static bool add_hosts(struct parser *parser, const char *value)
{
    return hosts_add_list(&parser->job->hosts, value);
}

static bool add_hostfile(struct parser *parser, const char *value)
{
    return hosts_add_file(&parser->job->hosts, value);
}

static bool set_provider(struct parser *parser, const char *value)
{
    struct ppi_settings settings;
    ppi_settings_init(&settings);
    pp_status status =
        ppi_settings_set(&settings, "provider", value, PPI_FROM_PROGRAM, "--provider");
    ppi_settings_free(&settings);
    strings_add(&parser->job->variables, text_format("PP_PROVIDER=%s", value));
    return status == PP_OK;
}

static bool add_variable(struct parser *parser, const char *value)
{
    int name_length = (int)strcspn(value, "=");
    if (name_length == 0)
        return fail("-x needs NAME or NAME=VALUE, not '%s'", value);
    if (is_launcher_variable(value))
        return fail("-x cannot set %.*s, which pprun sets itself", name_length, value);
    const char *inherited = getenv(value);
    if (value[name_length])
        strings_add(&parser->job->variables, text_format("%s", value));
    else if (inherited)
        strings_add(&parser->job->variables, text_format("%s=%s", value, inherited));
    else
        fprintf(stderr, "pprun: -x %s passes nothing on, because it is not set\n", value);
    return true;
}

static bool set_binding(struct parser *parser, const char *value)
{
    static const char *const names[] = {
        [BIND_CORE] = "core", [BIND_NUMA] = "numa", [BIND_NONE] = "none"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(value, names[i]) == 0) {
            parser->job->binding = (enum binding)i;
            return true;
        }
    return fail("--bind must be core, numa or none, not '%s'", value);
}

static bool set_cpus_per_rank(struct parser *parser, const char *value)
{
    return parse_positive("--cpus-per-rank", value, MAX_CPUS_PER_RANK, &parser->job->cpus_per_rank);
}

static bool set_remote_shell(struct parser *parser, const char *value)
{
    free(parser->job->remote_shell);
    parser->job->remote_shell = text_format("%s", value);
    return value[strspn(value, " \t\n")] || fail("--rsh needs a command, such as ssh");
}

static bool set_timeout(struct parser *parser, const char *value)
{
    uint64_t *timeout = &parser->options->timeout;
    return (ppi_parse_time(value, timeout) && *timeout <= INT64_MAX) ||
           fail("--timeout must be a time, such as 500ms, 30s or 5m, not '%s'", value);
}

static bool set_trace_to_merge(struct parser *parser, const char *value)
{
    parser->options->trace_to_merge = value;
    return true;
}

/* getopt_long would read mpirun's -np as -n p, and the abbreviations that it accepts would become
 * ambiguous as options are added. */
static const struct option {
    const char *name;
    bool (*take)(struct parser *parser, const char *value); /* NULL for a flag. */
    size_t flag; /* The offset of a flag's member in struct options. */
} option_table[] = {
    {"-np", set_ranks, 0},
    {"-n", set_ranks, 0},
    {"-H", add_hosts, 0},
    {"--hostfile", add_hostfile, 0},
    {"--provider", set_provider, 0},
    {"-x", add_variable, 0},
    {"--bind", set_binding, 0},
    {"--cpus-per-rank", set_cpus_per_rank, 0},
    {"--rsh", set_remote_shell, 0},
    {"--timeout", set_timeout, 0},
    {"--merge-trace", set_trace_to_merge, 0},
    {"--label", NULL, offsetof(struct options, label)},
    {"--keep-going", NULL, offsetof(struct options, keep_going)},
    {"--dry-run", NULL, offsetof(struct options, dry_run)},
    {"-h", NULL, offsetof(struct options, help)},
    {"--help", NULL, offsetof(struct options, help)},
    {"-V", NULL, offsetof(struct options, version)},
    {"--version", NULL, offsetof(struct options, version)},
};

/* Sets `value` to the value within the word, as in -n4 and --bind=core, or to NULL. */
static const struct option *find_option(const char *word, const char **value)
{
    for (const struct option *row = option_table; row < option_table + COUNT_OF(option_table);
         row++) {
        size_t length = strlen(row->name);
        if (strncmp(word, row->name, length) != 0)
            continue;
        const char *rest = word + length;
        *value = *rest == '\0' ? NULL : rest + (length > 2);
        if (*rest == '\0' || (row->take && (length == 2 || *rest == '=')))
            return row;
    }
    return NULL;
}

static bool parse_option(struct parser *parser)
{
    const char *word = *parser->next++, *value;
    const struct option *option = find_option(word, &value);
    if (!option)
        return fail("there is no option %s; see pprun --help", word);
    if (parser->job->command_count > 1 && option->take != set_ranks)
        return fail("%s is for the whole job, so it goes before the first program", option->name);
    if (!option->take) {
        *(bool *)((char *)parser->options + option->flag) = true;
        return true;
    }
    if (!value && !*parser->next)
        return fail("%s needs a value; see pprun --help", word);
    return option->take(parser, value ? value : *parser->next++);
}

/* A colon separates commands only if -n follows it. Otherwise it is the program's argument. */
static bool starts_next_command(char **words)
{
    const char *value;
    const struct option *option =
        strcmp(words[0], ":") == 0 && words[1] ? find_option(words[1], &value) : NULL;
    return option && option->take == set_ranks && (!value || (*value >= '0' && *value <= '9'));
}

static bool parse_command(struct parser *parser)
{
    parser->command = job_add_command(parser->job);
    while (*parser->next && **parser->next == '-') {
        if (strcmp(*parser->next, "--") == 0) {
            parser->next++;
            break;
        }
        if (!parse_option(parser))
            return false;
        if (parser->options->help || parser->options->version)
            return true;
        if (parser->options->trace_to_merge)
            return !*parser->next ||
                   fail("--merge-trace starts nothing, so '%s' cannot follow it", *parser->next);
    }
    struct strings *arguments = &parser->command->arguments;
    while (*parser->next && !starts_next_command(parser->next))
        strings_add(arguments, text_format("%s", *parser->next++));
    return arguments->count > 0 || fail("no program to run; see pprun --help");
}

static bool place_ranks(struct job *job)
{
    const uint32_t cpus_per_rank = job->cpus_per_rank ? job->cpus_per_rank : 1;
    if (job->hosts.count == 0 && !hosts_add_allocation(&job->hosts, cpus_per_rank))
        return false;
    if (job->hosts.count == 0)
        hosts_add_local(&job->hosts);

    uint64_t size = 0;
    for (size_t i = 0; i < job->command_count; i++)
        size += job->commands[i].ranks;
    if (job->commands[0].ranks == 0) {
        if (job->command_count > 1)
            return fail("with several programs, the first needs its -n too");
        size = hosts_slots(&job->hosts);
        job->commands[0].ranks = (uint32_t)size;
    }
    if (size > PPI_MAX_RANKS)
        return fail("a job can have at most %d ranks", PPI_MAX_RANKS);
    job->size = (uint32_t)size;
    return hosts_place(&job->hosts, job->size);
}

/* The path that the shell passed to exec. Unlike /proc/self/exe it keeps its symbolic links, whose
 * targets may exist only on this host. */
static char *typed_executable_path(const char *directory)
{
    const char *path = (const char *)getauxval(AT_EXECFN); /* NOLINT(performance-no-int-to-ptr) */
    if (!path || starts_with(path, "/proc/") || starts_with(path, "/dev/fd/"))
        return text_format("%s", executable_path());
    if (*path == '/')
        return text_format("%s", path);
    return text_format("%s/%s", directory, path + (starts_with(path, "./") ? 2 : 0));
}

/* Adds what the job inherits from this process. */
static bool describe_surroundings(struct job *job)
{
    /* This function returns $PWD if that is right, and so also keeps symbolic links. */
    job->directory = get_current_dir_name();
    if (!job->directory)
        return fail("cannot tell the working directory: %s", strerror(errno));
    job->typed_path = typed_executable_path(job->directory);
    job->resolved_path = text_format("%s", executable_path());
    const char *library_path = getenv("LD_LIBRARY_PATH");
    job->library_path = text_format("%s", library_path ? library_path : "");
    job->terminal = isatty(STDOUT_FILENO);
    return true;
}

bool options_parse(char **arguments, struct options *options, struct job *job)
{
    *options = (struct options){0};
    *job = (struct job){.remote_shell = text_format("ssh")};
    for (char **variable = environ; *variable; variable++)
        if ((starts_with(*variable, "PP_") || starts_with(*variable, "FI_")) &&
            strchr(*variable, '='))
            strings_add(&job->variables, text_format("%s", *variable));

    struct parser parser = {arguments, options, job, NULL};
    do {
        if (!parse_command(&parser))
            return false;
        if (options->help || options->version || options->trace_to_merge)
            return true;
    } while (*parser.next++);

    if (job->cpus_per_rank && job->binding != BIND_CORE)
        return fail("--cpus-per-rank binds ranks to cores, so --bind cannot be numa or none");
    if (!place_ranks(job))
        return false;
    job->one_host = job->hosts.count == 1;
    job->secret = random_text(32);
    return describe_surroundings(job);
}

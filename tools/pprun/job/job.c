/* Looks things up in a job, and encodes it as 32-bit numbers and NUL-terminated strings. */
#include "tools/pprun/job/job.h"

#include <stdlib.h>
#include <string.h>

#include "base/settings/settings.h"
#include "tools/pprun/util/system.h"

struct command *job_add_command(struct job *job)
{
    job->commands = reallocate(job->commands, job->command_count + 1, sizeof *job->commands);
    job->commands[job->command_count] = (struct command){0};
    return &job->commands[job->command_count++];
}

size_t job_command_of(const struct job *job, uint32_t rank)
{
    size_t index = 0;
    while (rank >= job->commands[index].ranks)
        rank -= job->commands[index++].ranks;
    return index;
}

static bool has_name(const char *variable, const char *name)
{
    size_t length = strcspn(variable, "=");
    return strlen(name) == length && strncmp(variable, name, length) == 0;
}

const char *job_variable(const struct job *job, const char *name)
{
    for (size_t i = job->variables.count; i-- > 0;)
        if (has_name(job->variables.items[i], name))
            return job->variables.items[i] + strlen(name) + 1;
    return getenv(name);
}

bool is_launcher_variable(const char *variable)
{
    static const char *const names[] = {"PP_RANK", "PP_SIZE", "PP_LOCAL_RANK", "PP_ROOT",
                                        "PP_SECRET"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (has_name(variable, names[i]))
            return true;
    return starts_with(variable, "PP_LAUNCH_");
}

void job_load_settings(const struct job *job, struct ppi_settings *settings)
{
    for (size_t i = 0; i < job->variables.count; i++) {
        const char *variable = job->variables.items[i];
        char *name = text_copy(variable, strcspn(variable, "="));
        if (starts_with(name, "PP_"))
            setenv(name, variable + strlen(name) + 1, true);
        free(name);
    }
    if (ppi_settings_load(settings, "log=off") != PP_OK)
        ppi_settings_init(settings);
}

static void put_text(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text) + 1);
}

static void put_strings(struct buffer *out, const struct strings *strings)
{
    buffer_append_u32(out, (uint32_t)strings->count);
    for (size_t i = 0; i < strings->count; i++)
        put_text(out, strings->items[i]);
}

void job_encode(const struct job *job, const struct host *hosts, size_t count, struct buffer *out)
{
    put_text(out, job->directory);
    put_text(out, job->secret);
    put_text(out, job->library_path);
    put_text(out, job->remote_shell);
    put_text(out, job->typed_path);
    put_text(out, job->resolved_path);
    buffer_append_u32(out, job->binding);
    buffer_append_u32(out, job->cpus_per_rank);
    buffer_append_u32(out, job->one_host);
    buffer_append_u32(out, job->terminal);
    put_strings(out, &job->variables);

    buffer_append_u32(out, (uint32_t)job->command_count);
    for (size_t i = 0; i < job->command_count; i++) {
        buffer_append_u32(out, job->commands[i].ranks);
        put_strings(out, &job->commands[i].arguments);
    }
    buffer_append_u32(out, (uint32_t)count);
    for (size_t i = 0; i < count; i++) {
        put_text(out, hosts[i].name);
        buffer_append_u32(out, hosts[i].port);
        buffer_append_u32(out, hosts[i].local);
        buffer_append_u32(out, hosts[i].first_rank);
        buffer_append_u32(out, hosts[i].ranks);
    }
}

/* After the first error, `ok` stays false and every read yields 0 or an empty string. */
struct reader {
    const char *data;
    size_t size;
    bool ok;
};

static uint32_t get_number(struct reader *reader, uint32_t least, uint32_t most)
{
    uint32_t value = reader->size >= 4 ? load_u32(reader->data) : 0;
    reader->ok &= reader->size >= 4 && value >= least && value <= most;
    if (!reader->ok)
        return 0;
    reader->data += 4;
    reader->size -= 4;
    return value;
}

static char *get_text(struct reader *reader)
{
    size_t length = strnlen(reader->data, reader->size);
    reader->ok &= length < reader->size;
    if (!reader->ok)
        return text_copy("", 0);
    char *text = text_copy(reader->data, length);
    reader->data += length + 1;
    reader->size -= length + 1;
    return text;
}

static void get_strings(struct reader *reader, uint32_t least, struct strings *strings)
{
    for (uint32_t left = get_number(reader, least, UINT32_MAX); left && reader->ok; left--)
        strings_add(strings, get_text(reader));
}

static void get_host(struct reader *reader, struct job *job)
{
    struct host host = {.name = get_text(reader)};
    host.port = (uint16_t)get_number(reader, 0, UINT16_MAX);
    host.local = get_number(reader, false, job->hosts.count == 0);
    host.first_rank = get_number(reader, 0, job->size - 1);
    host.ranks = get_number(reader, 1, job->size - host.first_rank);
    reader->ok &= host_name_is_safe(host.name);
    job->hosts.items = reallocate(job->hosts.items, job->hosts.count + 1, sizeof host);
    job->hosts.items[job->hosts.count++] = host;
}

bool job_decode(struct job *job, const char *data, size_t size)
{
    struct reader reader = {data, size, true};
    *job = (struct job){0};
    job->directory = get_text(&reader);
    job->secret = get_text(&reader);
    job->library_path = get_text(&reader);
    job->remote_shell = get_text(&reader);
    job->typed_path = get_text(&reader);
    job->resolved_path = get_text(&reader);
    job->binding = (enum binding)get_number(&reader, BIND_CORE, BIND_NONE);
    job->cpus_per_rank = get_number(&reader, 0, MAX_CPUS_PER_RANK);
    job->one_host = get_number(&reader, false, true);
    job->terminal = get_number(&reader, false, true);
    get_strings(&reader, 0, &job->variables);
    for (size_t i = 0; i < job->variables.count; i++)
        reader.ok &= strchr(job->variables.items[i], '=') != NULL;

    for (uint32_t left = get_number(&reader, 1, PPI_MAX_RANKS); left && reader.ok; left--) {
        struct command *command = job_add_command(job);
        command->ranks = get_number(&reader, 1, PPI_MAX_RANKS - job->size);
        job->size += command->ranks;
        get_strings(&reader, 1, &command->arguments);
    }
    for (uint32_t left = get_number(&reader, 1, job->size); left && reader.ok; left--)
        get_host(&reader, job);
    return reader.ok && reader.size == 0;
}

void job_free(struct job *job)
{
    for (size_t i = 0; i < job->command_count; i++)
        strings_free(&job->commands[i].arguments);
    free(job->commands);
    strings_free(&job->variables);
    free(job->directory);
    free(job->secret);
    free(job->library_path);
    free(job->remote_shell);
    free(job->typed_path);
    free(job->resolved_path);
    hosts_free(&job->hosts);
}

/* What daemons read from each other: whole messages and jobs pass, and nothing else does. */
#include "tests/test.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/pprun/job/options.h"
#include "tools/pprun/tree/channel.h"

static struct buffer encoded_job(void)
{
    char *arguments[] = {"-H", "a:2,ada@b:3", "-x", "K=V", "--bind", "numa", "-n", "1", "one",
                         "",   ":",           "-n", "4",   "two",    NULL};
    struct options options;
    struct job job;
    struct buffer bytes = {0};
    assert_true(options_parse(arguments, &options, &job));
    job_encode(&job, job.hosts.items + 1, 1, &bytes);
    job_free(&job);
    return bytes;
}

/* From a copy of the exact size, so that a sanitizer sees any read past the end. */
static bool decode(struct job *job, const char *data, size_t size)
{
    char *copy = malloc(size + (size == 0));
    memcpy(copy, data, size);
    bool ok = job_decode(job, copy, size);
    free(copy);
    return ok;
}

static void daemon_learns_its_share_of_the_job(void **state)
{
    (void)state;
    struct buffer bytes = encoded_job();
    struct job job;
    assert_true(decode(&job, bytes.data, bytes.size));
    assert_int_equal(job.size, 5);
    assert_int_equal(job.binding, BIND_NUMA);
    assert_string_equal(job_variable(&job, "K"), "V");
    assert_string_equal(job.commands[job_command_of(&job, 0)].arguments.items[1], "");
    assert_string_equal(job.commands[job_command_of(&job, 4)].arguments.items[0], "two");
    assert_int_equal(job.hosts.count, 1);
    assert_string_equal(job.hosts.items[0].name, "ada@b");
    assert_int_equal(job.hosts.items[0].first_rank, 2);
    assert_int_equal(job.hosts.items[0].ranks, 3);
    job_free(&job);
    buffer_free(&bytes);
}

static void job_that_is_cut_short_is_refused(void **state)
{
    (void)state;
    struct buffer bytes = encoded_job();
    for (size_t size = 0; size < bytes.size; size++) {
        struct job job;
        assert_false(decode(&job, bytes.data, size));
        job_free(&job);
    }
    buffer_free(&bytes);
}

static void damaged_job_is_refused_or_still_makes_sense(void **state)
{
    (void)state;
    struct buffer bytes = encoded_job();
    for (size_t at = 0; at < bytes.size; at++) {
        char original = bytes.data[at];
        for (int value = 0; value <= UINT8_MAX; value++) {
            struct job job;
            bytes.data[at] = (char)value;
            if (decode(&job, bytes.data, bytes.size)) {
                const struct host *host = job.hosts.items;
                assert_true(host_name_is_safe(host->name));
                assert_in_range((uint64_t)host->first_rank + host->ranks, 1, job.size);
                assert_non_null(job.commands[job_command_of(&job, job.size - 1)].arguments.items);
            }
            job_free(&job);
        }
        bytes.data[at] = original;
    }
    buffer_free(&bytes);
}

/* The bytes that `message` travels as. */
static struct buffer wire_form(struct message message)
{
    struct channel sender = {.out = STDOUT_FILENO};
    channel_send(&sender, &message);
    return sender.unsent;
}

static void message_arrives_once_its_last_byte_has(void **state)
{
    (void)state;
    struct buffer bytes = wire_form((struct message){OUTPUT, 7, STDERR_FILENO, "text", 4});
    struct channel channel = {.in = -1, .out = -1};
    struct message message;
    for (size_t i = 0; i < bytes.size; i++) {
        assert_false(channel_receive(&channel, &message));
        buffer_append(&channel.received, bytes.data + i, 1);
    }
    assert_true(channel_receive(&channel, &message));
    assert_int_equal(message.rank, 7);
    assert_int_equal(message.size, 4);
    assert_memory_equal(message.data, "text", 4);
    assert_false(channel_receive(&channel, &message));
    channel_close(&channel);
    buffer_free(&bytes);
}

static void message_with_a_field_out_of_range_garbles_the_channel(void **state)
{
    (void)state;
    const struct message wrong[] = {
        {.type = MESSAGE_TYPES},
        {.type = OUTPUT, .value = 3},
        {.type = CREDIT, .value = 1},
        {.type = END, .value = NSIG},
        {.type = RANK_FAILED, .value = 256},
    };
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        struct channel channel = {.in = -1, .out = -1, .received = wire_form(wrong[i])};
        struct message message;
        assert_false(channel_receive(&channel, &message));
        assert_true(channel.garbled);
        channel_close(&channel);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(daemon_learns_its_share_of_the_job),
        cmocka_unit_test(job_that_is_cut_short_is_refused),
        cmocka_unit_test(damaged_job_is_refused_or_still_makes_sense),
        cmocka_unit_test(message_arrives_once_its_last_byte_has),
        cmocka_unit_test(message_with_a_field_out_of_range_garbles_the_channel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* What a pprun daemon reads: a job from above, and then what a daemon below it says. No process is
 * started. The first byte is how many bytes one read brings. Counts the messages passed up. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/settings/settings.h"
#include "tests/fuzz/fuzz.h"
#include "tests/wrap.h"
#include "tools/pprun/tree/remote_shell.h"
#include "tools/pprun/tree/tree.h"

/* Of the first daemon below, which is the one that speaks. */
static struct channel *below;

WRAP(remote_shell_start);

bool wrapped_remote_shell_start(struct remote_shell *shell, const struct job *job,
                                const struct host *host, struct channel *channel)
{
    (void)job;
    require(*host->name != '-');
    *shell = (struct remote_shell){.stderr_fd = -1};
    channel_open(channel, open("/dev/null", O_RDONLY | O_CLOEXEC), -1);
    if (!below)
        below = channel;
    return true;
}

static void arrive(struct channel *channel, struct input *input, size_t size)
{
    const struct input part = take_part(input, size);
    buffer_append(&channel->received, part.at, part.left);
}

static void check_job(const struct job *job, const struct message *message)
{
    for (size_t i = 0; i < job->hosts.count; i++) {
        const struct host *host = &job->hosts.items[i];
        const size_t command = job_command_of(job, host->first_rank + host->ranks - 1);
        require(command < job->command_count && job->commands[command].arguments.items[0]);
    }
    const char *value = job_variable(job, "PP_LOG");
    require(!value || value[-1] == '=');

    struct buffer again = {0};
    job_encode(job, job->hosts.items, job->hosts.count, &again);
    require(again.size == message->size && memcmp(again.data, message->data, again.size) == 0);
    buffer_free(&again);
}

/* Leaves in the input what follows the job. */
static bool receive_job(struct job *job, struct input *input, size_t read_size)
{
    struct channel above = {.in = -1, .out = -1};
    struct message message;
    bool has_message;
    while (!(has_message = channel_receive(&above, &message)) && input->left && !above.garbled)
        arrive(&above, input, read_size);
    const bool has_job =
        has_message && message.type == JOB && job_decode(job, message.data, message.size);
    if (has_job)
        check_job(job, &message);
    *input = (struct input){input->at - above.received.size, input->left + above.received.size};
    channel_close(&above);
    return has_job;
}

static void pass_up(void *count, const struct message *message)
{
    /* It becomes pprun's exit status, or the descriptor to print on. */
    require(message->type < MESSAGE_TYPES && message->value <= UINT8_MAX);
    require(message->type != OUTPUT || message->value == STDOUT_FILENO ||
            message->value == STDERR_FILENO);
    look_at(message->data, message->size);
    ++*(int *)count;
}

static int listen_below(const struct job *job, struct input *input, size_t read_size)
{
    int count = 0;
    struct tree tree;
    below = NULL;
    const uint64_t hour = 3600 * PPI_SECOND;
    const struct ppi_settings settings = {.bootstrap_timeout = hour, .peer_timeout = hour};
    tree_start(&tree, job, 1, FAN_OUT, &settings, (struct sink){pass_up, &count});
    while (below && below->in >= 0 && input->left) {
        arrive(below, input, read_size);
        tree_advance(&tree, true);
    }
    if (below && below->in >= 0) {
        close(below->in);
        below->in = -1;
        tree_advance(&tree, true);
    }
    tree_send(&tree, &(struct message){.type = END, .value = SIGTERM});
    tree_advance(&tree, true);
    require(tree_is_done(&tree));
    tree_free(&tree);
    return count;
}

int fuzz_one(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    const size_t read_size = 1U + take_byte(&input);
    struct job job = {0};
    const int outcome =
        receive_job(&job, &input, read_size) ? listen_below(&job, &input, read_size) : REFUSED;
    job_free(&job);
    return outcome;
}

static void put_message(enum message_type type, uint32_t value, const char *data, size_t size)
{
    struct channel channel = {.out = STDOUT_FILENO};
    channel_send(&channel, &(struct message){type, 1, value, data, size});
    put(channel.unsent.data, channel.unsent.size);
    buffer_free(&channel.unsent);
}

static void put_job(uint8_t read_size)
{
    struct command commands[] = {{1, {(char *[]){"server", "-v"}, 2}},
                                 {3, {(char *[]){"client"}, 1}}};
    const struct job job = {.commands = commands,
                            .command_count = 2,
                            .variables = {(char *[]){"PP_LOG=info", "A="}, 2},
                            .directory = "/",
                            .secret = "secret",
                            .library_path = "",
                            .remote_shell = "ssh",
                            .typed_path = "/pprun",
                            .resolved_path = "/pprun"};
    const struct host hosts[] = {{"a", .ranks = 1},
                                 {"ada@b", .first_rank = 1, .ranks = 2},
                                 {"fd00::1", .first_rank = 3, .ranks = 1}};
    struct buffer encoded = {0};
    job_encode(&job, hosts, 3, &encoded);
    put(&read_size, 1);
    put_message(HEARTBEAT, 0, NULL, 0);
    put_message(JOB, 0, encoded.data, encoded.size);
    buffer_free(&encoded);
}

void fuzz_seeds(void)
{
    put_job(7);
    put_text("Welcome\n" GREETING);
    put_message(READY, 0, "b:1", 3);
    put_message(CREDIT, 0, NULL, 0);
    put_message(OUTPUT, STDOUT_FILENO, "hello\n", 6);
    put_message(RANK_FAILED, 1, "it failed", 9);
    put_message(DONE, 0, NULL, 0);
    seed("whole_job", 3);

    put_job(255);
    put_text(GREETING);
    put_message(READY, 0, "", 0);
    put_message(DIAGNOSTIC, 0, "rank 1 on b waits in pp_wait", 28);
    put_message(REPORT_DONE, 0, NULL, 0);
    put_message(REPORT_DONE, 0, "every rank on c has ended", 25);
    put_message(DONE, 0, NULL, 0);
    seed("timeout_report", 4);

    /* In each of these, the one message reports that the host is lost. */
    put_job(255);
    put_text(GREETING_START "0\n");
    seed("other_version", 1);
    put_job(255);
    put_text("Permission denied\r\n");
    seed("no_greeting", 1);
    put_job(0);
    put_text(GREETING "a login script that prints late\n");
    seed("garbled", 1);
}

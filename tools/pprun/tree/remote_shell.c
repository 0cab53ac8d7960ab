/* Starts a daemon through a remote shell, and keeps what that shell says. */
#include "tools/pprun/tree/remote_shell.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "tools/pprun/daemon/daemon.h"
#include "tools/pprun/util/system.h"

enum { MAX_SAID = 4096 };

/* The path is the only text of ours that a remote shell ever reads: the job follows on stdin. */
static char *daemon_command(void)
{
    struct buffer quoted = {0};
    for (const char *at = own_path(); *at; at++)
        if (*at == '\'')
            buffer_append(&quoted, "'\\''", 4);
        else
            buffer_append(&quoted, at, 1);
    char *command = text_format("exec '%.*s' " DAEMON_OPTION, (int)quoted.size, quoted.data);
    buffer_free(&quoted);
    return command;
}

static void exec_remote_shell(const char *remote_shell, const char *host)
{
    char *command = daemon_command();
    if (strchr(remote_shell, '/'))
        execl(remote_shell, remote_shell, host, command, (char *)NULL);
    /* A command with options, then. The host is an argument of the script, never part of it. */
    execl("/bin/sh", "sh", "-c", text_format("exec %s \"$@\"", remote_shell), "sh", host, command,
          (char *)NULL);
}

/* timeout(1) sends SIGTERM to pprun's whole process group. A remote shell must outlive that, to
 * carry the ranks' last output. It leaves the group unless it may have to ask for a password. */
static void survive_group_sigterm(void)
{
    if (open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC) >= 0)
        signal(SIGTERM, SIG_IGN);
    else
        setpgid(0, 0);
}

static _Noreturn void become_shell(const struct job *job, const struct host *host, const int *fds)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(fds[fd], fd);
    /* One that is still connecting would not notice that its stdin had closed. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* ssh stays in the terminal's process group, where it can ask for a password. But it must
     * outlive Ctrl-C and Ctrl-Z, to carry them to the ranks and their last words back. */
    static const int ignored[] = {SIGHUP, SIGINT, SIGQUIT, SIGTSTP, SIGUSR1, SIGUSR2};
    signals_reset();
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        signal(ignored[i], SIG_IGN);

    if (host->local) {
        execl(own_path(), own_path(), DAEMON_OPTION, (char *)NULL);
    } else {
        survive_group_sigterm();
        exec_remote_shell(job->remote_shell, host->name);
    }
    die(host->local ? "run itself as a daemon" : "run /bin/sh");
}

bool remote_shell_start(struct shell *shell, const struct job *job, const struct host *host,
                        struct channel *channel)
{
    int ours[3] = {-1, -1, -1}, theirs[3] = {-1, -1, -1};
    pid_t pid = -1;
    if (open_pipe(&theirs[0], &ours[0]) && open_pipe(&ours[1], &theirs[1]) &&
        open_pipe(&ours[2], &theirs[2]))
        pid = fork();
    if (pid == 0)
        become_shell(job, host, theirs);

    int error = errno;
    for (int i = 0; i < 3; i++) {
        close_fd(&theirs[i]);
        if (pid < 0)
            close_fd(&ours[i]);
    }
    *shell = (struct shell){.pid = pid < 0 ? 0 : pid, .errors = ours[2]};
    set_nonblocking(shell->errors);
    channel_open(channel, ours[1], ours[0]);
    errno = error;
    return pid > 0;
}

static void keep_the_last(struct buffer *text)
{
    if (text->size > MAX_SAID)
        buffer_consume(text, text->size - MAX_SAID);
}

void shell_keep_banner(struct shell *shell, const char *text, size_t size)
{
    buffer_append(&shell->banner, text, size);
    keep_the_last(&shell->banner);
}

void shell_listen(struct shell *shell)
{
    struct buffer *said = &shell->said;
    ssize_t count = buffer_read(said, shell->errors);
    if (count == 0)
        close_fd(&shell->errors);
    if (count <= 0)
        return;
    const char *mark = memmem(said->data, said->size, END_OF_LOGIN, strlen(END_OF_LOGIN));
    if (mark)
        buffer_consume(said, (size_t)(mark - said->data) + strlen(END_OF_LOGIN));
    keep_the_last(said);
}

static void append_indented(struct buffer *out, const struct buffer *text)
{
    bool in_line = false;
    for (size_t i = 0; i < text->size; i++) {
        char c = text->data[i];
        bool ends_line = c == '\n' || c == '\r' || c == '\0';
        if (!ends_line && !in_line)
            buffer_append(out, "\n    ", 5);
        if (!ends_line)
            buffer_append(out, &c, 1);
        in_line = !ends_line;
    }
}

char *shell_quotation(const struct shell *shell)
{
    struct buffer out = {0};
    append_indented(&out, &shell->banner);
    append_indented(&out, &shell->said);
    char *text = text_copy(out.size ? out.data : "", out.size);
    buffer_free(&out);
    return text;
}

void shell_free(struct shell *shell)
{
    close_fd(&shell->errors);
    buffer_free(&shell->said);
    buffer_free(&shell->banner);
}

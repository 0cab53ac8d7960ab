/* Starts a daemon through a remote shell, and keeps the shell's output for error messages. */
#include "tools/pprun/tree/remote_shell.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "tools/pprun/util/signals.h"
#include "tools/pprun/util/system.h"

enum { MAX_KEPT_OUTPUT = 4096 };

/* Quotes a word for sh and for csh, which expands `!` even between single quotes. */
static char *quote(const char *word)
{
    struct buffer quoted = {0};
    for (const char *at = word; *at; at++)
        if (*at == '\'' || *at == '!')
            buffer_append(&quoted, (const char[]){'\'', '\\', *at, '\''}, 4);
        else
            buffer_append(&quoted, at, 1);
    char *text = text_format("'%.*s'", (int)quoted.size, quoted.data);
    buffer_free(&quoted);
    return text;
}

/* pprun's paths are the only text of the job that a remote login shell reads. All the rest follows
 * on stdin. */
static char *daemon_command(const struct job *job)
{
    char *typed = quote(job->typed_path), *resolved = quote(job->resolved_path);
    char *command =
        strcmp(typed, resolved) == 0
            ? text_format("exec %s " DAEMON_OPTION, typed)
            : text_format("test -x %s && exec %s " DAEMON_OPTION "; exec %s " DAEMON_OPTION, typed,
                          typed, resolved);
    free(typed);
    free(resolved);
    return command;
}

static void exec_remote_shell(const struct job *job, const struct host *host)
{
    /* The host is an argument of the script, and never part of its text. */
    char *arguments[9] = {"sh", "-c", text_format("exec %s \"$@\"", job->remote_shell),
                          job->remote_shell};
    char **shell_arguments = arguments + 3, **next = shell_arguments + 1;
    if (host->port) {
        *next++ = "-p";
        *next++ = text_format("%u", host->port);
    }
    *next++ = host->name;
    *next = daemon_command(job);
    /* --rsh is either a path, which may have blanks, or a command line for sh. */
    if (strchr(job->remote_shell, '/'))
        execv(job->remote_shell, shell_arguments);
    *shell_arguments = "sh";
    execv("/bin/sh", arguments);
}

/* timeout(1) sends SIGTERM to pprun's whole process group. A remote shell must survive that, to
 * carry the ranks' last output. It leaves the group, unless there is a terminal on which it may
 * have to ask for a password. */
static void survive_group_sigterm(void)
{
    if (open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC) >= 0)
        signal(SIGTERM, SIG_IGN);
    else
        setpgid(0, 0);
}

static _Noreturn void exec_child(const struct job *job, const struct host *host, const int *fds)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(fds[fd], fd);
    /* An ssh that is still connecting would not notice that its stdin had closed. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* ssh stays in the terminal's process group, where it can ask for a password. It must survive
     * Ctrl-C and Ctrl-Z, to carry those signals to the ranks and the ranks' last output back. */
    static const int ignored[] = {SIGHUP, SIGINT, SIGQUIT, SIGTSTP, SIGUSR1, SIGUSR2};
    signals_reset();
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        signal(ignored[i], SIG_IGN);

    if (host->local) {
        execl(executable_path(), executable_path(), DAEMON_OPTION, (char *)NULL);
    } else {
        survive_group_sigterm();
        exec_remote_shell(job, host);
    }
    die(host->local ? "run itself as a daemon" : "run /bin/sh");
}

bool remote_shell_start(struct remote_shell *shell, const struct job *job, const struct host *host,
                        struct channel *channel)
{
    int ours[3] = {-1, -1, -1}, theirs[3] = {-1, -1, -1};
    pid_t pid = -1;
    if (open_pipe(&theirs[0], &ours[0]) && open_pipe(&ours[1], &theirs[1]) &&
        open_pipe(&ours[2], &theirs[2]))
        pid = fork();
    if (pid == 0)
        exec_child(job, host, theirs);

    int error = errno;
    for (int i = 0; i < 3; i++) {
        close_fd(&theirs[i]);
        if (pid < 0)
            close_fd(&ours[i]);
    }
    *shell = (struct remote_shell){.pid = pid < 0 ? 0 : pid, .stderr_fd = ours[2]};
    set_nonblocking(shell->stderr_fd);
    channel_open(channel, ours[1], ours[0]);
    errno = error;
    return pid > 0;
}

static void keep_tail(struct buffer *text)
{
    if (text->size > MAX_KEPT_OUTPUT)
        buffer_consume(text, text->size - MAX_KEPT_OUTPUT);
}

void remote_shell_add_banner(struct remote_shell *shell, const char *text, size_t size)
{
    buffer_append(&shell->banner, text, size);
    keep_tail(&shell->banner);
}

void remote_shell_read_errors(struct remote_shell *shell)
{
    struct buffer *errors = &shell->errors;
    ssize_t count = buffer_read(errors, shell->stderr_fd);
    if (count == 0)
        close_fd(&shell->stderr_fd);
    if (count <= 0)
        return;
    const char *mark = memmem(errors->data, errors->size, END_OF_LOGIN, strlen(END_OF_LOGIN));
    if (mark)
        buffer_consume(errors, (size_t)(mark - errors->data) + strlen(END_OF_LOGIN));
    keep_tail(errors);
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

char *remote_shell_quote_output(const struct remote_shell *shell)
{
    struct buffer out = {0};
    append_indented(&out, &shell->banner);
    append_indented(&out, &shell->errors);
    char *text = buffer_text(&out);
    buffer_free(&out);
    return text;
}

void remote_shell_free(struct remote_shell *shell)
{
    close_fd(&shell->stderr_fd);
    buffer_free(&shell->errors);
    buffer_free(&shell->banner);
}

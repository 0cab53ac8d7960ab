/* The child process whose stdin and stdout lead to a daemon. For another host that is ssh, or the
 * command of --rsh. For the local host it is `pprun --daemon` itself. */
#pragma once

#include "tools/pprun/job/job.h"
#include "tools/pprun/tree/channel.h"

struct remote_shell {
    pid_t pid;  /* 0 once the process is reaped. */
    int status; /* Its wait status, from then on. */
    int stderr_fd;
    struct buffer errors; /* The tail of its stderr, without what came before END_OF_LOGIN. */
    struct buffer banner; /* The tail of its stdout, as long as no greeting has come. */
};

/* Opens `channel` on the process's stdin and stdout. A failure sets errno. */
bool remote_shell_start(struct remote_shell *shell, const struct job *job, const struct host *host,
                        struct channel *channel);
void remote_shell_read_errors(struct remote_shell *shell);
void remote_shell_add_banner(struct remote_shell *shell, const char *text, size_t size);
/* Returns the banner and the errors as indented lines, to be appended to an error message. The text
 * is empty if the process printed nothing. The caller frees it. */
char *remote_shell_quote_output(const struct remote_shell *shell);
void remote_shell_free(struct remote_shell *shell);

/* The process that carries a daemon's messages: a remote shell, or on this host the daemon itself.
 */
#ifndef PPRUN_REMOTE_SHELL_H
#define PPRUN_REMOTE_SHELL_H

#include "tools/pprun/job/job.h"
#include "tools/pprun/tree/channel.h"

struct shell {
    pid_t pid; /* 0 once it is reaped. */
    int status;
    int errors;           /* Its stderr. */
    struct buffer said;   /* The last of that, since END_OF_LOGIN. */
    struct buffer banner; /* The last of its stdout, while no greeting has come. */
};

/* Opens `channel` on its stdin and stdout. A failure sets errno. */
bool remote_shell_start(struct shell *shell, const struct job *job, const struct host *host,
                        struct channel *channel);
/* Takes what is waiting on its stderr. */
void shell_listen(struct shell *shell);
void shell_keep_banner(struct shell *shell, const char *text, size_t size);
/* What it said, indented, to end a sentence with; "" if nothing. The caller frees it. */
char *shell_quotation(const struct shell *shell);
void shell_free(struct shell *shell);

#endif

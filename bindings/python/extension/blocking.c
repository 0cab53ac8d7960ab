/* Runs the library's calls that block until they are done, so that Ctrl-C can end them.
 *
 * Python's handler for SIGINT only notes the signal. While the main thread is in such a call, a
 * handler here takes its place, which also calls pp_interrupt. */
#include "blocking.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Only the main thread sets these, and its blocking calls do not nest. */
static pp_port *_Atomic blocked_port;
static unsigned blocked_forks;
static struct sigaction pythons_action;
static atomic_bool has_signal;

static void on_sigint(int number)
{
    const int saved_errno = errno;
    pythons_action.sa_handler(number);
    has_signal = true;
    if (blocked_forks == fork_count)
        pp_interrupt(blocked_port);
    errno = saved_errno;
}

static bool install_handler(pp_port *library)
{
    struct sigaction action;
    if (syscall(SYS_gettid) != getpid() || sigaction(SIGINT, NULL, &action) != 0 ||
        (action.sa_flags & SA_SIGINFO) || action.sa_handler == SIG_DFL ||
        action.sa_handler == SIG_IGN)
        return false;
    /* The child of a fork inherits the handler from a parent that was blocked. */
    if (action.sa_handler != on_sigint)
        pythons_action = action;
    blocked_forks = fork_count;
    blocked_port = library;
    has_signal = false;
    action.sa_handler = on_sigint;
    return sigaction(SIGINT, &action, NULL) == 0;
}

static void remove_handler(void)
{
    blocked_port = NULL;
    struct sigaction action;
    /* A callback may have installed a handler of its own meanwhile. */
    if (sigaction(SIGINT, NULL, &action) == 0 && action.sa_handler == on_sigint)
        sigaction(SIGINT, &pythons_action, NULL);
}

pp_status call_interruptibly(struct port *port, blocking_call call, void *argument)
{
    const bool is_main = install_handler(port->library);
    port_enter(port, GIL_RELEASED);
    /* pp_interrupt has no effect on a later call, and releasing the GIL can take a while. A port
     * that is to close then ends as an interrupted pp_close does. */
    pp_status status = PP_AGAIN;
    if (!is_main || !has_signal)
        status = call(port->library, argument);
    else if (port->phase == CLOSING)
        pp_leave(port->library, 0);
    if (is_main)
        remove_handler();
    port_leave(port);
    return status;
}

bool finish_blocking_call(struct port *port, pp_status status, enum raising raising)
{
    if (PyErr_Occurred() || PyErr_CheckSignals() < 0 || port_raise_reported(port, raising))
        return false;
    if (status == PP_AGAIN)
        raise_message(PP_ERR_CANCELED, "the call was interrupted");
    else if (status != PP_OK)
        raise_status(status);
    return status == PP_OK;
}

bool port_block(struct port *port, blocking_call call, void *argument, enum raising raising)
{
    return port_use_to_block(port) && port_resume(port) && PyErr_CheckSignals() == 0 &&
           port_use(port) &&
           finish_blocking_call(port, call_interruptibly(port, call, argument), raising);
}

/* Pauses the library's background thread, by replacing the ppoll in which that thread sleeps. */
#include <dlfcn.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/prctl.h>

#include "harness.h"

static atomic_bool must_pause, is_in_ppoll;

static bool is_background_thread(void)
{
    char name[16] = "";
    prctl(PR_GET_NAME, name);
    return strcmp(name, "pp-background") == 0;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved.
int ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout, const sigset_t *mask)
{
    static __typeof__(ppoll) *_Atomic found;
    __typeof__(ppoll) *original = atomic_load(&found);
    if (!original) {
        void *symbol = dlsym(RTLD_NEXT, "ppoll");
        memcpy(&original, &symbol, sizeof original);
        atomic_store(&found, original);
    }
    if (!is_background_thread())
        return original(fds, count, timeout, mask);
    is_in_ppoll = true;
    const int ready = original(fds, count, timeout, mask);
    for (is_in_ppoll = false; must_pause; is_in_ppoll = false) {
        is_in_ppoll = true;
        pause_ms(1);
    }
    return ready;
}

void pause_background_thread(void)
{
    must_pause = true;
    while (!is_in_ppoll)
        pause_ms(1);
}

void resume_background_thread(void)
{
    must_pause = false;
}

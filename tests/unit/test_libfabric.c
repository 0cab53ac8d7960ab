/* What loading libfabric does to the process, on mock kernels and mock libraries. Loading has an
 * effect only once, so each case runs in a child. */
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "providers/ofi/common/library.h"
#include "system/loader.h"
#include "system/sysfs.h"
#include "tests/test.h"
#include "tests/wrap.h"

static struct host {
    const char *release;
    bool has_nic, has_backport;
    char *variable; /* The only variable that the user has set, or NULL. */
} host;

/* What had been done when libfabric started. The child exits with this mask. */
enum { STARTED = 1, FORK_INIT = 2, EFA_SAFE = 4, CXI_SAFE = 8, OTHER_VARIABLE = 16 };
static int seen;

static int fork_init(void)
{
    seen |= seen & STARTED ? 0 : FORK_INIT;
    return 0;
}

static enum ibv_fork_status is_fork_initialized(void)
{
    return host.has_backport ? IBV_FORK_UNNEEDED : IBV_FORK_DISABLED;
}

static struct fi_info *dupinfo(const struct fi_info *info)
{
    (void)info;
    seen |= STARTED;
    for (char **each = environ; each && *each; each++)
        seen |= *each == host.variable                     ? 0
                : strcmp(*each, "FI_EFA_FORK_SAFE=1") == 0 ? EFA_SAFE
                : strcmp(*each, "CXI_FORK_SAFE=1") == 0    ? CXI_SAFE
                                                           : OTHER_VARIABLE;
    return NULL;
}

static void freeinfo(struct fi_info *info)
{
    (void)info;
}

WRAP(ppi_load_library);
const char *wrapped_ppi_load_library(const char *soname, const struct ppi_symbol *symbols)
{
    (void)soname;
    for (; symbols->name; symbols++)
        if (strcmp(symbols->name, "ibv_fork_init") == 0)
            *(__typeof__(fork_init) **)symbols->function = fork_init;
        else if (strcmp(symbols->name, "ibv_is_fork_initialized") == 0)
            *(__typeof__(is_fork_initialized) **)symbols->function = is_fork_initialized;
        else if (strcmp(symbols->name, "fi_dupinfo") == 0)
            *(__typeof__(dupinfo) **)symbols->function = dupinfo;
        else if (strcmp(symbols->name, "fi_freeinfo") == 0)
            *(__typeof__(freeinfo) **)symbols->function = freeinfo;
    return NULL;
}

WRAP(uname);
int wrapped_uname(struct utsname *system)
{
    snprintf(system->release, sizeof system->release, "%s", host.release);
    return 0;
}

WRAP(ppi_sysfs_glob);
glob_t wrapped_ppi_sysfs_glob(const char *format, ...)
{
    (void)format;
    glob_t found = {0};
    if (host.has_nic)
        glob("/", 0, NULL, &found);
    return found;
}

static int load_on(struct host given)
{
    host = given;
    const pid_t child = fork();
    if (child == 0) {
        static const struct ppi_settings settings;
        struct ppi_libfabric library;
        clearenv();
        if (host.variable)
            putenv(host.variable);
        _exit(ppi_libfabric_load(&library, &settings, 2) == PP_OK ? seen : 0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void libfabric_starts_with_its_own_defaults(void **state)
{
    (void)state;
    assert_int_equal(load_on((struct host){"6.1.0", .has_nic = true}), STARTED);
    assert_int_equal(load_on((struct host){"5.13.0", .has_nic = true}), STARTED);
    assert_int_equal(load_on((struct host){"4.18.0", true, .has_backport = true}), STARTED);
    assert_int_equal(load_on((struct host){"4.18.0", .has_nic = false}), STARTED);
}

static void kernel_without_copy_on_fork_gets_protection_before_libfabric_starts(void **state)
{
    (void)state;
    assert_int_equal(load_on((struct host){"5.4.0", .has_nic = true}),
                     STARTED | FORK_INIT | EFA_SAFE | CXI_SAFE);
    assert_int_equal(
        load_on((struct host){"4.18.0", true, .variable = (char[]){"FI_EFA_USE_HUGE_PAGE=1"}}),
        STARTED | FORK_INIT | CXI_SAFE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(libfabric_starts_with_its_own_defaults),
        cmocka_unit_test(kernel_without_copy_on_fork_gets_protection_before_libfabric_starts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

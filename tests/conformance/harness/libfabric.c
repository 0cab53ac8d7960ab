/* What the suite has to know about libfabric, though it never calls it. */
#include <dlfcn.h>
#include <glob.h>
#include <unistd.h>

#include "job.h"

unsigned libfabric_major;

void check_libfabric_version(void)
{
    void *library = dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD);
    uint32_t (*get_version)(void) = NULL;
    if (library)
        memcpy(&get_version, &(void *){dlsym(library, "fi_version")}, sizeof get_version);
    const uint32_t version = get_version ? get_version() : 0;
    libfabric_major = version >> 16;
    if (version != 0)
        printf("This is libfabric %u.%u.\n", libfabric_major, version & 0xffff);

    const char *expected = getenv("EXPECTED_LIBFABRIC");
    if (expected && strtoul(expected, NULL, 10) != libfabric_major) {
        fprintf(stderr, "conformance: the job did not run on libfabric %s\n", expected);
        exit(1);
    }
}

size_t remove_shared_files(pid_t pid)
{
    if (strcmp(provider, "ofi:shm") != 0)
        return 0;
    char pattern[64];
    snprintf(pattern, sizeof pattern, "/dev/shm/%d:%u:*", pid, getuid());
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    const size_t count = found.gl_pathc;
    for (size_t i = 0; i < count; i++)
        unlink(found.gl_pathv[i]);
    globfree(&found);
    return count;
}

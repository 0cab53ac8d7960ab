/* Reads files, links and folders of sysfs. */
#include "system/sysfs.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "system/descriptors.h"

/* Declares `path`, and formats the variable arguments of the enclosing function into it. */
#define FORMAT_PATH(path, format)                     \
    char path[PATH_MAX];                              \
    va_list arguments;                                \
    va_start(arguments, format);                      \
    vsnprintf(path, sizeof(path), format, arguments); \
    va_end(arguments)

struct ppi_sysfs_text ppi_sysfs_read(const char *format, ...)
{
    FORMAT_PATH(path, format);
    struct ppi_sysfs_text out = {""};
    int fd;
    while ((fd = open(path, O_RDONLY | O_CLOEXEC)) < 0)
        if (!ppi_descriptors_raise(errno))
            return out;
    if (read(fd, out.text, sizeof out.text - 1) > 0)
        out.text[strcspn(out.text, "\n")] = '\0';
    close(fd);
    return out;
}

long ppi_sysfs_number(const char *format, ...)
{
    FORMAT_PATH(path, format);
    const struct ppi_sysfs_text line = ppi_sysfs_read("%s", path);
    char *end;
    long number = strtol(line.text, &end, 10);
    return end == line.text ? -1 : number;
}

struct ppi_sysfs_text ppi_sysfs_link(const char *format, ...)
{
    FORMAT_PATH(path, format);
    struct ppi_sysfs_text out = {""};
    char target[PATH_MAX] = "";
    if (readlink(path, target, sizeof target - 1) > 0)
        PPI_SET_NAME(out.text, basename(target));
    return out;
}

glob_t ppi_sysfs_glob(const char *format, ...)
{
    FORMAT_PATH(pattern, format);
    glob_t found = {0};
    glob(pattern, GLOB_BRACE, NULL, &found);
    return found;
}

bool ppi_sysfs_locate(const char *class, const char *name, struct ppi_device *device)
{
    char link[PATH_MAX], path[PATH_MAX];
    snprintf(link, sizeof link, "%s/%s/device", class, name);
    if (!realpath(link, path))
        return false;
    /* A virtio device, or a subfunction, lies below its PCI function. */
    for (char *slash; (slash = strrchr(path, '/')); *slash = '\0')
        if (fnmatch("????*:??:??.[0-7]", slash + 1, 0) == 0) {
            PPI_SET_NAME(device->pci, slash + 1);
            device->numa_node = (int)ppi_sysfs_number("%s/numa_node", path);
            return true;
        }
    return false;
}

/* Reads the job's secret from the settings or from the secret file, and creates that file. */
#include "bootstrap/exchange/secret.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "system/descriptors.h"
#include "system/random.h"

enum { MAX_SECRET = 4096 };

static pp_status key_from_text(const char *text, size_t length, struct ppi_key *secret)
{
    *secret = ppi_sign(&(struct ppi_key){0}, "secret", text, length);
    return PP_OK;
}

static pp_status find_file(char path[PATH_MAX])
{
    const char *config = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");
    struct passwd entry, *user = NULL;
    char strings[4096];
    int length = -1;
    if (config && *config == '/')
        length = snprintf(path, PATH_MAX, "%s/parcelport/secret", config);
    else if (home && *home)
        length = snprintf(path, PATH_MAX, "%s/.config/parcelport/secret", home);
    else if (getpwuid_r(geteuid(), &entry, strings, sizeof strings, &user) == 0 && user)
        length = snprintf(path, PATH_MAX, "%s/.config/parcelport/secret", user->pw_dir);
    if (length < 0 || length >= PATH_MAX)
        return ppi_fail(PP_ERR_BOOTSTRAP, "there is no home folder for the secret file; set HOME");
    return PP_OK;
}

static pp_status fail_on_file(const char *verb, const char *path)
{
    return ppi_fail(PP_ERR_BOOTSTRAP, "cannot %s the secret file %s: %s", verb, path,
                    ppi_errno_text(errno).text);
}

/* All ranks of a user's first job may get here at once. Each writes a temporary file and links it
 * into place, so the secret file appears whole and the first rank's file wins. link is atomic on
 * NFS too. renameat2 serves on file systems that have no hard links. */
static pp_status create_file(const char *path)
{
    struct ppi_key random;
    char text[2 * sizeof random + 1], draft[PATH_MAX + sizeof ".XXXXXX"];
    pp_status status = ppi_random(&random, sizeof random);
    if (status != PP_OK)
        return status;
    ppi_hex(&random, sizeof random, text);
    text[sizeof text - 1] = '\n';

    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    for (char *slash = strchr(draft + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(draft, 0700) != 0 && access(draft, F_OK) != 0)
            return fail_on_file("make a folder for", path);
        *slash = '/';
    }
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return fail_on_file("create", path);
    bool written = ppi_file_may_hold(sizeof text) && write(fd, text, sizeof text) == sizeof text;
    if (close(fd) != 0 || !written ||
        (link(draft, path) != 0 && errno != EEXIST &&
         renameat2(AT_FDCWD, draft, AT_FDCWD, path, RENAME_NOREPLACE) != 0 && errno != EEXIST))
        status = fail_on_file("write", path);
    unlink(draft);
    return status;
}

static pp_status read_file(int fd, const char *path, struct ppi_key *secret)
{
    struct stat about;
    if (fstat(fd, &about) != 0)
        return fail_on_file("read", path);
    if (about.st_mode & (S_IRWXG | S_IRWXO))
        return ppi_fail(PP_ERR_BOOTSTRAP,
                        "the secret file %s is open to other users; run chmod 600 on it", path);

    char text[MAX_SECRET + 1];
    ssize_t length = TEMP_FAILURE_RETRY(read(fd, text, sizeof text));
    if (length < 0)
        return fail_on_file("read", path);
    bool too_long = length > MAX_SECRET;
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        length--;
    pp_status status = length == 0 || too_long
                           ? ppi_fail(PP_ERR_BOOTSTRAP,
                                      "the secret file %s is empty or over 4K; remove it, and a "
                                      "new one is made",
                                      path)
                           : key_from_text(text, (size_t)length, secret);
    explicit_bzero(text, sizeof text);
    return status;
}

static pp_status load_file(struct ppi_key *secret)
{
    char path[PATH_MAX];
    pp_status status = find_file(path);
    if (status == PP_OK && access(path, F_OK) != 0)
        status = create_file(path);
    if (status != PP_OK)
        return status;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return fail_on_file("read", path);
    status = read_file(fd, path, secret);
    close(fd);
    return status;
}

static pp_status load(const char *text, const char *advice, struct ppi_key *secret)
{
    const pp_status status = text ? key_from_text(text, strlen(text), secret) : load_file(secret);
    return status == PP_OK ? PP_OK : ppi_fail(status, "%s; or %s", pp_last_error(), advice);
}

pp_status ppi_secret_load(const struct ppi_settings *settings, struct ppi_key *secret)
{
    return load(settings->secret, "set PP_SECRET to the same text on every rank", secret);
}

pp_status ppi_service_secret_load(const struct ppi_settings *settings, struct ppi_key *secret)
{
    const pp_status status = load(settings->service_secret,
                                  "set PP_SERVICE_SECRET to the same text at both ends", secret);
    if (status == PP_OK)
        *secret = ppi_sign(secret, "service", "", 0);
    return status;
}

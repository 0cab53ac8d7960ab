/* The thread's last error, and the text of each status. */
#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local struct ppi_error last_error;

void ppi_error_set(struct ppi_error *error, const char *format, ...)
{
    char message[PPI_ERROR_SIZE];
    int saved_errno = errno;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(error->text, message, strlen(message) + 1);
    errno = saved_errno;
}

struct ppi_error *ppi_thread_error(void)
{
    return &last_error;
}

const char *pp_last_error(void)
{
    return last_error.text[0] ? last_error.text : "no call has failed on this thread";
}

const char *pp_strerror(pp_status status)
{
    static const char *const texts[] = {
        [PP_OK] = "success",
        [PP_AGAIN] = "no room now; make progress and retry",
        [PP_ERR_ARGUMENT] = "invalid argument",
        [PP_ERR_STATE] = "not allowed in this state",
        [PP_ERR_CONFIG] = "invalid setting",
        [PP_ERR_MEMORY] = "out of memory",
        [PP_ERR_LIMIT] = "limit exceeded",
        [PP_ERR_BOOTSTRAP] = "the job could not start",
        [PP_ERR_PROVIDER] = "provider failure",
        [PP_ERR_NO_ACTION] = "the destination has no such action",
        [PP_ERR_ACCESS] = "access denied",
        [PP_ERR_REFUSED] = "refused by the destination",
        [PP_ERR_TIMEOUT] = "timed out",
        [PP_ERR_CANCELED] = "canceled",
        [PP_ERR_PEER_LOST] = "peer lost",
    };
    return (unsigned)status < sizeof texts / sizeof *texts ? texts[status] : "unknown failure";
}

const char *pp_version(void)
{
    return PPI_VERSION;
}

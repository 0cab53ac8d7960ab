/* Asks the kernel, which blocks only until it has been seeded once. */
#include "system/random.h"

#include <errno.h>
#include <sys/random.h>

#include "core/error.h"
#include "system/descriptors.h"

pp_status ppi_random(void *bytes, size_t size)
{
    while (getrandom(bytes, size, 0) != (ssize_t)size)
        if (errno != EINTR)
            return ppi_fail(PP_ERR_BOOTSTRAP, "cannot get random bytes from the kernel: %s",
                            ppi_errno_text(errno).text);
    return PP_OK;
}

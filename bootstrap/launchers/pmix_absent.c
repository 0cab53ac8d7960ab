/* Stands in for pmix.c, in a build that found no PMIx headers. */
#include "bootstrap/exchange/published_root.h"

#include "base/error.h"

static pp_status refuse(const struct ppi_settings *settings, void **session, int *rank, int *size)
{
    (void)settings, (void)session, (void)rank, (void)size;
    return ppi_fail(PP_ERR_BOOTSTRAP,
                    "this process was started through PMIx, but parcelport was built without it; "
                    "install PMIx's headers and build again, or use pprun or pp_start_with");
}

/* A launcher ends the job anyway when a process exits with a failure. */
static void leave_to_launcher(int exit_code)
{
    (void)exit_code;
}

const struct ppi_process_manager ppi_pmix = {.open = refuse, .abort = leave_to_launcher};

/* Takes the place of pmix.c in a build that found no PMIx headers. */
#include "base/error.h"
#include "bootstrap/launchers/process_manager.h"

static pp_status refuse(uint64_t timeout, int *rank, int *size)
{
    (void)timeout, (void)rank, (void)size;
    return ppi_fail(PP_ERR_BOOTSTRAP,
                    "this process was started through PMIx, but parcelport was built without it; "
                    "install PMIx's headers and build again, or use pprun or pp_start_with");
}

/* A launcher ends the job anyway when a process exits with a failure. */
static void skip_abort(int exit_code)
{
    (void)exit_code;
}

const struct ppi_process_manager ppi_pmix = {.identify = refuse, .abort = skip_abort};

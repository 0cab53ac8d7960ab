/* Errors: a status for the program, and a message for the person who runs it. */
#pragma once

#include <parcelport.h>

enum { PPI_ERROR_SIZE = 1024 };

/* An error message as a value. Work that can fail without failing the program's call reports
 * through one of these, and so leaves the thread's last error alone. */
struct ppi_error {
    char text[PPI_ERROR_SIZE];
};

/* Formats the message into `error`, and keeps errno. The arguments may include error->text. */
void ppi_error_set(struct ppi_error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3), cold));

/* Sets the message in `error`, and yields `status`. It is a macro so that analysers see the result.
 */
#define ppi_fail_with(error, status, ...) (ppi_error_set(error, __VA_ARGS__), (pp_status)(status))

/* The message that pp_last_error returns on this thread. Only the failure of a call that the
 * program made, or the status that a callback is about to get, belongs there. */
struct ppi_error *ppi_thread_error(void);

#define ppi_set_error(...) ppi_error_set(ppi_thread_error(), __VA_ARGS__)
#define ppi_fail(status, ...) ppi_fail_with(ppi_thread_error(), status, __VA_ARGS__)

#define ppi_out_of_memory_with(error, what) \
    ppi_fail_with(error, PP_ERR_MEMORY, "out of memory for %s", what)
#define ppi_out_of_memory(what) ppi_out_of_memory_with(ppi_thread_error(), what)

/* Failures: a status for the program, and a sentence for the person who runs it. */
#ifndef PPI_ERROR_H
#define PPI_ERROR_H

#include <parcelport.h>

enum { PPI_ERROR_SIZE = 1024 };

/* Sets what pp_last_error returns on this thread. The arguments may include pp_last_error(). */
void ppi_set_error(const char *format, ...) __attribute__((format(printf, 1, 2), cold));

/* Sets the sentence, and yields `status`. A macro, so that analysers see what is returned. */
#define ppi_fail(status, ...) (ppi_set_error(__VA_ARGS__), (pp_status)(status))

/* The sentence, put aside across work that fails on the way without failing the program's call. */
struct ppi_error {
    char text[PPI_ERROR_SIZE];
};
void ppi_save_error(struct ppi_error *saved);
void ppi_restore_error(const struct ppi_error *saved);

#define ppi_out_of_memory(what) ppi_fail(PP_ERR_MEMORY, "out of memory for %s", what)

#endif

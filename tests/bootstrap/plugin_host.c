/* Loads the library that its argument names, runs a job, and unloads the library, three times over.
 * It prints "rank R of N" after the last time. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include <parcelport.h>

#define CALL(library, function) (__extension__(__typeof__(function) *) dlsym(library, #function))

int main(int argc, char **argv)
{
    int rank = 0, size = 0;
    for (int round = 0; round < 3 && argc == 2; round++) {
        void *library = dlopen(argv[1], RTLD_NOW);
        if (!library) {
            fprintf(stderr, "%s\n", dlerror());
            return EXIT_FAILURE;
        }
        pp_port *port;
        pp_status status = CALL(library, pp_open)(NULL, &port);
        if (status == PP_OK)
            status = CALL(library, pp_start)(port);
        if (status == PP_OK) {
            rank = CALL(library, pp_rank)(port);
            size = CALL(library, pp_size)(port);
            status = CALL(library, pp_close)(port);
        }
        if (status != PP_OK) {
            fprintf(stderr, "round %d: %s\n", round, CALL(library, pp_last_error)());
            return EXIT_FAILURE;
        }
        dlclose(library);
    }
    printf("rank %d of %d\n", rank, size);
    return EXIT_SUCCESS;
}

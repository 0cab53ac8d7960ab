/* Stands in for libFuzzer, so that any compiler's build of a target can replay inputs. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "tests/fuzz/fuzz.h"

static bool replay(const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    struct stat status;
    require(fstat(fileno(file), &status) == 0);
    const size_t size = (size_t)status.st_size;
    uint8_t *data = allocate_exactly(size);
    const bool is_read = fread(data, 1, size, file) == size;
    if (is_read)
        LLVMFuzzerTestOneInput(data, size);
    free(data);
    fclose(file);
    return is_read;
}

int main(int argc, char **argv)
{
    LLVMFuzzerInitialize(&argc, &argv);
    if (argc < 2) {
        fprintf(stderr, "usage: %s INPUT...\n       %s --seeds [FOLDER]\n", argv[0], argv[0]);
        return 2;
    }
    for (int i = 1; i < argc; i++)
        if (!replay(argv[i])) {
            perror(argv[i]);
            return EXIT_FAILURE;
        }
    return EXIT_SUCCESS;
}

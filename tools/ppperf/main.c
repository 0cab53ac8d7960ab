/* ppperf: measures the latency, bandwidth and rate of each kind of operation. */
#include <stdio.h>

#include "options.h"
#include "run.h"

int main(int argc, char **argv)
{
    struct options options;
    enum verdict verdict = parse_options(argc, argv, &options);
    if (verdict == OPTIONS_BAD)
        return 2;
    int status = verdict == OPTIONS_RUN ? run_test(&options) : 0;
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fputs("ppperf: cannot write to standard output\n", stderr);
        return 1;
    }
    return status;
}

/* One of two ranks. The setting `provider` accepts the added provider, the address exchange opens
 * it, and it carries the job's traffic. */
#include <string.h>

#include "tests/program.h"

static void expect_within(const char *text, const char *part)
{
    if (strstr(text, part))
        return;
    fprintf(stderr, "expected '%s' in '%s'\n", part, text);
    exit(EXIT_FAILURE);
}

int main(void)
{
    pp_port *port;
    expect_within(pp_strerror(pp_open("provider=unknown", &port)), "invalid setting");
    expect_within(pp_last_error(), ", added, ");

    check(pp_open("provider=added", &port));
    check(pp_start(port));
    check(pp_barrier(port));
    expect_within(pp_provider_name(port, 1 - pp_rank(port)), "added");
    check(pp_close(port));
    return EXIT_SUCCESS;
}

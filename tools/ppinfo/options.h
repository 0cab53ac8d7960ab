/* The command line. */
#pragma once

#include <stdbool.h>

#include <parcelport.h>

enum mode { SHOW_HOST, SHOW_SETTINGS, CHECK_RAILS };

struct options {
    enum mode mode;
    bool json, wants_help, wants_version;
    uint64_t timeout; /* How long --check waits for a silent rail. */
};

extern const char options_help[];

pp_status parse_options(int argc, char **argv, struct options *options);

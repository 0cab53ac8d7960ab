/* The arguments of a collective. */
#pragma once

#include "core/collectives/records.h"

/* Checks the call, and gives the arguments that all members must agree on. */
pp_status ppi_arguments_check(const pp_group *group, const struct ppi_collective_call *call,
                              struct ppi_collective_args *args);

/* "rank 3" or "peer 7". The index may have come from another member, and be out of range. */
struct ppi_member_name {
    char text[32];
};
struct ppi_member_name ppi_member_name(const pp_group *group, uint32_t index);

/* Sets the thread's last error, and returns the status. */
pp_status ppi_fail_for_mismatch(const pp_group *group, const struct ppi_mismatch *mismatch);

/* One posted collective of any kind, with a check of its result. */
#pragma once

#include <parcelport.h>

/* Posts the collective that `choice` stands for, which every member must do too. `*under_way`
 * counts it until its `done`, and `*failure` takes a status other than PP_OK. A wrong result fails
 * the run. */
void post_collective(pp_group *group, uint64_t choice, int *under_way, pp_status *failure);

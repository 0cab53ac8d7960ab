/* The parts of the module that have no header of their own. */
#pragma once

#include "binding.h"

extern PyTypeObject *group_type;
extern PyType_Spec group_spec;
extern PyMethodDef group_functions[], life_cycle_functions[], peer_functions[], region_functions[];

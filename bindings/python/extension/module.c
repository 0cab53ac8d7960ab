/* The module parcelport._core. Its functions are described in _core.pyi. */
#include "module.h"

#include <pthread.h>

#include "action.h"
#include "future.h"

static void count_fork(void)
{
    fork_count++;
}

static bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **type)
{
    *type = (PyTypeObject *)PyType_FromSpec(spec);
    return *type && PyModule_AddType(module, *type) == 0;
}

static bool fill(PyObject *module)
{
    PyMethodDef *const functions[] = {
        action_functions, group_functions,    life_cycle_functions, memory_functions,
        peer_functions,   progress_functions, region_functions,     NULL};
    for (size_t i = 0; functions[i]; i++)
        if (PyModule_AddFunctions(module, functions[i]) < 0)
            return false;
    return add_type(module, &action_spec, &action_type) &&
           add_type(module, &future_spec, &future_type) &&
           add_type(module, &group_spec, &group_type) &&
           add_type(module, &memory_spec, &memory_type) &&
           add_type(module, &parcel_spec, &parcel_type) &&
           add_type(module, &port_spec, &port_type) &&
           PyModule_AddStringConstant(module, "version", pp_version()) == 0;
}

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "parcelport._core",
                                     .m_size = -1};
    if (pthread_atfork(NULL, NULL, count_fork) != 0)
        return PyErr_NoMemory();
    PyObject *module = PyModule_Create(&definition);
    if (module && !fill(module))
        Py_CLEAR(module);
    return module;
}

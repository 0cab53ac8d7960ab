/* Registers actions, and sets their options. */
#include "core/state/actions.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "core/state/job.h"

static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

static pp_status add(struct ppi_actions *actions, struct ppi_action prototype)
{
    size_t name_size = strlen(prototype.name) + 1;
    const bool has_room = ppi_array_make_room(&actions->by_id, actions->count, sizeof(void *)) &&
                          ppi_array_make_room(&actions->by_number, actions->count, sizeof(void *));
    struct ppi_action *action = has_room ? malloc(sizeof *action + name_size) : NULL;
    if (!action)
        return ppi_out_of_memory("an action");
    *action = prototype;
    action->id = actions->count;
    action->name = memcpy(action + 1, prototype.name, name_size);
    if (action->id >= PPI_OWN_ACTIONS && !tsearch(action->name, &actions->by_name, compare_names)) {
        free(action);
        return ppi_out_of_memory("an action");
    }
    actions->by_id[actions->count++] = action;
    return PP_OK;
}

pp_status ppi_actions_init(struct ppi_actions *actions,
                           const struct ppi_action own_actions[PPI_OWN_ACTIONS])
{
    *actions = (struct ppi_actions){0};
    for (pp_action id = 0; id < PPI_OWN_ACTIONS; id++) {
        pp_status status = add(actions, own_actions[id]);
        if (status != PP_OK)
            return status;
        actions->by_number[actions->numbered++] = actions->by_id[id];
    }
    return PP_OK;
}

void ppi_actions_free(struct ppi_actions *actions)
{
    for (uint32_t id = 0; id < actions->count; id++) {
        if (id >= PPI_OWN_ACTIONS)
            tdelete(actions->by_id[id]->name, &actions->by_name, compare_names);
        free(actions->by_id[id]);
    }
    free(actions->by_id);
    free(actions->by_number);
    free(actions->numbers);
    free(actions->set_of_rank);
}

const uint32_t *ppi_actions_numbers(const struct ppi_actions *actions, int rank)
{
    if (!actions->numbers || !actions->set_of_rank)
        return actions->numbers;
    return actions->numbers + (size_t)actions->set_of_rank[rank] * actions->count;
}

pp_status ppi_actions_check(const struct ppi_actions *actions, pp_action action, const char *caller)
{
    if (action < PPI_OWN_ACTIONS || action >= actions->count)
        return ppi_fail(PP_ERR_ARGUMENT, "%s: action %u is not one that pp_register gave this port",
                        caller, action);
    return PP_OK;
}

pp_status ppi_actions_register(pp_port *port, struct ppi_action prototype, const char *caller,
                               pp_action *action)
{
    pp_status status = ppi_require_phase(port, PPI_OPEN, caller);
    if (status != PP_OK)
        return status;
    struct ppi_actions *actions = &port->job->actions;
    const char *name = prototype.name;
    if (!name || !*name || !action)
        return ppi_fail(PP_ERR_ARGUMENT, "%s needs a name, and a place for the action", caller);
    if (strnlen(name, PPI_MAX_NAME + 1) > PPI_MAX_NAME)
        return ppi_fail(PP_ERR_LIMIT, "%s: the name '%.40s...' is over %d bytes long", caller, name,
                        PPI_MAX_NAME);
    if (tfind(name, &actions->by_name, compare_names))
        return ppi_fail(PP_ERR_ARGUMENT, "%s: the action '%.200s' is registered already", caller,
                        name);
    if (actions->count - PPI_OWN_ACTIONS >= PPI_MAX_ACTIONS)
        return ppi_fail(PP_ERR_LIMIT, "%s: a port has at most %d actions", caller, PPI_MAX_ACTIONS);

    prototype.is_user = prototype.is_awaited = prototype.is_event = true;
    status = add(actions, prototype);
    if (status == PP_OK)
        *action = actions->count - 1;
    return status;
}

pp_status pp_register(pp_port *port, const char *name, pp_handler handler, void *user,
                      pp_action *action)
{
    return ppi_actions_register(port, (struct ppi_action){handler, user, .name = name},
                                "pp_register", action);
}

pp_status ppi_actions_check_option(const pp_port *port, pp_action action, const char *caller)
{
    if (!port)
        return ppi_fail_null_port(caller);
    return ppi_actions_check(&port->job->actions, action, caller);
}

pp_status pp_set_placer(pp_port *port, pp_action action, pp_placer placer)
{
    pp_status status = ppi_actions_check_option(port, action, "pp_set_placer");
    if (status == PP_OK)
        port->job->actions.by_id[action]->placer = placer;
    return status;
}

pp_status pp_set_run_handler(pp_port *port, pp_action action, pp_run_handler handler)
{
    pp_status status = ppi_require_phase(port, PPI_OPEN, "pp_set_run_handler");
    if (status == PP_OK)
        status = ppi_actions_check(&port->job->actions, action, "pp_set_run_handler");
    if (status != PP_OK)
        return status;
    struct ppi_action *found = port->job->actions.by_id[action];
    if (!found->handler || found->is_queued)
        return ppi_fail(PP_ERR_ARGUMENT, "pp_set_run_handler: the action '%.200s' has no handler",
                        found->name);
    found->run_handler = handler;
    return PP_OK;
}

pp_status pp_set_unordered(pp_port *port, pp_action action)
{
    pp_status status = ppi_actions_check_option(port, action, "pp_set_unordered");
    if (status == PP_OK)
        port->job->actions.by_id[action]->unordered = true;
    return status;
}

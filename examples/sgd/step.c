/* One step of training. The gradients are summed in buckets, and each bucket travels while the next
 * one is computed. */
#include <stdio.h>

#include "sgd.h"

enum { UNITS_A_BUCKET = 32 };

static void note_status(pp_status status)
{
    if (status != PP_OK && !worker.has_failed)
        fprintf(stderr, "sgd: %s\n", pp_last_error());
    worker.has_failed |= status != PP_OK;
}

static void on_done(pp_port *port, pp_status status, void *user)
{
    (void)port, (void)user;
    note_status(status);
    worker.under_way--;
}

const pp_done counted = {on_done, NULL};

void note_posted(pp_status status)
{
    note_status(status);
    worker.under_way += status == PP_OK;
}

bool finish_posted(void)
{
    while (worker.under_way > 0)
        check(pp_wait(worker.port, -1));
    const bool has_succeeded = !worker.has_failed;
    worker.has_failed = false;
    return has_succeeded;
}

static void post_sum(float *values, size_t count)
{
    note_posted(pp_post_allreduce(worker.group, values, values, count, PP_FLOAT, PP_SUM, counted));
}

bool take_step(float *loss, int *sponsor)
{
    static struct samples samples;
    static struct model gradients;
    const struct model *model = &worker.state.model;
    const int size = pp_group_size(worker.group), index = pp_group_index(worker.group);
    int32_t highest = *worker.applicant ? index : -1;
    note_posted(pp_post_allreduce(worker.group, &highest, &highest, 1, PP_INT32, PP_MAX, counted));

    *loss = model_forward(model, worker.state.step, BATCH * index / size,
                          BATCH * (index + 1) / size, &samples);
    post_sum(loss, 1);
    model_output_gradients(&samples, &gradients);
    post_sum(gradients.output, HIDDEN);
    for (int first = 0; first < HIDDEN; first += UNITS_A_BUCKET) {
        /* Collectives advance only while the lane makes progress. */
        for (int unit = first; unit < first + UNITS_A_BUCKET; unit++) {
            model_hidden_gradients(model, &samples, unit, &gradients);
            pp_progress(worker.port);
        }
        post_sum((float *)gradients.hidden + (size_t)first * INPUTS,
                 (size_t)UNITS_A_BUCKET * INPUTS);
    }
    if (!finish_posted())
        return false;

    worker.previous = worker.state;
    model_update(&worker.state.model, &gradients);
    worker.state.step++;
    *sponsor = highest;
    return true;
}

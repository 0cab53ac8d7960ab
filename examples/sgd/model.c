/* The arithmetic of training. A batch depends only on the step, so any number of workers computes
 * the same gradients as one process, apart from rounding. */
#include <math.h>
#include <string.h>

#include "sgd.h"

#define LEARNING_RATE 0.1F

/* From -1 to 1, by the SplitMix64 generator. */
static float random_at(uint64_t index)
{
    uint64_t value = (index + 1) * 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return (float)(value >> 40) / (1 << 23) - 1;
}

void model_init(struct model *model)
{
    uint64_t index = UINT64_C(1) << 63;
    for (int unit = 0; unit < HIDDEN; unit++) {
        model->output[unit] = random_at(index++) / 16;
        for (int i = 0; i < INPUTS; i++)
            model->hidden[unit][i] = random_at(index++) / 8;
    }
}

float model_forward(const struct model *model, uint64_t step, int first, int end,
                    struct samples *samples)
{
    float loss = 0;
    samples->count = end - first;
    for (int sample = 0; sample < samples->count; sample++) {
        float *input = samples->inputs[sample], prediction = 0;
        for (int i = 0; i < INPUTS; i++)
            input[i] =
                random_at((step * BATCH + (uint64_t)(first + sample)) * INPUTS + (uint64_t)i);
        for (int unit = 0; unit < HIDDEN; unit++) {
            float sum = 0;
            for (int i = 0; i < INPUTS; i++)
                sum += model->hidden[unit][i] * input[i];
            samples->activations[sample][unit] = tanhf(sum);
            prediction += model->output[unit] * samples->activations[sample][unit];
        }
        const float error = prediction - sinf(input[0] + input[1] - input[2]);
        samples->errors[sample] = error / BATCH;
        loss += error * error / BATCH;
    }
    return loss;
}

void model_output_gradients(const struct samples *samples, struct model *gradients)
{
    memset(gradients->output, 0, sizeof gradients->output);
    for (int sample = 0; sample < samples->count; sample++)
        for (int unit = 0; unit < HIDDEN; unit++)
            gradients->output[unit] += samples->errors[sample] * samples->activations[sample][unit];
}

void model_hidden_gradients(const struct model *model, const struct samples *samples, int unit,
                            struct model *gradients)
{
    memset(gradients->hidden[unit], 0, sizeof gradients->hidden[unit]);
    for (int sample = 0; sample < samples->count; sample++) {
        const float activation = samples->activations[sample][unit];
        const float slope =
            samples->errors[sample] * model->output[unit] * (1 - activation * activation);
        for (int i = 0; i < INPUTS; i++)
            gradients->hidden[unit][i] += slope * samples->inputs[sample][i];
    }
}

void model_update(struct model *model, const struct model *gradients)
{
    for (int unit = 0; unit < HIDDEN; unit++) {
        model->output[unit] -= LEARNING_RATE * gradients->output[unit];
        for (int i = 0; i < INPUTS; i++)
            model->hidden[unit][i] -= LEARNING_RATE * gradients->hidden[unit][i];
    }
}

// Runs a step, task by task, and finds out which instruction sets the CPU has.
// This file is compiled for the oldest CPU, so that nothing newer runs before that is known.
#include <string.h>

#include "kernel.h"

#ifdef _WIN32
#include <windows.h>
#define EXPORTED __declspec(dllexport)
#define sched_yield SwitchToThread
#else
#include <sched.h>
#define EXPORTED __attribute__((visibility("default")))
#endif

extern const Layers layers_baseline;

#ifdef __x86_64__
#include <cpuid.h>

extern const Layers layers_avx2, layers_avx512;
static const Layers *const LEVELS[] = {&layers_baseline, &layers_avx2, &layers_avx512};

// How many of LEVELS may be used. The system must save the wider registers too, which XCR0 says.
EXPORTED int legato_levels(void) {
    unsigned a, b, c, d, saved;
    const unsigned needed = bit_OSXSAVE | bit_AVX | bit_FMA;
    if (!__get_cpuid(1, &a, &b, &c, &d) || (c & needed) != needed) return 1;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !(b & bit_AVX2) || (saved & 0x06) != 0x06) return 1;
    return (b & bit_AVX512F) && (saved & 0xE0) == 0xE0 ? 3 : 2;
}
#else
static const Layers *const LEVELS[] = {&layers_baseline};

EXPORTED int legato_levels(void) { return 1; }
#endif

EXPORTED int legato_panel(int level) { return (int)LEVELS[level]->panel; }

EXPORTED double legato_peak(int level, int rounds) { return LEVELS[level]->peak(rounds); }

static i64 shares_of(const Layers *layers, const Task *task) {
    return (task->tiles + task->block - 1) / task->block * (task->outputs / layers->panel);
}

// The runner takes shares from the front and its helper from the back, so each mostly keeps to its own blocks.
// A helper that gets no core claims none, and so holds nobody up.
static void convolve(const Layers *layers, const Step *step, i64 number, int helping) {
    const Task *task = step->tasks + number;
    const i64 shares = shares_of(layers, task), way = helping ? -1 : 1;
    i64 held = ABSENT;
    for (i64 share = helping ? shares - 1 : 0; step->claimed[number]++ < shares; share += way) {
        layers->convolve(step, task, share, (share + way + shares) % shares, step->scratch[helping], &held);
        step->done[number]++;
    }
}

static void select_channels(const Step *step, const Task *task) {
    const int32_t *indices = step->indices + task->indices;
    for (i64 row = 0; row < task->rows; row++) {
        float *out = step->arena + task->out + row * task->channels;
        const i64 first = task->source + row * task->source_channels;
        const i64 second = task->other[0] + row * task->other_channels - task->source_channels;
        for (i64 c = 0; c < task->channels; c++)
            out[c] = indices[c] == ABSENT ? 0 : step->arena[(indices[c] < task->source_channels ? first : second) + indices[c]];
    }
}

// Put the rows of earlier steps before the new ones, and keep the last rows of both for the next step.
// This comes after the task, since one that upsamples may write a few rows outside its own.
static void carry_state(const Step *step, const Task *task) {
    const size_t size = sizeof(float) * (size_t)(task->kept * task->channels);
    float *earlier = step->arena + task->out - task->kept * task->channels;
    memcpy(earlier, step->state + task->state, size);
    memcpy(step->next_state + task->state, earlier + task->rows * task->channels, size);
}

EXPORTED void legato_run(int level, const Step *step) {
    // The helper's last share takes about this many looks. After them it must be waiting for this very core.
    enum { PATIENCE = 200000 };
    const Layers *layers = LEVELS[level];
    for (i64 number = 0; number < step->count; number++) {
        const Task *task = step->tasks + number;
        if (task->kind == CONVOLUTION) {
            *step->opened = number + 1;
            convolve(layers, step, number, 0);
            for (i64 shares = shares_of(layers, task), looks = 0; step->done[number] < shares; looks++)
                if (looks > PATIENCE) sched_yield();
        } else if (task->kind == POINTWISE) {
            layers->pointwise(step, task);
        } else if (task->kind == SELECTION) {
            select_channels(step, task);
        }
        carry_state(step, task);
    }
    *step->opened = step->count + 1;
}

// Called on a second thread, at any time. Returns when the step is over.
EXPORTED void legato_help(int level, const Step *step) {
    for (i64 seen = 0, opened; (opened = *step->opened) <= step->count; seen = opened) {
        if (opened == seen) sched_yield();
        else convolve(LEVELS[level], step, opened - 1, 1);
    }
}

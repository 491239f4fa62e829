// What Python hands the kernel. library.py mirrors these structures, and native.py checks every size in them.
#pragma once
#include <stdatomic.h>
#include <stdint.h>

typedef int64_t i64;
_Static_assert(sizeof(void *) == sizeof(i64), "Python hands over pointers as 64-bit numbers");

enum { INPUT, CONVOLUTION, POINTWISE, SELECTION };
enum { NONE, LEAKY, TANH, SIGMOID, SNAKE };
enum { ABSENT = -1, MOST_TILES = 96 };

// How one signal is made in this step. A signal is rows of channels, which are padded to a multiple of 32.
// Places count floats from the start of the array that their comment names.
typedef struct {
    i64 kind, channels, rows;
    i64 out;                  // arena: the first new row, which `kept` older ones precede
    i64 kept, state;          // state: those older rows
    i64 source, other[2];     // arena: the first row that is read of the source and of each addend
    i64 source_channels, other_channels;
    i64 factor;               // arena
    i64 activation;
    i64 scale, shift, alpha;  // vectors; alpha is followed by its inverse
    i64 indices;              // indices: where a selection finds each channel

    // A convolution makes `groups` of `outputs` floats: one row, or several if it upsamples.
    i64 groups, outputs, skip;  // `skip` rows of the first group were made in the step before
    i64 source_rows;            // any further rows count as zeros
    i64 dilation;
    i64 tile, points, pieces, piece;  // Toom-Cook: see toom_cook.py
    i64 tiles, block;                 // so many tiles in all, and at a time
    i64 weights, bias, to_points, from_points, fold;  // weights
} Task;

typedef struct {
    const Task *tasks;
    i64 count;
    const float *weights, *vectors, *zeros, *state;
    const int32_t *indices;
    float *next_state, *arena;
    float *scratch[2];  // for the thread that runs the step, and for its helper
    // All start as zeros: the tasks that are open to the helper, then each task's shares claimed and done.
    _Atomic i64 *opened, *claimed, *done;
} Step;

// layers.c, as compiled for one instruction set.
typedef struct {
    i64 panel;  // the outputs in one share of a convolution
    // Shares are numbered block by block. `held` is the block whose input is in `scratch` already.
    void (*convolve)(const Step *, const Task *, i64 share, i64 next_share, float *scratch, i64 *held);
    void (*pointwise)(const Step *, const Task *);
    double (*peak)(i64 rounds);  // returns the operations that it did
} Layers;

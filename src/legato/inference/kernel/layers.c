// The arithmetic. This file is compiled once for each instruction set, with LAYERS as the name of its result.
//
// A convolution works on a block of tiles at a time, which stays in cache through three stages: each tile's
// input is transformed to a few points, each point's values are multiplied by that point's matrix, and the
// products are transformed back to the tile's output. Nearly all of the work is the second, in `multiply`.
#include "kernel.h"
#include "vectors.h"

// SKEW keeps the points' buffers, whose sizes are often powers of two, out of each other's cache sets.
enum { PANEL = 2 * LANES, MOST_POINTS = 16, SKEW = 16 };

// Sizes that are constants let the compiler keep arrays in registers, so each possible one gets its own code.
#define CASE(n, function, ...) case n: function(n, __VA_ARGS__); break;
#define WITH_POINTS(points, ...)                                                              \
    switch (points) {                                                                         \
        CASE(1, __VA_ARGS__) CASE(4, __VA_ARGS__) CASE(6, __VA_ARGS__) CASE(8, __VA_ARGS__)    \
        CASE(10, __VA_ARGS__) CASE(12, __VA_ARGS__) CASE(14, __VA_ARGS__) CASE(16, __VA_ARGS__) \
    }
#define WITH_ROWS(rows, ...)                                                                 \
    switch (rows) {                                                                          \
        CASE(1, __VA_ARGS__) CASE(2, __VA_ARGS__) CASE(3, __VA_ARGS__) CASE(4, __VA_ARGS__)   \
        CASE(5, __VA_ARGS__) CASE(6, __VA_ARGS__) CASE(7, __VA_ARGS__) CASE(8, __VA_ARGS__)   \
        CASE(9, __VA_ARGS__) CASE(10, __VA_ARGS__) CASE(11, __VA_ARGS__) CASE(12, __VA_ARGS__) \
    }

typedef struct {
    int count;
    i64 starts[MOST_TILES];  // each tile's first row; its others follow `dilation` rows apart
    float *values, *products;
    i64 values_per_point, products_per_point;
} Block;

// The micro-kernel: [rows, depth] times [depth, PANEL]. Values lie as [depth / LANES][ROWS][LANES], so that
// each is at a fixed distance from one pointer. Meanwhile it fetches part of the weights that come next.
INLINE void multiply(const int rows, const float *values, const float *weights, i64 depth, float *products,
                     const char *ahead, i64 ahead_step) {
    if (rows > ROWS) return;
    vec sums[ROWS][2];
    UNROLLED for (int r = 0; r < rows; r++) sums[r][0] = sums[r][1] = all(0);
    for (i64 k = 0; k < depth; k += LANES, values += (ROWS - 1) * LANES) {
        _Pragma("GCC unroll 2") for (int lane = 0; lane < LANES; lane++, values++, weights += PANEL) {
            __builtin_prefetch(ahead, 0, 2);
            ahead += ahead_step;
            vec left = AT(weights), right = AT(weights + LANES);
            UNROLLED for (int r = 0; r < rows; r++) {
                sums[r][0] += values[r * LANES] * left;
                sums[r][1] += values[r * LANES] * right;
            }
        }
    }
    UNROLLED for (int r = 0; r < rows; r++) {
        AT(products + r * PANEL) = sums[r][0];
        AT(products + r * PANEL + LANES) = sums[r][1];
    }
}

// The points come in pairs of opposite sign. A pair shares its sums over the even and the odd rows, which
// halves the work of both transforms.
INLINE void to_points(const int points, const Step *step, const Task *task, const Block *block) {
    const float *restrict table = step->weights + task->to_points;
    // A leaky ReLU is x + fold * |x|, times a factor that is in the weights.
    const float fold = step->weights[task->fold];
    const i64 channels = task->source_channels, depth = channels * task->pieces, apart = block->values_per_point;
    for (int t = 0; t < block->count; t++) {
        float *restrict out = block->values + t / ROWS * ROWS * depth + t % ROWS * LANES;
        for (i64 piece = 0; piece < task->pieces; piece++) {
            const float *rows[MOST_POINTS];
            i64 row = block->starts[t] + piece * task->piece * task->dilation;
            UNROLLED for (int i = 0; i < points; i++, row += task->dilation)
                rows[i] = row < task->source_rows ? step->arena + task->source + row * channels : step->zeros;
            for (i64 c = 0; c < channels; c += LANES, out += ROWS * LANES) {
                vec x[MOST_POINTS];
                UNROLLED for (int i = 0; i < points; i++) x[i] = AT(rows[i] + c) + fold * magnitude(AT(rows[i] + c));
                if (points == 1) AT(out) = x[0];
                UNROLLED for (int pair = 0; pair < points / 2; pair++) {
                    const float *by = table + pair * points;
                    vec even = by[0] * x[0], odd = by[1] * x[1];
                    UNROLLED for (int i = 2; i < points; i += 2) even += by[i] * x[i], odd += by[i + 1] * x[i + 1];
                    AT(out + 2 * pair * apart) = even + odd;
                    AT(out + (2 * pair + 1) * apart) = even - odd;
                }
            }
        }
    }
}

// Scale, shift and activate `count` rows of one vector's width, in place.
static void activate(const Step *step, const Task *task, float *at, i64 count, i64 apart, i64 column) {
    const vec scale = AT(step->vectors + task->scale + column), shift = AT(step->vectors + task->shift + column);
    const vec alpha = AT(step->vectors + task->alpha + column);
    const vec inverse = AT(step->vectors + task->alpha + task->channels + column);
#define EACH_ROW(result) for (i64 n = 0; n < count; n++) { vec x = AT(at + n * apart) * scale + shift; AT(at + n * apart) = result; } break;
    switch (task->activation) {
        case NONE: EACH_ROW(x)
        case LEAKY: EACH_ROW(choose((bits)(x < 0.0f), x * alpha, x))
        case TANH: EACH_ROW(hyperbolic_tangent(x))
        case SIGMOID: EACH_ROW(sigmoid(x))
        case SNAKE: EACH_ROW(x + sine_squared(x * alpha) * inverse)
    }
}

INLINE vec weighted(const int count, const float *by, const vec *terms, vec sum) {
    UNROLLED for (int i = 0; i < count; i++) sum += by[i] * terms[i];
    return sum;
}

INLINE void from_points(const int points, const Step *step, const Task *task, const Block *block, i64 column) {
    const float *restrict table = step->weights + task->from_points;
    const i64 apart = task->dilation * task->outputs, channel = column % task->channels;
    const float *first = task->other[0] == ABSENT ? 0 : step->arena + task->other[0];
    const float *second = task->other[1] == ABSENT ? 0 : step->arena + task->other[1];
    float *out = step->arena + task->out - task->skip * task->channels;
    for (int t = 0; t < block->count; t++) {
        i64 count = task->tile;
        while (block->starts[t] + (count - 1) * task->dilation >= task->groups) count--;
        for (int half = 0; half < PANEL; half += LANES) {
            const float *products = block->products + t * PANEL + half;
            vec sums[MOST_POINTS / 2], differences[MOST_POINTS / 2];
            UNROLLED for (int pair = 0; pair < points / 2; pair++) {
                vec plus = AT(products + 2 * pair * block->products_per_point);
                vec minus = AT(products + (2 * pair + 1) * block->products_per_point);
                sums[pair] = plus + minus, differences[pair] = plus - minus;
            }
            const vec bias = AT(step->weights + task->bias + column + half);
            const i64 start = block->starts[t] * task->outputs + column + half;
            for (i64 n = 0, at = start; n < count; n++, at += apart) {
                const float *by = table + n * (points / 2);
                vec y;
                if (points == 1) y = bias + AT(products);
                else if (n % 2) y = weighted(points / 2, by, differences, bias);
                else y = weighted(points / 2, by, sums, bias);
                if (first) y += AT(first + at);
                if (second) y += AT(second + at);
                AT(out + at) = y;
            }
            if (task->scale != ABSENT) activate(step, task, out + start, count, apart, channel + half);
        }
    }
}

static void convolve(const Step *step, const Task *task, i64 share, i64 next_share, float *scratch, i64 *held) {
    const i64 panels = task->outputs / PANEL, number = share / panels, panel = share % panels;
    const i64 depth = task->source_channels * task->pieces, first = number * task->block;
    Block block;
    block.count = (int)(task->tiles - first < task->block ? task->tiles - first : task->block);
    block.values_per_point = task->block * depth + SKEW;
    block.products_per_point = task->block * PANEL + SKEW;
    block.values = scratch;
    block.products = scratch + task->points * block.values_per_point;
    // A dilated convolution is `dilation` plain ones whose rows take turns, and so do their tiles.
    i64 phase = first % task->dilation, base = (first - phase) * task->tile;
    for (int t = 0; t < block.count; t++) {
        block.starts[t] = base + phase;
        if (++phase == task->dilation) phase = 0, base += task->tile * task->dilation;
    }
    if (*held != number) {
        WITH_POINTS(task->points, to_points, step, task, &block)
        *held = number;
    }

    const i64 matrix = depth * PANEL;
    const float *weights = step->weights + task->weights + panel * task->points * matrix;
    const float *after = step->weights + task->weights + next_share % panels * task->points * matrix;
    const i64 ahead_step = (i64)sizeof(float) * PANEL / ((block.count + ROWS - 1) / ROWS);
    for (i64 point = 0; point < task->points; point++, weights += matrix) {
        const char *ahead = (const char *)(point + 1 < task->points ? weights + matrix : after);
        for (int t = 0; t < block.count; t += ROWS, ahead += ahead_step * depth) {
            const float *values = block.values + point * block.values_per_point + t * depth;
            float *products = block.products + point * block.products_per_point + t * PANEL;
            WITH_ROWS(block.count - t < ROWS ? block.count - t : ROWS, multiply, values, weights, depth, products,
                      ahead, ahead_step)
        }
    }
    WITH_POINTS(task->points, from_points, step, task, &block, panel * PANEL)
}

static void pointwise(const Step *step, const Task *task) {
    // A few rows at a time, which are then still in the first cache when they are activated.
    enum { BATCH = 8 };
    const float *arena = step->arena;
    for (i64 row = 0; row < task->rows; row += BATCH) {
        const i64 count = task->rows - row < BATCH ? task->rows - row : BATCH, start = row * task->channels;
        float *out = step->arena + task->out;
        for (i64 at = start; at < start + count * task->channels; at += LANES) {
            vec y = AT(arena + task->source + at);
            if (task->other[0] != ABSENT) y += AT(arena + task->other[0] + at);
            if (task->other[1] != ABSENT) y += AT(arena + task->other[1] + at);
            if (task->factor != ABSENT) y *= AT(arena + task->factor + at);
            AT(out + at) = y;
        }
        for (i64 c = 0; task->scale != ABSENT && c < task->channels; c += LANES)
            activate(step, task, out + start + c, count, task->channels, c);
    }
}

// Multiply-adds that wait for nothing: the CPU's peak, with which the benchmark compares the layers.
static double peak(i64 rounds) {
    static volatile float unknown = 0.5f;
    const vec half = all(unknown);
    vec sums[2 * ROWS];
    UNROLLED for (int r = 0; r < ROWS; r++) sums[r] = all(unknown), sums[ROWS + r] = all(unknown);
    for (i64 n = 0; n < rounds; n++) {
        UNROLLED for (int r = 0; r < ROWS; r++) {
            sums[r] = sums[r] * half + half;
            sums[ROWS + r] = sums[ROWS + r] * half + half;
        }
    }
    UNROLLED for (int r = 0; r < ROWS; r++) unknown = (sums[r] + sums[ROWS + r])[0] / 4;
    return 4.0 * ROWS * LANES * (double)rounds;
}

const Layers LAYERS = {PANEL, convolve, pointwise, peak};

// The vector type of the instruction set that is being compiled for, and functions of it.
#pragma once
#include <stdint.h>

// The micro-kernel keeps ROWS times two vectors of sums in registers, of which x86 has only 16 before AVX-512.
#if defined(__AVX512F__)
enum { LANES = 16, ROWS = 12 };
#elif defined(__AVX2__)
enum { LANES = 8, ROWS = 6 };
#elif defined(__aarch64__)
enum { LANES = 4, ROWS = 12 };
#else
enum { LANES = 4, ROWS = 6 };
#endif

typedef float vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef uint32_t bits __attribute__((vector_size(4 * LANES)));

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#define AT(pointer) (*(vec *)(pointer))

// Adding this rounds a small number to a whole one, which then stands in the lowest bits.
static const float ROUNDER = 12582912.0f;

INLINE vec all(float x) { return x - (vec){0}; }
INLINE vec magnitude(vec x) { return (vec)((bits)x & 0x7FFFFFFFu); }
INLINE vec choose(bits mask, vec yes, vec no) { return (vec)((mask & (bits)yes) | (~mask & (bits)no)); }

// e^x - 1, which keeps its precision near zero, where quiet sound is.
INLINE vec exp_minus_one(vec x) {
    x = choose((bits)(x > 80.0f), all(80.0f), choose((bits)(x < -80.0f), all(-80.0f), x));
    vec shifted = x * 1.44269504f + ROUNDER, doublings = shifted - ROUNDER;
    // ln 2 in two parts, so that the first product is exact.
    vec r = x - doublings * 0.693359375f + doublings * 2.12194440e-4f;
    vec series = r + r * r * (1.f / 2 + r * (1.f / 6 + r * (1.f / 24 + r * (1.f / 120 + r * (1.f / 720 + r * (1.f / 5040))))));
    vec power = (vec)(((bits)shifted + 127u) << 23);
    return power * series + (power - 1.0f);
}

INLINE vec sigmoid(vec x) { return 1.0f / (2.0f + exp_minus_one(-x)); }

INLINE vec hyperbolic_tangent(vec x) {
    vec e = exp_minus_one(x + x);
    return e / (e + 2.0f);
}

INLINE vec sine_squared(vec x) {
    vec half_turns = (x * 0.318309886f + ROUNDER) - ROUNDER;
    vec r = x - half_turns * 3.140625f - half_turns * 9.67653590e-4f, s = r * r;
    vec sine = r + r * s * (-1.f / 6 + s * (1.f / 120 + s * (-1.f / 5040 + s * (1.f / 362880 + s * (-1.f / 39916800)))));
    return sine * sine;
}

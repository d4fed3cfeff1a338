// What attention.c, which shares the work out, asks of the arithmetic in attention_step.c.
#pragma once

#include "ggml_api.h"
#include "simd.h"

enum { STEP = 32 }; // cells, and the multiple that a head's size is rounded up to

// What one query has gathered from one span. Weights are relative to the highest score so far.
typedef struct {
    floats weight, highest;
    float values[];
} Sums;

typedef struct {
    _Alignas(floats) float scores[STEP];
    Sums *sums;
    const uint16_t *mask;
    float slope;
} Query;

// Some heads of the cache, and the same number of queries for each.
typedef struct {
    const Tensor *k, *v;
    int first_head, heads, stream, count;
    int key_size, value_size; // rounded up
    float scale, cap;
    Query *queries;
    float *vectors; // of the queries, padded with zeros
    float *wide;    // room for a step of keys or values
} Meeting;

// Adds the STEP cells from this one on to the queries' sums.
void meet(const Meeting *meeting, int cell);

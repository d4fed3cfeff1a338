// What the matrix product asks of a type of weights.
#pragma once

#include "ggml_api.h"
#include "simd.h"

// AVX-512 multiplies faster than it loads, but has the registers to use each load for two vectors of rows.
enum { BANDS = LANES / 8, TILE_ROWS = BANDS * LANES, MOST_COLUMNS = 64, BLOCK = 32 };
// The next tile is fetched at so many places at once, which memory serves faster than one.
enum { STREAMS = TILE_ROWS / 4 };

// TILE_ROWS rows of weights times some columns of activations.
typedef struct {
    const uint8_t *rows;
    size_t stride;
    int64_t depth;
    int columns;
    const void *blocks;   // the activations as prepared: [depth / BLOCK][columns]
    floats (*out)[BANDS]; // each column
} Tile;

typedef struct {
    void (*multiply)(const Tile *tile);
    // One column of activations into blocks, `step` blocks apart.
    void (*prepare)(void *blocks, size_t step, const float *x, int64_t depth);
    int granule; // rows must be a multiple of this long
    size_t block_size;
} Format;

// NULL for a type that is not of that family.
const Format *quantised_format(enum ggml_type type);
const Format *float_format(enum ggml_type type);
const Format *borrowed_format(enum ggml_type type); // whose activations lie column after column instead

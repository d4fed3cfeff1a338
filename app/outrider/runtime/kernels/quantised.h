// Quantised weights times activations of 8 bits, which have a scale for every 32.
//
// Each lane of a vector is one row. A type's unpacker transposes 32 weights of LANES rows, straight from the
// file's layout, and `add_block` then serves every token from those registers. So the weights are read and
// unpacked once however many tokens there are, and each token's sum is made in one order, block after block.
#pragma once

#include "weights.h"

// 32 activations of one token as signed bytes. Only as many of the last words are kept as the type needs.
typedef struct {
    int32_t bytes[BLOCK / 4];
    float scale;
    union {
        int32_t start;      // of each run
        float negative_sum; // of the values that the bytes stand for: of the whole, or of each half
    } sums[];
} Block;

// A weight is scale * (byte - bias) - minimum.
typedef struct {
    int length, size; // of one of the file's blocks, in weights and in bytes
    int top, bias;    // a bias of 0 means that there are minimums instead
    bool halves;      // a scale for every 16 weights
    bool transposed;  // each 16 weights are unpacked in the order 0, 4, 8, 12, 1, 5...
    bool rolled;      // the unpacker is long, and gains nothing from knowing its block when compiled
} Layout;

typedef struct {
    words bytes[8];
    floats scale[2], minimum[2];
} Unpacked;

// What an unpacker carries through one of the file's blocks.
typedef struct {
    words head[4], upper[8], packed[32];
    floats scale, minimum, scales[8][2];
} Kept;

// Each unpacker gives weights 32 * `block` onwards of one of the file's blocks, in LANES rows.
#define UNPACKER(name)                                                                                       \
    INLINE void name(Unpacked *w, UNUSED Kept *kept, UNUSED const uint8_t *at, UNUSED size_t stride,         \
                     UNUSED int block)
typedef void Unpacker(Unpacked *w, Kept *kept, const uint8_t *at, size_t stride, int block);

INLINE words low_nibbles(words v) { return v & EVERY_BYTE(15); }
INLINE words high_nibbles(words v) { return v >> 4 & EVERY_BYTE(15); }

// Moves `count` bits of each byte from one place to another, and clears the rest.
INLINE words moved_bits(words v, int from, int to, int count) {
    return (from < to ? v << (to - from) : v >> (from - to)) & EVERY_BYTE(((1u << count) - 1) << to);
}

INLINE floats field(words v, int from, int count) {
    return to_floats((ints)(v >> from & ((1 << count) - 1)));
}

INLINE words word_at(const uint8_t *at, size_t stride, int index) {
    words four[4];
    columns(four, at, stride);
    return four[index];
}

// 16 bytes whose low nibbles are weights 0 to 15, and whose high ones are 16 to 31.
INLINE void split_nibbles(words out[8], const uint8_t *at, size_t stride) {
    words packed[4];
    columns(packed, at, stride);
    UNROLLED(i, 4) {
        out[i] = low_nibbles(packed[i]);
        out[i + 4] = high_nibbles(packed[i]);
    }
}

// `value` in the bytes of the i-th vector of weights whose bits are set in `bits`, which has one for each.
INLINE words where_bits(words bits, int i, uint8_t value) {
    return where_set(spread_byte(bits, i / 2), i % 2, value);
}

INLINE Bytes bytes_of(const Layout layout) { return (Bytes){layout.top, layout.bias, layout.halves ? 4 : 8}; }
INLINE int run_length(const Layout layout) {
    return layout.bias ? run_of(bytes_of(layout)) : bytes_of(layout).count;
}
INLINE size_t block_size(const Layout layout) { return sizeof(Block) + 8 / run_length(layout) * 4; }

// The body of the one inner loop, for one token.
INLINE void add_block(floats *restrict totals, const Unpacked w[BANDS], const Block *x, const Layout layout) {
    const Bytes bytes = bytes_of(layout);
    Dot dots[BANDS][2];
    UNROLLED(i, 8) {
        const native four = splat_word(x->bytes[i]);
        UNROLLED(band, BANDS)
            dot_add(&dots[band][i / bytes.count], bytes, i, (const int32_t *)x->sums, w[band].bytes[i], four);
    }
    const floats scale = splat(x->scale);
    UNROLLED(band, BANDS) {
        floats total = totals[band];
        if (!layout.bias)
            UNROLLED(half, 1 + layout.halves)
                total = mul_add(w[band].minimum[half], splat(x->sums[half].negative_sum), total);
        const floats dot = to_floats((ints)dots[band][0].sum);
        if (layout.halves) {
            const floats high = to_floats((ints)dots[band][1].sum) * w[band].scale[1];
            totals[band] = mul_add(mul_add(dot, w[band].scale[0], high), scale, total);
        } else {
            totals[band] = mul_add(dot, w[band].scale[0] * scale, total);
        }
    }
}

// How far a tile has come.
typedef struct {
    const uint8_t *at;
    const char *x;
    uintptr_t ahead; // in the next tile, which follows this one in memory
    size_t stride;
    floats (*out)[BANDS], (*end)[BANDS];
} Cursor;

INLINE void advance(Cursor *c, Kept kept[BANDS], int block, Unpacker unpack, const Layout layout) {
    // The next tile is fetched at the pace at which this one is used.
    const int pace = CEIL(TILE_ROWS / STREAMS * layout.size * BLOCK, layout.length);
    Unpacked w[BANDS];
    UNROLLED(band, BANDS) {
        UNROLLED(stream, STREAMS / BANDS)
            UNROLLED(line, CEIL(pace, 64))
                prefetch(c->ahead + (band * STREAMS / BANDS + stream) * (TILE_ROWS / STREAMS) * c->stride +
                         64 * line);
        unpack(w + band, kept + band, c->at + band * LANES * c->stride, c->stride, block);
        // Into memory, or the compiler spills what the inner loop needs instead.
        if (layout.length > BLOCK) __asm__ volatile("" : "+m"(kept[band]));
    }
    c->ahead += pace;
    floats(*totals)[BANDS] = c->out;
    do {
        add_block(*totals, w, (const Block *)c->x, layout);
        c->x += block_size(layout);
    } while (++totals < c->end);
}

INLINE void multiply(const Tile *tile, Unpacker unpack, const Layout layout) {
    Cursor c = {tile->rows,   tile->blocks, (uintptr_t)tile->rows + TILE_ROWS * tile->stride,
                tile->stride, tile->out,    tile->out + tile->columns};
    memset(tile->out, 0, tile->columns * sizeof *tile->out);
    for (int64_t left = tile->depth; left; left -= layout.length, c.at += layout.size) {
        Kept kept[BANDS];
        if (layout.rolled) {
#pragma GCC unroll 1
            for (int block = 0; block < layout.length / BLOCK; block++)
                advance(&c, kept, block, unpack, layout);
        } else {
            UNROLLED(block, layout.length / BLOCK) advance(&c, kept, block, unpack, layout);
        }
    }
}

INLINE __m256i to_bytes(const floats values[BLOCK / LANES], float largest, int peak, const Layout layout) {
    static const uint8_t transposed[32] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15,
                                           0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    const floats factor = splat(largest > 1e-30f ? peak / largest : 0);
    ints whole[BLOCK / LANES];
    UNROLLED(i, BLOCK / LANES) whole[i] = rounded(values[i] * factor);
    __m256i bytes;
    store_32_bytes(&bytes, whole);
    return layout.transposed ? _mm256_shuffle_epi8(bytes, LOAD_256(transposed)) : bytes;
}

INLINE void quantise(char *to, size_t step, const float *x, int64_t depth, const Layout layout) {
    const int run = run_length(layout);
    for (const float *end = x + depth; x < end; x += BLOCK, to += step * block_size(layout)) {
        floats values[BLOCK / LANES], top = splat(0);
        UNROLLED(i, BLOCK / LANES) {
            values[i] = load(x + i * LANES);
            top = larger_size(top, values[i]);
        }
        const float largest = largest_size(top);
        __m256i bytes = to_bytes(values, largest, 127, layout);
        const int peak = fitting_peak(bytes_of(layout), bytes);
        if (peak < 127) bytes = to_bytes(values, largest, peak, layout);
        Block *out = (Block *)to;
        memcpy(out->bytes, &bytes, sizeof bytes);
        out->scale = largest * (1.f / peak);
        const __m256i each = layout.bias ? starts_of(bytes_of(layout), bytes) : sums_of_runs(bytes, -1, run);
        int32_t sums[8];
        memcpy(sums, &each, sizeof sums);
        UNROLLED(i, 8 / run) {
            if (layout.bias) out->sums[i].start = sums[i * run];
            else out->sums[i].negative_sum = out->scale * sums[i * run];
        }
    }
}

// Defines `format_TYPE` from its unpacker and its Layout.
#define FORMAT(type, unpack, ...)                                                                            \
    static void multiply_##type(const Tile *tile) { multiply(tile, unpack, (Layout){__VA_ARGS__}); }         \
    static void quantise_##type(void *out, size_t step, const float *x, int64_t depth) {                     \
        quantise(out, step, x, depth, (Layout){__VA_ARGS__});                                                \
    }                                                                                                        \
    Format format_##type(void) {                                                                             \
        const Layout layout = {__VA_ARGS__};                                                                 \
        return (Format){.multiply = multiply_##type,                                                         \
                        .prepare = quantise_##type,                                                          \
                        .granule = layout.length,                                                            \
                        .block_size = block_size(layout)};                                                   \
    }

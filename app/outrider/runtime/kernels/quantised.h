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
    int length, size;     // of one of the file's blocks, in weights and in bytes
    int top, bias;        // a bias of 0 means that there are minimums instead
    bool halves;          // a scale for every 16 weights
    const uint8_t *order; // in which each 16 weights are unpacked, if not their own
    bool rolled;          // the unpacker is long, and gains nothing from knowing its block when compiled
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

INLINE floats byte_of(words v, int index) { return to_floats((ints)pick_bytes(v, 0x80808000 | index)); }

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
    return where_set(pick_bytes(bits, EVERY_BYTE(i / 2)), i % 2, value);
}

INLINE Bytes bytes_of(const Layout layout) { return (Bytes){layout.top, layout.bias, layout.halves ? 4 : 8}; }
INLINE int run_length(const Layout layout) {
    return layout.bias ? run_of(bytes_of(layout)) : bytes_of(layout).count;
}
INLINE size_t block_size(const Layout layout) { return sizeof(Block) + 8 / run_length(layout) * 4; }

// Two chains of sums keep the processor busy. Unless there are two bands or two runs, two tokens make them.
INLINE int tokens_at_once(const Layout layout) {
    return BANDS == 1 && run_length(layout) == 8 && layout.top < 255 ? 2 : 1;
}

// How far a tile has come.
typedef struct {
    const uint8_t *at;
    const char *x;
    uintptr_t ahead; // in the next tile, which follows this one in memory
    size_t stride;
    floats (*out)[BANDS], (*end)[BANDS];
} Cursor;

INLINE floats add_dot(floats total, const Dot dots[2], const Unpacked *w, const Block *x,
                      const Layout layout) {
    if (!layout.bias)
        UNROLLED(half, 1 + layout.halves)
            total = mul_add(w->minimum[half], splat(x->sums[half].negative_sum), total);
    const floats dot = to_floats((ints)dots[0].sum), scale = splat(x->scale);
    if (!layout.halves) return mul_add(dot, w->scale[0] * scale, total);
    return mul_add(mul_add(dot, w->scale[0], to_floats((ints)dots[1].sum) * w->scale[1]), scale, total);
}

// The body of the one inner loop.
INLINE void add_block(floats (*restrict totals)[BANDS], int tokens, const Unpacked w[BANDS], Cursor *c,
                      const Layout layout) {
    const Bytes bytes = bytes_of(layout);
    const Block *x[2];
    Dot dots[2][BANDS][2];
    UNROLLED(token, tokens) x[token] = (const Block *)(c->x + token * block_size(layout));
    UNROLLED(i, 8)
        UNROLLED(token, tokens)
            UNROLLED(band, BANDS)
                dot_add(&dots[token][band][i / bytes.count], bytes, i, (const int32_t *)x[token]->sums,
                        w[band].bytes[i], splat_word(x[token]->bytes[i]));
    UNROLLED(token, tokens)
        UNROLLED(band, BANDS)
            totals[token][band] = add_dot(totals[token][band], dots[token][band], w + band, x[token], layout);
    c->x += tokens * block_size(layout);
}

INLINE void advance(Cursor *c, Kept kept[BANDS], int block, Unpacker unpack, const Layout layout,
                    bool alone) {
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
        if (layout.length > BLOCK && !alone) __asm__ volatile("" : "+m"(kept[band]));
    }
    c->ahead += pace;
    floats(*totals)[BANDS] = c->out;
    if (alone) return add_block(totals, 1, w, c, layout);
    const int tokens = tokens_at_once(layout);
    do add_block(totals, tokens, w, c, layout);
    while ((totals += tokens) + tokens <= c->end);
    if (tokens > 1 && totals < c->end) add_block(totals, 1, w, c, layout);
}

INLINE void run_along(const Tile *tile, floats (*out)[BANDS], Unpacker unpack, const Layout layout,
                      bool alone) {
    const uintptr_t next = (uintptr_t)tile->rows + TILE_ROWS * tile->stride;
    Cursor c = {tile->rows, tile->blocks, next, tile->stride, out, out + tile->columns};
    for (int64_t left = tile->depth; left; left -= layout.length, c.at += layout.size) {
        Kept kept[BANDS];
        if (layout.rolled) {
#pragma GCC unroll 1
            for (int block = 0; block < layout.length / BLOCK; block++)
                advance(&c, kept, block, unpack, layout, alone);
        } else {
            UNROLLED(block, layout.length / BLOCK) advance(&c, kept, block, unpack, layout, alone);
        }
    }
}

INLINE void multiply(const Tile *tile, Unpacker unpack, const Layout layout) {
    if (BANDS == 1 &&
        tile->columns == 1) { // the plain step: with no loop over tokens, its sum stays in a register
        floats total[1][BANDS] = {0};
        run_along(tile, total, unpack, layout, true);
        memcpy(tile->out, total, sizeof total);
    } else {
        memset(tile->out, 0, tile->columns * sizeof *tile->out);
        run_along(tile, tile->out, unpack, layout, false);
    }
}

INLINE __m256i to_bytes(const floats values[BLOCK / LANES], float largest, int peak, const Layout layout) {
    const floats factor = splat(largest > 1e-30f ? peak / largest : 0);
    ints whole[BLOCK / LANES];
    UNROLLED(i, BLOCK / LANES) whole[i] = rounded(values[i] * factor);
    __m256i bytes;
    store_32_bytes(&bytes, whole);
    return layout.order ? _mm256_shuffle_epi8(bytes, _mm256_broadcastsi128_si256(LOAD_128(layout.order)))
                        : bytes;
}

INLINE void quantise(char *to, size_t step, const float *x, int64_t depth, const Layout layout) {
    const int run = run_length(layout), runs = 8 / run;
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
        UNROLLED(i, runs) {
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

// F16, BF16 and F32 weights times float activations.
//
// Each row and token has a vector of partial sums, which runs along the row and is folded at its end. How
// rows and tokens are grouped to fill the registers has no bearing on that, so every width has the same bits.
#include "weights.h"

enum {
    ACCUMULATORS = 3 * LANES / 2, // as many as there are registers for
    WIDEST = 6,
    TALLEST = 8,
    MANY = 12, // more tokens come from the second-level cache, so each load of theirs must serve more rows
    STRETCH = 512, // of a band's rows, which stays in the first-level cache while it meets every token
};

typedef float Floats[BLOCK];
typedef floats Sums[LANES]; // of one token, for each row of a band

// A stretch of a band's rows, and of the activations.
typedef struct {
    const uint8_t *rows;
    size_t stride;
    const Floats *x;
    int blocks, columns;
    bool is_first;
} Stretch;

typedef struct {
    uintptr_t at; // in the next band
    size_t stream_bytes;
} Ahead;

INLINE int size_of(enum ggml_type type) { return type == GGML_TYPE_F32 ? 4 : 2; }

INLINE floats widened(enum ggml_type type, const uint8_t *row, int i) {
    typedef uint16_t Halves __attribute__((vector_size(2 * LANES), aligned(1), may_alias));
    if (type == GGML_TYPE_BF16)
        return (floats)(__builtin_convertvector(*(Halves *)(row + 2 * i), words) << 16);
    return type == GGML_TYPE_F16 ? load_f16(row + 2 * i) : load(row + 4 * i);
}

// As much as one block of so many rows takes up. Spread thus, fetching goes on beside the arithmetic.
INLINE void fetch(Ahead *ahead, enum ggml_type type, int rows) {
    UNROLLED(line, rows * size_of(type) / 4) {
        UNROLLED(stream, 2) prefetch(ahead->at + stream * ahead->stream_bytes);
        ahead->at += 64;
    }
}

// The one inner loop.
INLINE void add_products(enum ggml_type type, int width, const Stretch *s, Sums *totals, const Floats *first,
                         Ahead *ahead) {
    const int height = TALLEST * width <= ACCUMULATORS ? TALLEST : 4 * width <= ACCUMULATORS ? 4 : 2;
    for (int row = 0; row < LANES; row += height) {
        floats sums[WIDEST][TALLEST];
        UNROLLED(c, width)
            UNROLLED(r, height) sums[c][r] = s->is_first ? splat(0) : totals[c][row + r];
        const uint8_t *at = s->rows + row * s->stride;
        const Floats *x = first;
        for (int block = 0; block < s->blocks; block++, x += s->columns, at += BLOCK * size_of(type)) {
            if (ahead) fetch(ahead, type, height);
#pragma GCC unroll 1 // or Clang runs out of registers
            for (int part = 0; part < BLOCK / LANES; part++) {
                floats w[TALLEST], values[WIDEST];
                if (height < width) { // whichever are fewer stay in registers
                    UNROLLED(r, height) w[r] = widened(type, at + r * s->stride, part * LANES);
                    UNROLLED(c, width) {
                        floats value = load(x[c] + part * LANES);
                        IN_REGISTER(value);
                        UNROLLED(r, height) sums[c][r] = mul_add(w[r], value, sums[c][r]);
                    }
                } else {
                    UNROLLED(c, width) values[c] = load(x[c] + part * LANES);
                    UNROLLED(r, height) {
                        floats weight = widened(type, at + r * s->stride, part * LANES);
                        IN_REGISTER(weight);
                        UNROLLED(c, width) sums[c][r] = mul_add(weight, values[c], sums[c][r]);
                    }
                }
            }
        }
        UNROLLED(c, width)
            UNROLLED(r, height) totals[c][row + r] = sums[c][r];
    }
}

INLINE void meet_columns(enum ggml_type type, const Stretch *s, Sums *totals, Ahead *ahead) {
    const int widest = s->columns > MANY ? WIDEST / 2 : WIDEST;
    for (int column = 0, width; column < s->columns; column += width, ahead = NULL) {
        const int left = s->columns - column;
        width = left >= 2 * widest ? widest : left > widest ? left / 2 : left;
        UNROLLED(less, WIDEST)
            if (width == less + 1) add_products(type, less + 1, s, totals + column, s->x + column, ahead);
    }
}

static void meet_floats(const Stretch *s, Sums *totals, Ahead *ahead) {
    meet_columns(GGML_TYPE_F32, s, totals, ahead);
}

// For many tokens, it pays to widen the weights once.
INLINE void widen(floats *out, enum ggml_type type, const Stretch *s, Ahead *ahead) {
    for (int row = 0; row < LANES; row += 2)
        for (int k = 0; k < s->blocks * BLOCK; k += BLOCK) {
            fetch(ahead, type, 2);
            UNROLLED(r, 2)
                UNROLLED(part, BLOCK / LANES)
                    out[((row + r) * STRETCH + k) / LANES + part] =
                        widened(type, s->rows + (row + r) * s->stride, k + part * LANES);
        }
}

// Lane r is the sum of row r's partial sums.
INLINE floats folded(const Sums sums) {
    floats total = splat(0);
    UNROLLED(quarter, LANES / 4) {
        words parts[4];
        columns(parts, (const uint8_t *)sums + 16 * quarter, sizeof *sums);
        total += ((floats)parts[0] + (floats)parts[1]) + ((floats)parts[2] + (floats)parts[3]);
    }
    return total;
}

INLINE void multiply(enum ggml_type type, const Tile *tile) {
    Sums totals[MOST_COLUMNS];
    for (int band = 0; band < BANDS; band++) {
        const uint8_t *rows = tile->rows + band * LANES * tile->stride;
        Ahead ahead = {(uintptr_t)rows + LANES * tile->stride, LANES / 2 * tile->stride};
        for (int64_t k = 0; k < tile->depth; k += STRETCH) {
            const Floats *x = (const Floats *)tile->blocks + k / BLOCK * tile->columns;
            const int blocks = MIN(STRETCH, tile->depth - k) / BLOCK;
            const Stretch s = {rows + k * size_of(type), tile->stride, x, blocks, tile->columns, !k};
            if (type == GGML_TYPE_F32) {
                meet_floats(&s, totals, &ahead);
            } else if (tile->columns <= MANY) {
                meet_columns(type, &s, totals, &ahead);
            } else {
                floats wide[STRETCH];
                widen(wide, type, &s, &ahead);
                meet_floats(&(Stretch){(uint8_t *)wide, sizeof wide / LANES, x, blocks, s.columns, !k},
                            totals, NULL);
            }
        }
        for (int column = 0; column < tile->columns; column++)
            tile->out[column][band] = folded(totals[column]);
    }
}

static void multiply_f16(const Tile *tile) { multiply(GGML_TYPE_F16, tile); }
static void multiply_bf16(const Tile *tile) { multiply(GGML_TYPE_BF16, tile); }
static void multiply_f32(const Tile *tile) { multiply(GGML_TYPE_F32, tile); }

static void interleave(void *blocks, size_t step, const float *x, int64_t depth) {
    Floats *out = blocks;
    for (int64_t k = 0; k < depth; k += BLOCK, out += step) memcpy(out, x + k, sizeof *out);
}

const Format *float_format(enum ggml_type type) {
    static const Format formats[GGML_TYPE_COUNT] = {
        [GGML_TYPE_F16] = {multiply_f16, interleave, BLOCK, sizeof(Floats)},
        [GGML_TYPE_BF16] = {multiply_bf16, interleave, BLOCK, sizeof(Floats)},
        [GGML_TYPE_F32] = {multiply_f32, interleave, BLOCK, sizeof(Floats)},
    };
    return formats[type].multiply ? formats + type : NULL;
}

// The types that have no kernel of ours. ggml's dot product serves one row and one token at a time, but as
// our tasks: the pass is not handed back and forth, meets no barrier, and has the same bits at every width.
#include "weights.h"

// Room for 32 activations in the type that ggml's dot product takes: floats, or bytes and their sums.
enum { F8_E4M3_ROOM = BLOCK * sizeof(float), TQ1_0_ROOM = BLOCK + 8 };

static void multiply(const Tile *tile, enum ggml_type type, size_t room) {
    const ggml_vec_dot_t dot = ggml.get_type_traits_cpu(type)->vec_dot;
    for (int row = 0; row < TILE_ROWS; row++)
        for (int column = 0; column < tile->columns; column++)
            dot(tile->depth, (float *)tile->out[column] + row, 0, tile->rows + row * tile->stride, 0,
                (const char *)tile->blocks + column * (tile->depth / BLOCK) * room, 0, 1);
}

static void prepare(void *out, const float *x, int64_t depth, enum ggml_type type) {
    ggml.get_type_traits_cpu(ggml.get_type_traits_cpu(type)->vec_dot_type)->from_float(x, out, depth);
}

#define DEFINE(type)                                                                                         \
    static void multiply_##type(const Tile *tile) { multiply(tile, GGML_TYPE_##type, type##_ROOM); }         \
    static void prepare_##type(void *out, UNUSED size_t step, const float *x, int64_t depth) {               \
        prepare(out, x, depth, GGML_TYPE_##type);                                                            \
    }
DEFINE(F8_E4M3)
DEFINE(TQ1_0)

const Format *borrowed_format(enum ggml_type type) {
    static const Format formats[GGML_TYPE_COUNT] = {
        [GGML_TYPE_F8_E4M3] = {multiply_F8_E4M3, prepare_F8_E4M3, BLOCK, F8_E4M3_ROOM},
        [GGML_TYPE_TQ1_0] = {multiply_TQ1_0, prepare_TQ1_0, 256, TQ1_0_ROOM},
    };
    return formats[type].multiply ? formats + type : NULL;
}

// The quantised types that have kernels. Their unpackers are in the three files named `unpack_`.
#include <stdatomic.h>

#include "books.h"
#include "weights.h"

// clang-format off
#define TYPES(X)                                                                                             \
    X(Q1_0) X(Q2_0) X(Q4_0) X(Q4_1) X(Q5_0) X(Q5_1) X(Q8_0) X(IQ4_NL) X(MXFP4) X(NVFP4)                      \
    X(TQ2_0) X(Q2_K) X(Q3_K) X(Q4_K) X(Q5_K) X(Q6_K) X(IQ4_XS)                                               \
    X(IQ1_S) X(IQ1_M) X(IQ2_XXS) X(IQ2_XS) X(IQ2_S) X(IQ3_XXS) X(IQ3_S)
// clang-format on

#define DECLARE_FORMAT(type) Format format_##type(void);
TYPES(DECLARE_FORMAT)

static Format formats[GGML_TYPE_COUNT];

static void set_up(void) {
    read_books();
#define SET_UP(type) formats[GGML_TYPE_##type] = format_##type();
    TYPES(SET_UP)
}

const Format *quantised_format(enum ggml_type type) {
    static _Atomic bool is_begun, is_done;
    if (!is_done && !atomic_exchange(&is_begun, true)) {
        set_up();
        is_done = true;
    }
    while (!is_done) _mm_pause(); // another context's thread is at it
    return formats[type].multiply ? formats + type : NULL;
}

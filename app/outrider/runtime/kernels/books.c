#include "books.h"

#include <stdlib.h>

#include "ggml_api.h"

struct Books books;

enum { LONGEST = 256, ONE = 0x3c /* the high byte of an F16 */ };

typedef struct {
    enum ggml_type type;
    int count, length; // of entries, and of one
    int low, high;     // where a block keeps its first index: the low byte, and any more
    float unit;        // of which every weight in `block` is a whole multiple
    int bias;
    _Alignas(4) uint8_t block[128]; // with a scale of 1
} Source;

// Sizes get their codes as they are met.
static uint32_t code_of(Book *book, int weight, int bias, int sign) {
    int code = 0;
    while (code < sign - 1 && book->levels[code] && book->levels[code] != bias + abs(weight)) code++;
    book->levels[code] = bias + abs(weight);
    book->levels[code | sign] = bias - abs(weight);
    return weight < 0 ? code | sign : code;
}

// Returns the end of the entries.
static uint32_t *read_book(Book *book, uint32_t *entries, Source source) {
    const int sign = source.length == 4 ? SIGN_OF_4 : SIGN_OF_8;
    book->entries = entries;
    for (int index = 0; index < source.count; index++, entries++) {
        float weights[LONGEST];
        source.block[source.high] = index >> 8;
        source.block[source.low] = index;
        ggml.get_type_traits(source.type)->to_float(source.block, weights, LONGEST);
        for (int i = 0; i < source.length; i++) {
            const float weight = weights[source.length == 8 ? i ^ 3 : i];
            *entries |= code_of(book, weight / source.unit, source.bias, sign) << (i % 4 * 8 + i / 4 * 4);
        }
    }
    return entries;
}

void read_books(void) {
    static uint32_t room[4096 + 256 + 512 + 1024 + 256 + 512];
    uint32_t *next = room;
#define READ(book, type, ...) next = read_book(&books.book, next, (Source){GGML_TYPE_##type, __VA_ARGS__})
    // The twelfth bit of this index is the sign of the eighth that IQ1 adds to its weights.
    READ(iq1, IQ1_M, 4096, 8, 0, 32, 0.125f, IQ1_BIAS, {[53] = ONE << 4 & 0xf0, [55] = ONE & 0xf0});
    READ(iq2_xxs, IQ2_XXS, 256, 8, 2, 2, 0.125f, IQ2_BIAS, {[1] = ONE});
    READ(iq2_xs, IQ2_XS, 512, 8, 2, 3, 0.125f, IQ2_BIAS, {[1] = ONE});
    READ(iq2_s, IQ2_S, 1024, 8, 2, 66, 0.125f, IQ2_BIAS, {[1] = ONE});
    READ(iq3_xxs, IQ3_XXS, 256, 4, 2, 2, 0.5f, IQ3_XXS_BIAS, {[1] = ONE});
    READ(iq3_s, IQ3_S, 512, 4, 2, 66, 1, IQ3_S_BIAS, {[1] = ONE});

    _Alignas(4) uint8_t block[18] = {[1] = ONE};
    float weights[32];
    for (int code = 0; code < 16; code++) block[2 + code] = code;
    ggml.get_type_traits(GGML_TYPE_IQ4_NL)->to_float(block, weights, 32);
    for (int code = 0; code < 16; code++) books.iq4.levels[code] = IQ4_BIAS + weights[code];
}

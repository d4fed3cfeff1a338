// Unpackers for the types that name each 4 or 8 weights by an entry of a code book.
//
// At the start of a block of 256, each lists the indices, signs and scales of all of it. Fetching the
// entries, which is most of the work, then waits for nothing.
#include "books.h"
#include "quantised.h"

// Twice a factor plus one, times the block's scale.
INLINE floats odd_multiple(floats scale, words factors, int from, int count) {
    return mul_add(field(factors, from, count), scale + scale, scale);
}

INLINE floats first_scale(const uint8_t *at, size_t stride, float unit) {
    return low_f16(word_at(at, stride, 0)) * splat(unit);
}

INLINE void list_words(words *out, int count, const uint8_t *at, size_t stride) {
    for (int i = 0; i < count; i += 8) columns_of_32(out + i, at + 4 * i, stride);
}

// Bytes of 7 signs, each with the eighth that makes the number of minuses even.
INLINE words with_parity(words signs) {
    static const uint8_t odd[16] = {0, 128, 128, 0, 128, 0, 0, 128, 128, 0, 0, 128, 0, 128, 128, 0};
    return signs | look_up(odd, low_nibbles(signs ^ signs >> 4));
}

// Four bytes of signs from four fields of 7 bits.
INLINE words packed_signs(words v) {
    const words halves = (v & 0x3fff) | (v << 2 & 0x3fff0000);
    return with_parity(halves + (halves & 0x3f803f80));
}

// Four indices of 16 bits from their low bytes. The upper bits of the first and the third are in the halves
// of `upper`, with those of the second and the fourth `step` bits above them.
INLINE void widen(words out[2], words low, words upper, int step, int count) {
    const uint32_t mask = ((1u << count) - 1) * 0x01000100;
    out[0] = (low & 0x00ff00ff) | (upper << 8 & mask);
    out[1] = (low >> 8 & 0x00ff00ff) | (upper << (8 - step) & mask);
}

// The i-th entry of a block whose indices have so many bits, and are in the order that `widen` leaves.
INLINE words entry(const Book *book, const words *indices, int bits, int i) {
    if (bits == 8) return entries_at(book->entries, indices + i / 4, 8, i % 4);
    return entries_at(book->entries, indices + i / 4 * 2 + i % 2, 16, i / 2 % 2);
}

// One product puts eight signs into the nibbles of a word, but each four of them backwards.
static const uint8_t backwards[16] = {3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12};

INLINE void entries_of_8(Unpacked *w, const Book *book, const words *indices, int bits, const words *signs) {
    UNROLLED(i, 4) {
        words both = entry(book, indices, bits, i);
        if (signs) {
            const words twice = pick_bytes(*signs, 0x80008000 + 0x00010001 * i);
            both |= multiply_halves(twice, 0x08040201) >> 1 & EVERY_BYTE(0x11 * SIGN_OF_8);
        }
        // The other nibble is below 8, so the look-up ignores it.
        UNROLLED(high, 2) w->bytes[2 * i + high] = look_up(book->levels, both >> 4 * high);
    }
}

INLINE void entries_of_4(Unpacked *w, const Book *book, const words *indices, int bits, words signs) {
    UNROLLED(i, 8)
        w->bytes[i] = look_up(book->levels, entry(book, indices, bits, i) | where_bits(signs, i, SIGN_OF_4));
}

#define WITH_BOOK(type, unpack, size, levels_bias, ...)                                                      \
    FORMAT(type, unpack, 256, size, .top = 2 * levels_bias, .bias = levels_bias, .rolled = true, __VA_ARGS__)

UNPACKER(iq1_s) { // scale, low bytes of indices; for each block their upper bits, a factor and a sign
    if (block == 0) {
        const floats scale = first_scale(at, stride, 0.125f);
        words low[8];
        columns_of_32(low, at + 2, stride);
        columns(kept->head, at + 34, stride);
        for (int b = 0; b < 8; b++) {
            const words rest = kept->head[b / 2] >> 16 * (b % 2);
            widen(kept->packed + 2 * b, low[b], (rest & 63) | rest << 10, 3, 3);
            UNROLLED(i, 2) kept->packed[2 * b + i] |= (words)((ints)(rest << 16) >> 31) & 0x08000800;
            kept->scales[b][0] = odd_multiple(scale, rest, 12, 3);
        }
    }
    w->scale[0] = kept->scales[block][0];
    entries_of_8(w, &books.iq1, kept->packed + 2 * block, 16, NULL);
}
WITH_BOOK(IQ1_S, iq1_s, 50, IQ1_BIAS, .order = backwards)

UNPACKER(iq1_m) { // low bytes of indices, their upper nibbles; 4 times: 4 factors and a nibble of the scale
    if (block == 0) {
        words low[8], tail[4];
        columns_of_32(low, at, stride);
        columns(kept->head, at + 32, stride);
        columns(tail, at + 40, stride);
        const words pieces = (tail[2] >> 12 & 0x000f000f) | (tail[3] >> 4 & 0x0f000f00);
        const floats scale = low_f16(pieces | pieces >> 12) * splat(0.125f);
        for (int b = 0; b < 8; b++) {
            const words upper = kept->head[b / 2] >> 16 * (b % 2);
            widen(kept->packed + 2 * b, low[b], (upper & 255) | (upper << 8 & 0xff0000), 4, 4);
            UNROLLED(i, 2)
                kept->scales[b][i] =
                    odd_multiple(scale, tail[2 + b / 4], b / 2 % 2 * 16 + b % 2 * 6 + 3 * i, 3);
        }
    }
    UNROLLED(i, 2) w->scale[i] = kept->scales[block][i];
    entries_of_8(w, &books.iq1, kept->packed + 2 * block, 16, NULL);
}
WITH_BOOK(IQ1_M, iq1_m, 56, IQ1_BIAS, .halves = true, .order = backwards)

UNPACKER(iq2_xxs) { // scale; for each block a word of indices, and a word of signs and a factor
    if (block == 0) {
        kept->scale = first_scale(at, stride, 0.125f);
        list_words(kept->packed, 16, at + 2, stride);
    }
    const words rest = kept->packed[2 * block + 1], signs = packed_signs(rest);
    w->scale[0] = odd_multiple(kept->scale, rest, 28, 4);
    entries_of_8(w, &books.iq2_xxs, kept->packed + 2 * block, 8, &signs);
}
WITH_BOOK(IQ2_XXS, iq2_xxs, 66, IQ2_BIAS, .order = backwards)

// The scales of a block's halves, from the last 8 of the 16 bytes in `head`.
INLINE void nibble_factors(Unpacked *w, const Kept *kept, int block) {
    const words factors = kept->head[2 + block / 4] >> 8 * (block % 4);
    UNROLLED(i, 2) w->scale[i] = odd_multiple(kept->scale, factors, 4 * i, 4);
}

UNPACKER(iq2_xs) { // scale, indices of 9 bits with 7 signs above each, factors
    if (block == 0) {
        kept->scale = first_scale(at, stride, 0.125f);
        columns(kept->head, at + 58, stride);
        list_words(kept->packed, 16, at + 2, stride);
        for (int b = 0; b < 8; b++) {
            words *two = kept->packed + 2 * b;
            kept->upper[b] = with_parity((two[0] >> 9 & 0x007f007f) | (two[1] >> 1 & 0x7f007f00));
            UNROLLED(i, 2) two[i] &= 0x01ff01ff;
        }
    }
    nibble_factors(w, kept, block);
    Unpacked mixed; // the second and the third entry have changed places
    entries_of_8(&mixed, &books.iq2_xs, kept->packed + 2 * block, 16, kept->upper + block);
    UNROLLED(i, 8) w->bytes[i] = mixed.bytes[i % 2 + (i & 2) * 2 + i / 4 * 2];
}
WITH_BOOK(IQ2_XS, iq2_xs, 74, IQ2_BIAS, .halves = true, .order = backwards)

UNPACKER(iq2_s) { // scale, low bytes of indices, signs, their upper pairs of bits, factors
    if (block == 0) {
        words low[8];
        kept->scale = first_scale(at, stride, 0.125f);
        columns_of_32(low, at + 2, stride);
        columns_of_32(kept->upper, at + 34, stride);
        columns(kept->head, at + 66, stride);
        for (int b = 0; b < 8; b++) {
            const words upper = kept->head[b / 4] >> 8 * (b % 4) & 255;
            widen(kept->packed + 2 * b, low[b], upper | upper << 12, 2, 2);
        }
    }
    nibble_factors(w, kept, block);
    entries_of_8(w, &books.iq2_s, kept->packed + 2 * block, 16, kept->upper + block);
}
WITH_BOOK(IQ2_S, iq2_s, 82, IQ2_BIAS, .halves = true, .order = backwards)

UNPACKER(iq3_xxs) { // scale, indices; for each block a word of signs and a factor
    if (block == 0) {
        kept->scale = first_scale(at, stride, 0.5f);
        list_words(kept->packed, 16, at + 2, stride);
        columns_of_32(kept->upper, at + 66, stride);
    }
    w->scale[0] = odd_multiple(kept->scale, kept->upper[block], 28, 4);
    entries_of_4(w, &books.iq3_xxs, kept->packed + 2 * block, 8, packed_signs(kept->upper[block]));
}
WITH_BOOK(IQ3_XXS, iq3_xxs, 98, IQ3_XXS_BIAS)

UNPACKER(iq3_s) { // scale, low bytes of indices, their ninth bits, signs, factors
    if (block == 0) {
        words low[16];
        kept->scale = first_scale(at, stride, 1);
        list_words(low, 16, at + 2, stride);
        columns(kept->head, at + 66, stride);
        columns_of_32(kept->upper, at + 74, stride);
        kept->head[2] = word_at(at + 94, stride, 3);
        for (int b = 0; b < 8; b++) {
            const words ninth = kept->head[b / 4] >> 8 * (b % 4) & 255, both = ninth | ninth << 14;
            UNROLLED(i, 2) widen(kept->packed + 4 * b + 2 * i, low[2 * b + i], both >> 4 * i, 1, 1);
        }
    }
    w->scale[0] = odd_multiple(kept->scale, kept->head[2], 4 * block, 4);
    entries_of_4(w, &books.iq3_s, kept->packed + 4 * block, 16, kept->upper[block]);
}
WITH_BOOK(IQ3_S, iq3_s, 110, IQ3_S_BIAS)

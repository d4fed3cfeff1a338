// Unpackers for the types with blocks of 256 weights, most of which have small factors under one scale.
#include "books.h"
#include "quantised.h"

// The pairs of bits in 64 bytes, of which each 32 hold four blocks.
INLINE void bit_pairs(Unpacked *w, Kept *kept, const uint8_t *at, size_t stride, int block) {
    if (block % 4 == 0) columns_of_32(kept->packed, at + 8 * block, stride);
    UNROLLED(i, 8) w->bytes[i] = moved_bits(kept->packed[i], 2 * (block % 4), 0, 2);
}

UNPACKER(tq2_0) { // pairs of bits, scale
    if (block == 0) kept->scale = low_f16(word_at(at + 50, stride, 3) >> 16);
    w->scale[0] = kept->scale;
    bit_pairs(w, kept, at, stride, block);
}
FORMAT(TQ2_0, tq2_0, 256, 66, .top = 3, .bias = 1)

UNPACKER(q2_k) { // 16 bytes that hold a factor for each of two scales, pairs of bits, those scales
    if (block == 0) {
        columns(kept->head, at, stride);
        both_f16(&kept->scale, &kept->minimum, word_at(at + 68, stride, 3));
    }
    UNROLLED(i, 2) {
        w->scale[i] = kept->scale * field(kept->head[block / 2], 16 * (block % 2) + 8 * i, 4);
        w->minimum[i] = kept->minimum * field(kept->head[block / 2], 16 * (block % 2) + 8 * i + 4, 4);
    }
    bit_pairs(w, kept, at + 16, stride, block);
}
FORMAT(Q2_K, q2_k, 256, 84, .top = 3, .halves = true)

// The two scales of a block, from 16 factors that are signed bytes.
INLINE void signed_factors(Unpacked *w, const Kept *kept, int block) {
    UNROLLED(i, 2) {
        const words factor = kept->head[block / 2] << (24 - 16 * (block % 2) - 8 * i);
        w->scale[i] = kept->scale * to_floats((ints)factor >> 24);
    }
}

UNPACKER(q3_k) { // third bits, pairs of bits, the lower 4 and upper 2 bits of 16 factors, scale
    if (block == 0) {
        words pieces[4];
        columns(pieces, at + 92, stride);
        UNROLLED(i, 4) { // four times each factor less 32
            const words low = moved_bits(pieces[1 + i % 2], i / 2 * 4, 2, 4);
            kept->head[i] = (low | moved_bits(pieces[3], 2 * i, 6, 2)) ^ EVERY_BYTE(128);
        }
        kept->scale = low_f16(word_at(at + 94, stride, 3) >> 16) * splat(0.25f);
        columns_of_32(kept->upper, at, stride);
    }
    signed_factors(w, kept, block);
    bit_pairs(w, kept, at + 32, stride, block);
    UNROLLED(i, 8) w->bytes[i] |= moved_bits(kept->upper[i], block, 2, 1);
}
FORMAT(Q3_K, q3_k, 256, 110, .top = 7, .bias = 4, .halves = true)

// Two scales, 8 factors of 6 bits for each, and from `offset` on the nibbles.
INLINE void with_minimums(Unpacked *w, Kept *kept, const uint8_t *at, size_t stride, int block, int offset) {
    words *head = kept->head;
    if (block == 0) {
        columns(head, at, stride);
        both_f16(&kept->scale, &kept->minimum, head[0]);
    } else if (block == 4) { // the later factors are in pieces
        head[1] = low_nibbles(head[3]) | moved_bits(head[1], 6, 4, 2);
        head[2] = high_nibbles(head[3]) | moved_bits(head[2], 6, 4, 2);
    }
    w->scale[0] = kept->scale * field(head[1], 8 * (block % 4), 6);
    w->minimum[0] = kept->minimum * field(head[2], 8 * (block % 4), 6);
    if (block % 2 == 0) columns_of_32(kept->packed, at + offset + 16 * block, stride);
    UNROLLED(i, 8) w->bytes[i] = moved_bits(kept->packed[i], block % 2 * 4, 0, 4);
}

UNPACKER(q4_k) { with_minimums(w, kept, at, stride, block, 16); }
FORMAT(Q4_K, q4_k, 256, 144, .top = 15)

UNPACKER(q5_k) { // its fifth bits come before the nibbles
    if (block == 0) columns_of_32(kept->upper, at + 16, stride);
    with_minimums(w, kept, at, stride, block, 48);
    UNROLLED(i, 8) w->bytes[i] |= moved_bits(kept->upper[i], block, 4, 1);
}
FORMAT(Q5_K, q5_k, 256, 176, .top = 31)

UNPACKER(q6_k) { // nibbles, upper pairs of bits, 16 signed factors, scale
    const int half = block / 4, quarter = block % 4;
    if (block == 0) {
        kept->scale = low_f16(word_at(at + 194, stride, 3) >> 16);
        columns(kept->head, at + 192, stride);
    }
    if (quarter == 0) columns_of_32(kept->upper, at + 128 + 32 * half, stride);
    if (quarter < 2) columns_of_32(kept->packed + 8 * quarter, at + 64 * half + 32 * quarter, stride);
    signed_factors(w, kept, block);
    UNROLLED(i, 8)
        w->bytes[i] = moved_bits(kept->packed[block % 2 * 8 + i], quarter / 2 * 4, 0, 4) |
                      moved_bits(kept->upper[i], 2 * quarter, 4, 2);
}
FORMAT(Q6_K, q6_k, 256, 210, .top = 63, .bias = 32, .halves = true)

UNPACKER(iq4_xs) { // scale, the upper 2 and lower 4 bits of 8 factors, nibbles that index a table
    if (block == 0) {
        columns(kept->head, at, stride);
        kept->scale = low_f16(kept->head[0]);
    }
    const words factor = (kept->head[1] >> 4 * block & 15) | (kept->head[0] >> (12 + 2 * block) & 48);
    w->scale[0] = kept->scale * to_floats((ints)factor - 32);
    split_nibbles(w->bytes, at + 8 + 16 * block, stride);
    UNROLLED(i, 8) w->bytes[i] = look_up(books.iq4.levels, w->bytes[i]);
}
FORMAT(IQ4_XS, iq4_xs, 256, 136, .top = 240, .bias = IQ4_BIAS, .rolled = true)

// Unpackers for the types with blocks of 256 weights, most of which have small factors under one scale.
#include "books.h"
#include "quantised.h"

UNPACKER(tq2_0) { // pairs of bits, scale
    if (block == 0) kept->scale = low_f16(word_at(at + 50, stride, 3) >> 16);
    w->scale[0] = kept->scale;
    if (block % 4 == 0) columns_of_32(kept->packed, at + 8 * block, stride);
    UNROLLED(i, 8) w->bytes[i] = moved_bits(kept->packed[i], 2 * (block % 4), 0, 2);
}
FORMAT(TQ2_0, tq2_0, 256, 66, .top = 3, .bias = 1)

UNPACKER(q2_k) { // 16 bytes that hold a factor for each of two scales, pairs of bits, those scales
    if (block == 0) {
        split_nibbles(kept->upper, at, stride);
        both_f16(&kept->scale, &kept->minimum, word_at(at + 68, stride, 3));
    }
    // Every other pair is left where it lies, four times too large.
    if (block % 4 == 0) columns_of_32(kept->packed, at + 16 + 8 * block, stride);
    if (block % 4 == 2)
        UNROLLED(i, 8) kept->packed[i] >>= 4;
    UNROLLED(i, 8) w->bytes[i] = kept->packed[i] & EVERY_BYTE(block % 2 ? 12 : 3);
    const floats scale = block % 2 ? kept->scale * splat(0.25f) : kept->scale;
    UNROLLED(i, 2) {
        w->scale[i] = scale * byte_of(kept->upper[block / 2], block % 2 * 2 + i);
        w->minimum[i] = kept->minimum * byte_of(kept->upper[4 + block / 2], block % 2 * 2 + i);
    }
}
FORMAT(Q2_K, q2_k, 256, 84, .top = 12, .halves = true)

// The two scales of a block, from 16 factors that are signed bytes. Each is taken as the top of a word.
INLINE void signed_factors(Unpacked *w, const Kept *kept, int block) {
    UNROLLED(i, 2) {
        const words factor = pick_bytes(kept->head[block / 2], 0x808080 | (block % 2 * 2 + i) << 24);
        w->scale[i] = kept->scale * to_floats((ints)factor);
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
        kept->scale = low_f16(word_at(at + 94, stride, 3) >> 16) * splat(0x1p-26f);
        columns_of_32(kept->upper, at, stride);
    }
    signed_factors(w, kept, block);
    // Blocks that are two apart are put together at once, in the two nibbles.
    static const uint8_t thirds[2][16] = {{0, 4, 0, 4, 64, 68, 64, 68, 0, 4, 0, 4, 64, 68, 64, 68},
                                          {0, 0, 4, 4, 0, 0, 4, 4, 64, 64, 68, 68, 64, 64, 68, 68}};
    if (block % 4 == 0) {
        words pairs[8];
        columns_of_32(pairs, at + 32 + 8 * block, stride);
        UNROLLED(i, 8) {
            const words four = moved_bits(kept->upper[i], block, 0, 4);
            UNROLLED(odd, 2)
                kept->packed[8 * odd + i] =
                    (pairs[i] >> 2 * odd & EVERY_BYTE(0x33)) | look_up(thirds[odd], four);
        }
    }
    UNROLLED(i, 8) w->bytes[i] = moved_bits(kept->packed[block % 2 * 8 + i], block / 2 % 2 * 4, 0, 4);
}
FORMAT(Q3_K, q3_k, 256, 110, .top = 7, .bias = 4, .halves = true)

// Two scales, 8 factors of 6 bits for each, and from `offset` on the nibbles.
INLINE void with_minimums(Unpacked *w, Kept *kept, const uint8_t *at, size_t stride, int block, int offset) {
    words *head = kept->head;
    if (block == 0) {
        columns(head, at, stride);
        both_f16(&kept->scale, &kept->minimum, head[0]);
        UNROLLED(i, 2) { // the later factors are in pieces
            kept->packed[8 + 2 * i] = head[1 + i] & EVERY_BYTE(63);
            kept->packed[9 + 2 * i] = moved_bits(head[3], 4 * i, 0, 4) | moved_bits(head[1 + i], 6, 4, 2);
        }
    }
    w->scale[0] = kept->scale * byte_of(kept->packed[8 + block / 4], block % 4);
    w->minimum[0] = kept->minimum * byte_of(kept->packed[10 + block / 4], block % 4);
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
        kept->scale = low_f16(word_at(at + 194, stride, 3) >> 16) * splat(0x1p-24f);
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

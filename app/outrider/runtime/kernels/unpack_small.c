// Unpackers for the types whose blocks are short, and whose scales stand by themselves.
#include "books.h"
#include "quantised.h"

UNPACKER(q1_0) { // scale, signs
    if (block == 0) {
        kept->scale = low_f16(word_at(at, stride, 0));
        columns(kept->head, at + 2, stride);
    }
    w->scale[0] = kept->scale;
    UNROLLED(i, 8) w->bytes[i] = where_bits(kept->head[block], i, 2);
}
FORMAT(Q1_0, q1_0, 128, 18, .top = 2, .bias = 1)

static const uint8_t transposed[16] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};

UNPACKER(q2_0) { // scale, pairs of bits
    if (block == 0) {
        kept->scale = low_f16(word_at(at, stride, 0));
        columns(kept->head, at + 2, stride);
    }
    w->scale[0] = kept->scale;
    UNROLLED(i, 8) w->bytes[i] = moved_bits(kept->head[2 * block + i / 4], 2 * (i % 4), 0, 2);
}
FORMAT(Q2_0, q2_0, 64, 18, .top = 3, .bias = 1, .order = transposed)

UNPACKER(q4_0) { // scale, nibbles
    w->scale[0] = low_f16(word_at(at, stride, 0));
    split_nibbles(w->bytes, at + 2, stride);
}
FORMAT(Q4_0, q4_0, 32, 18, .top = 15, .bias = 8)

UNPACKER(q4_1) { // scale, offset, nibbles
    both_f16(w->scale, w->minimum, word_at(at, stride, 0) ^ 1u << 31);
    split_nibbles(w->bytes, at + 4, stride);
}
FORMAT(Q4_1, q4_1, 32, 20, .top = 15)

UNPACKER(q5_0) { // scale, a word of fifth bits, nibbles
    columns(kept->head, at, stride);
    w->scale[0] = low_f16(kept->head[0]);
    split_nibbles(w->bytes, at + 6, stride);
    UNROLLED(i, 8) w->bytes[i] |= where_bits(kept->head[i / 4], (i + 4) % 8, 16);
}
FORMAT(Q5_0, q5_0, 32, 22, .top = 31, .bias = 16)

UNPACKER(q5_1) { // scale, offset, a word of fifth bits, nibbles
    columns(kept->head, at, stride);
    both_f16(w->scale, w->minimum, kept->head[0] ^ 1u << 31);
    split_nibbles(w->bytes, at + 8, stride);
    UNROLLED(i, 8) w->bytes[i] |= where_bits(kept->head[1], i, 16);
}
FORMAT(Q5_1, q5_1, 32, 24, .top = 31)

UNPACKER(q8_0) { // scale, signed bytes
    w->scale[0] = low_f16(word_at(at, stride, 0));
    columns_of_32(w->bytes, at + 2, stride);
    UNROLLED(i, 8) w->bytes[i] ^= EVERY_BYTE(128);
}
FORMAT(Q8_0, q8_0, 32, 34, .top = 255, .bias = 128)

UNPACKER(iq4_nl) { // scale, nibbles that index a table
    q4_0(w, kept, at, stride, block);
    UNROLLED(i, 8) w->bytes[i] = look_up(books.iq4.levels, w->bytes[i]);
}
FORMAT(IQ4_NL, iq4_nl, 32, 18, .top = 240, .bias = IQ4_BIAS)

// Floats of 4 bits, doubled, plus 12.
static const uint8_t fp4_levels[16] = {12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0};

UNPACKER(mxfp4) { // a power of two, nibbles
    // The two lowest exponents would be subnormal, and count as 0.
    const ints exponent = (ints)(word_at(at, stride, 0) & 255) - 1;
    w->scale[0] = (floats)((words)(exponent & (exponent > 0)) << 23);
    split_nibbles(w->bytes, at + 1, stride);
    UNROLLED(i, 8) w->bytes[i] = look_up(fp4_levels, w->bytes[i]);
}
FORMAT(MXFP4, mxfp4, 32, 17, .top = 24, .bias = 12)

UNPACKER(nvfp4) { // four scales that are floats of 8 bits, and 8 bytes of nibbles for each
    typedef uint8_t octets __attribute__((vector_size(4 * LANES)));
    if (block == 0) {
        const octets scales = (octets)word_at(at, stride, 0);
        kept->head[0] = (words)scales & (words)(scales != 127); // not a number, which ggml reads as 0
    }
    // Moved to the top of an F16, each is a 256th of itself.
    const words two = kept->head[0] >> 16 * block;
    both_f16(w->scale, w->scale + 1, (two << 7 & 0x3f80) | (two << 15 & 0x3f800000));
    UNROLLED(i, 2) w->scale[i] *= splat(128);
    words nibbles[8];
    split_nibbles(nibbles, at + 4 + 16 * block, stride);
    UNROLLED(i, 8) w->bytes[i] = look_up(fp4_levels, nibbles[i % 2 + (i & 2) * 2 + i / 4 * 2]);
}
FORMAT(NVFP4, nvfp4, 64, 36, .top = 24, .bias = 12, .halves = true)

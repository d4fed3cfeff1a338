// The code books, read out of the loaded ggml by having it dequantise a block for each entry.
#pragma once

#include <stdint.h>

enum { IQ1_BIAS = 9, IQ2_BIAS = 43, IQ3_XXS_BIAS = 31, IQ3_S_BIAS = 15, IQ4_BIAS = 127 };
enum { SIGN_OF_4 = 8, SIGN_OF_8 = 4 }; // the bit that negates a code, in entries of so many weights

// An entry is a word of codes: four in its bytes, or eight in their low and then their high nibbles, with
// each four of those backwards.
typedef struct {
    uint8_t levels[16]; // the weight that a code stands for, plus the bias
    uint32_t *entries;
} Book;

extern struct Books {
    Book iq1, iq2_xxs, iq2_xs, iq2_s, iq3_xxs, iq3_s, iq4;
} books;

void read_books(void);

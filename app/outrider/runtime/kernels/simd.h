// Vectors of 32-bit lanes. The library is built once for AVX2 and once for AVX-512 with VNNI, and this is the
// only file that tells them apart.
#pragma once

#include <immintrin.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define UNUSED __attribute__((unused))
#define UNROLLED(i, count) _Pragma("GCC unroll 16") for (int i = 0; i < (count); i++)

#ifdef __AVX512VNNI__
#define LANES 16
#define WIDE(name) _mm512_##name
typedef __m512i native;
#else
#define LANES 8
#define WIDE(name) _mm256_##name
typedef __m256i native;
#endif

typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t words __attribute__((vector_size(4 * LANES)));

#define EVERY_BYTE(value) (0x01010101u * (value))
#define LOAD_128(at) _mm_loadu_si128((const __m128i *)(at))
#define LOAD_256(at) _mm256_loadu_si256((const __m256i *)(at))

INLINE floats splat(float value) { return WIDE(set1_ps)(value); }
INLINE native splat_word(int32_t value) { return WIDE(set1_epi32)(value); }
INLINE floats load(const void *at) { return WIDE(loadu_ps)((const float *)at); }
INLINE void store(void *at, floats v) { WIDE(storeu_ps)((float *)at, v); }
INLINE floats mul_add(floats a, floats b, floats c) { return WIDE(fmadd_ps)(a, b, c); }
INLINE floats larger(floats a, floats b) { return WIDE(max_ps)(a, b); }
INLINE floats to_floats(ints v) { return __builtin_convertvector(v, floats); }
INLINE ints rounded(floats v) { return (ints)WIDE(cvtps_epi32)(v); }
// Into the second-level cache. An address, because it may well lie past the end of the weights.
INLINE void prefetch(uintptr_t at) { _mm_prefetch((const char *)at, _MM_HINT_T1); }

#if LANES == 16

INLINE floats load_f16(const void *at) { return _mm512_cvtph_ps(LOAD_256(at)); }
INLINE floats load_i8(const void *at) { return to_floats((ints)_mm512_cvtepi8_epi32(LOAD_128(at))); }
INLINE floats low_f16(words v) { return _mm512_cvtph_ps(_mm512_cvtepi32_epi16((native)v)); }
INLINE unsigned lanes_above(floats a, floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ); }
INLINE native repeat_128(const void *at) { return _mm512_broadcast_i32x4(LOAD_128(at)); }

#define FOLD_TO_256(op, v)                                                                                   \
    _mm256_##op(_mm512_castps512_ps256(v), (__m256)_mm512_extractf64x4_pd((__m512d)(v), 1))

// 16 bytes of every fourth row.
INLINE native quarters(const uint8_t *at, size_t stride) {
    native v = _mm512_castsi128_si512(LOAD_128(at));
    v = _mm512_mask_broadcast_i32x4(v, 0x00f0, LOAD_128(at + 4 * stride));
    v = _mm512_mask_broadcast_i32x4(v, 0x0f00, LOAD_128(at + 8 * stride));
    return _mm512_mask_broadcast_i32x4(v, 0xf000, LOAD_128(at + 12 * stride));
}

INLINE void store_32_bytes(void *at, const ints v[2]) {
    UNROLLED(i, 2) _mm_storeu_si128((__m128i *)at + i, _mm512_cvtsepi32_epi8((native)v[i]));
}

#else

INLINE floats load_f16(const void *at) { return _mm256_cvtph_ps(LOAD_128(at)); }
INLINE floats load_i8(const void *at) {
    return to_floats((ints)_mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i *)at)));
}
INLINE floats low_f16(words v) {
    const native low = (native)(v & 0xffff);
    return _mm256_cvtph_ps(_mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
}
INLINE unsigned lanes_above(floats a, floats b) {
    return _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_GT_OQ));
}
INLINE native repeat_128(const void *at) { return _mm256_broadcastsi128_si256(LOAD_128(at)); }

#define FOLD_TO_256(op, v) (v)

INLINE native quarters(const uint8_t *at, size_t stride) {
    return _mm256_blend_epi32(_mm256_castsi128_si256(LOAD_128(at)), repeat_128(at + 4 * stride), 0xf0);
}

INLINE void store_32_bytes(void *at, const ints v[4]) {
    const native bytes = _mm256_packs_epi16(_mm256_packs_epi32((native)v[0], (native)v[1]),
                                            _mm256_packs_epi32((native)v[2], (native)v[3]));
    _mm256_storeu_si256(at, _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}

#endif

#define FOLD(name, op)                                                                                       \
    INLINE float name(floats v) {                                                                            \
        const __m256 eight = FOLD_TO_256(op, v);                                                             \
        const __m128 four = _mm_##op(_mm256_castps256_ps128(eight), _mm256_extractf128_ps(eight, 1));        \
        const __m128 two = _mm_##op(four, _mm_movehl_ps(four, four));                                        \
        return _mm_cvtss_f32(_mm_##op(two, _mm_movehdup_ps(two)));                                           \
    }
FOLD(sum_of, add_ps)
FOLD(largest_of, max_ps)

// Without their signs, floats compare like integers, except that a NaN is then the largest and is not lost.
#define _mm_max_bits(a, b) (__m128) _mm_max_epi32((__m128i)(a), (__m128i)(b))
#define _mm256_max_bits(a, b) (__m256) _mm256_max_epi32((__m256i)(a), (__m256i)(b))
FOLD(largest_size, max_bits)
INLINE floats larger_size(floats size, floats v) {
    return (floats)WIDE(max_epi32)((native)size, (native)((ints)v & INT32_MAX));
}

INLINE void transpose_quarters(words out[4], const native rows[4]) {
    const native a = WIDE(unpacklo_epi32)(rows[0], rows[1]), b = WIDE(unpacklo_epi32)(rows[2], rows[3]);
    const native c = WIDE(unpackhi_epi32)(rows[0], rows[1]), d = WIDE(unpackhi_epi32)(rows[2], rows[3]);
    out[0] = (words)WIDE(unpacklo_epi64)(a, b);
    out[1] = (words)WIDE(unpackhi_epi64)(a, b);
    out[2] = (words)WIDE(unpacklo_epi64)(c, d);
    out[3] = (words)WIDE(unpackhi_epi64)(c, d);
}

// Left alone, the compiler keeps a pointer to every row, and runs out of registers.
#define ROW_AFTER_ROW(at) __asm__ volatile("" : "+r"(at))

// Left alone, the compiler loads a value again for each use.
#define IN_REGISTER(value) __asm__ volatile("" : "+v"(value))

// Transposes 16 bytes of LANES rows: lane r of out[i] is the i-th word of row r.
INLINE void columns(words out[4], const uint8_t *at, size_t stride) {
    native rows[4];
    UNROLLED(i, 4) {
        ROW_AFTER_ROW(at);
        rows[i] = quarters(at, stride);
        at += stride;
    }
    transpose_quarters(out, rows);
}

INLINE void columns_of_32(words out[8], const uint8_t *at, size_t stride) {
#if LANES == 16 // in half as many loads, which are what AVX-512 is short of
    native low[4], high[4];
    UNROLLED(i, 4) {
        ROW_AFTER_ROW(at);
        const native one =
            _mm512_inserti64x4(_mm512_castsi256_si512(LOAD_256(at)), LOAD_256(at + 4 * stride), 1);
        const native two = _mm512_inserti64x4(_mm512_castsi256_si512(LOAD_256(at + 8 * stride)),
                                              LOAD_256(at + 12 * stride), 1);
        low[i] = _mm512_shuffle_i32x4(one, two, 0x88);
        high[i] = _mm512_shuffle_i32x4(one, two, 0xdd);
        at += stride;
    }
    transpose_quarters(out, low);
    transpose_quarters(out + 4, high);
#else
    columns(out, at, stride);
    columns(out + 4, at + 16, stride);
#endif
}

// The low and the high half of each lane, as F16.
INLINE void both_f16(floats *low, floats *high, words v) {
    static const uint8_t lows_first[16] = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    const native sorted = WIDE(shuffle_epi8)((native)v, repeat_128(lows_first));
#if LANES == 16
    const native halves = _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), sorted);
    *low = _mm512_cvtph_ps(_mm512_castsi512_si256(halves));
    *high = _mm512_cvtph_ps(_mm512_extracti64x4_epi64(halves, 1));
#else
    const native halves = _mm256_permute4x64_epi64(sorted, 0xd8);
    *low = _mm256_cvtph_ps(_mm256_castsi256_si128(halves));
    *high = _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1));
#endif
}

// Each byte, which must be under 128, replaced by the entry of the table that its low nibble names.
INLINE words look_up(const uint8_t table[16], words v) {
    return (words)WIDE(shuffle_epi8)(repeat_128(table), (native)v);
}

// Within each lane, the bytes that those of `pattern` name. 0x80 names a zero.
INLINE words pick_bytes(words v, uint32_t pattern) {
    const uint32_t four[4] = {pattern, pattern + EVERY_BYTE(4), pattern + EVERY_BYTE(8),
                              pattern + EVERY_BYTE(12)};
    words picks;
    UNROLLED(i, LANES) picks[i] = four[i % 4];
    return (words)WIDE(shuffle_epi8)((native)v, (native)picks);
}

// The halves of each lane times those of `factors`, in 16 bits.
INLINE words multiply_halves(words v, uint32_t factors) {
    native held = splat_word(factors);
    __asm__("" : "+x"(held)); // or the compiler may make shifts and additions of it
    return (words)WIDE(mullo_epi16)((native)v, held);
}

// `value` in each byte for which one of four bits of `spread` is set: bits 0 to 3, or with `high` 4 to 7.
INLINE words where_set(words spread, bool high, uint8_t value) {
    const native bits = splat_word(high ? 0x80402010 : 0x08040201);
#if LANES == 16
    return (words)_mm512_maskz_mov_epi8(_mm512_test_epi8_mask((native)spread, bits), _mm512_set1_epi8(value));
#else // the highest bit counts as negative
    const uint32_t values = high ? 0x010101u * value - ((uint32_t)value << 24) : EVERY_BYTE(value);
    return (words)_mm256_sign_epi8(splat_word(values), (native)spread & bits);
#endif
}

// Each lane's entry of a table. A lane holds four indices of 8 bits or two of 16, and `which` picks one.
INLINE words entries_at(const uint32_t *table, const words *indices, int bits, int which) {
#if LANES == 16
    return (words)_mm512_i32gather_epi32((native)(*indices >> bits * which & ((1 << bits) - 1)), table, 4);
#else // the instruction for it is slower than this on most processors that lack AVX-512
    typedef uint16_t __attribute__((may_alias)) Half;
#define ENTRY(lane)                                                                                          \
    table[bits == 8 ? ((uint8_t *)indices)[4 * (lane) + which] : ((Half *)indices)[2 * (lane) + which]]
    __m128i four[2];
    UNROLLED(i, 2) {
        four[i] = _mm_insert_epi32(_mm_cvtsi32_si128(ENTRY(4 * i)), ENTRY(4 * i + 1), 1);
        four[i] = _mm_insert_epi32(_mm_insert_epi32(four[i], ENTRY(4 * i + 2), 2), ENTRY(4 * i + 3), 3);
    }
#undef ENTRY
    return (words)_mm256_set_m128i(four[1], four[0]);
#endif
}

// Dot products of bytes, lane by lane, over 32 activations: 8 vectors of weights, which are unsigned.
typedef struct {
    int top, bias; // no byte is above `top`, and each stands for itself less `bias`
    int count;     // of vectors in one product
} Bytes;

typedef struct {
    words sum;
    native part;
} Dot;

INLINE int reach_of(Bytes b) { return b.bias > b.top - b.bias ? b.bias : b.top - b.bias; }

// Each word becomes the sum of its run of words.
#define SUM_RUNS(add, v, run)                                                                                \
    if (run >= 2) v = add(v, _mm256_shuffle_epi32(v, 0xb1));                                                 \
    if (run >= 4) v = add(v, _mm256_shuffle_epi32(v, 0x4e));                                                 \
    if (run == 8) v = add(v, _mm256_permute4x64_epi64(v, 0x4e))

INLINE __m256i sums_of_runs(__m256i x, int factor, int run) {
    x = _mm256_madd_epi16(_mm256_maddubs_epi16(_mm256_set1_epi8(1), x), _mm256_set1_epi16(factor));
    SUM_RUNS(_mm256_add_epi32, x, run);
    return x;
}

// Vectors are summed in runs. A run's sum begins with its start, which takes the weights' bias off.
#if LANES == 16

INLINE int run_of(Bytes b) { return b.count; }
INLINE __m256i starts_of(Bytes b, __m256i x) { return sums_of_runs(x, -b.bias, b.count); }
INLINE int fitting_peak(UNUSED Bytes b, UNUSED __m256i x) { return 127; }

INLINE void dot_add(Dot *dot, Bytes b, int index, const int32_t *starts, words weights, native x) {
    if (index % b.count == 0) dot->sum = (words)splat_word(b.bias ? starts[index / b.count] : 0);
    __asm__("vpdpbusd %2, %1, %0" : "+v"(dot->sum) : "v"(weights), "v"(x)); // GCC copies the sum needlessly
}

#else

// AVX2 sums a run in 16 bits, two to a lane. That may wrap round on the way, so long as the result fits.
INLINE int run_of(Bytes b) { return b.top == 255 ? 8 : reach_of(b) < 64 ? b.count : 2; }

INLINE __m256i starts_of(Bytes b, __m256i x) {
    x = _mm256_maddubs_epi16(_mm256_set1_epi8(b.bias), x);
    SUM_RUNS(_mm256_add_epi16, x, run_of(b));
    return _mm256_sub_epi16(_mm256_setzero_si256(), x);
}

// The peak at which sums of `terms` activations stay within `room`, given their `sizes` at a peak of 127.
INLINE int peak_within(int room, int terms, __m256i sizes) {
    const __m128i eight = _mm_max_epu16(_mm256_castsi256_si128(sizes), _mm256_extracti128_si256(sizes, 1));
    const int largest = ~_mm_cvtsi128_si32(_mm_minpos_epu16(~eight)) & 0xffff;
    return largest <= room ? 127 : 127 * (room - terms / 2) / (largest + terms / 2); // each may round up
}

// What the largest of the activations `x`, now 127, may be if no weights are to overflow a pair or a run.
INLINE int fitting_peak(Bytes b, __m256i x) {
    const native ones = _mm256_set1_epi8(1);
    const int terms = 2 * run_of(b);
    if (b.top == 255 || reach_of(b) * terms * 127 <= INT16_MAX) return 127;
    native sizes = _mm256_maddubs_epi16(ones, _mm256_abs_epi8(x));
    SUM_RUNS(_mm256_add_epi16, sizes, run_of(b));
    const int for_runs = peak_within(INT16_MAX / reach_of(b), terms, sizes);
    if (b.top * 2 * 127 <= INT16_MAX) return for_runs;
    const int for_pairs = peak_within(INT16_MAX / b.top, 2, _mm256_abs_epi16(_mm256_maddubs_epi16(ones, x)));
    return for_runs < for_pairs ? for_runs : for_pairs;
}

INLINE void dot_add(Dot *dot, Bytes b, int index, const int32_t *starts, words weights, native x) {
    const int run = b.top == 255 ? 1 : run_of(b);
    native w = (native)weights;
    if (b.top == 255) { // weights this exact deserve every bit of the activations: signed, any pair fits
        w = (native)(weights ^ EVERY_BYTE(128));
        x = _mm256_sign_epi8(x, w);
        w = _mm256_abs_epi8(w);
    }
    const native pairs = _mm256_maddubs_epi16(w, x);
    if (index % run) dot->part = _mm256_add_epi16(dot->part, pairs);
    else dot->part = b.bias && run > 1 ? _mm256_add_epi16(splat_word(starts[index / run]), pairs) : pairs;
    __asm__ volatile("" : "+x"(dot->part)); // in this order: summed as a tree, they outgrow the registers
    if ((index + 1) % run) return;
    const words sum = (words)_mm256_madd_epi16(dot->part, _mm256_set1_epi16(1));
    dot->sum = index % b.count < run ? sum : dot->sum + sum;
}

#endif

// e to the x, for x up to 80. Exactly 0 below -64, so that no product with it is a slow subnormal number.
INLINE floats exponential(floats x) {
    const floats shift = splat(0x1.8p23f); // adding it leaves a whole number in the lowest bits
    const floats shifted = mul_add(x, splat(1.44269504f), shift), whole = shifted - shift;
    const floats rest = mul_add(whole, splat(2.12194440e-4f), mul_add(whole, splat(-0.693359375f), x));
    static const float taylor[] = {1.f / 120, 1.f / 24, 1.f / 6, 1.f / 2, 1, 1};
    floats power = splat(1.f / 720);
    UNROLLED(i, 6) power = mul_add(power, rest, splat(taylor[i]));
    const floats result = power * (floats)(((words)shifted + 127) << 23);
    return (floats)((ints)result & ~(x < splat(-64)));
}

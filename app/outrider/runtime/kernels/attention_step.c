// One step of attention: scores, their weights, and the weighted values.
//
// A score is a vector of partial sums along the key, folded in a fixed order, and a value's sum runs from
// cell to cell. Neither depends on how queries are grouped, or on whether the cells were widened beforehand.
#include "attention.h"

enum {
    CELLS = 4, // with the next two, as many accumulators as there are registers for
    SCORED = 3 * LANES / 8,
    TALLEST = 6,
    FEW = 6, // for up to so many queries, F16 is read where it lies
};

// One head of a step.
typedef struct {
    const uint8_t *at;
    size_t stride;
    int size;
} Rows;

// Runs through the heads of a step in the order of memory, which serves that far faster than head by head.
typedef struct {
    uintptr_t at, end;
    size_t length, stride;
} Ahead;

static Ahead ahead_of(const Meeting *m, const Tensor *cache, int cell) {
    const uintptr_t at = (uintptr_t)row_at(cache, 0, m->first_head, m->stream) + cell * cache->nb[1];
    return (Ahead){at, at + m->heads * cache->nb[2], m->heads * cache->nb[2], cache->nb[1]};
}

INLINE void fetch(Ahead *ahead, int bytes) {
    UNROLLED(line, CEIL(bytes, 64)) prefetch(ahead->at + 64 * line);
    if ((ahead->at += bytes) >= ahead->end) ahead->at = (ahead->end += ahead->stride) - ahead->length;
}

INLINE floats read_at(bool is_f16, const uint8_t *row, int i) {
    return is_f16 ? load_f16(row + 2 * i) : load(row + 4 * i);
}

static Rows widened(float *out, const Tensor *cache, Rows rows, Ahead *shared) {
    const int length = cache->ne[0];
    const uint8_t *at = rows.at;
    Ahead ahead = *shared;
    for (float *to = out; to < out + STEP * rows.size; to += rows.size, at += rows.stride) {
        if (cache->type == GGML_TYPE_F16 && length == rows.size) {
            for (int i = 0; i < length; i += 32) {
                fetch(&ahead, 64);
                UNROLLED(j, 32 / LANES) store(to + i + j * LANES, read_at(true, at, i + j * LANES));
            }
        } else if (cache->type == GGML_TYPE_Q8_0) {
            for (int i = 0; i < length / 32; i++) {
                fetch(&ahead, 34);
                uint16_t half;
                memcpy(&half, at + 34 * i, sizeof half);
                const floats scale = splat(_cvtsh_ss(half));
                UNROLLED(j, 32 / LANES)
                    store(to + 32 * i + j * LANES, scale * load_i8(at + 34 * i + 2 + j * LANES));
            }
        } else {
            if (cache->type == GGML_TYPE_F32) memcpy(to, at, length * sizeof(float));
            else ggml.get_type_traits(cache->type)->to_float(at, to, length);
            memset(to + length, 0, (rows.size - length) * sizeof(float));
        }
    }
    *shared = ahead;
    return (Rows){(const uint8_t *)out, rows.size * sizeof(float), rows.size};
}

// The sum of each of four vectors.
INLINE __m128 sums_of_four(const floats v[4]) {
    const floats ab = WIDE(unpacklo_ps)(v[0], v[1]) + WIDE(unpackhi_ps)(v[0], v[1]);
    const floats cd = WIDE(unpacklo_ps)(v[2], v[3]) + WIDE(unpackhi_ps)(v[2], v[3]);
    const floats all = WIDE(shuffle_ps)(ab, cd, 0x44) + WIDE(shuffle_ps)(ab, cd, 0xee);
    const __m256 eight = FOLD_TO_256(add_ps, all);
    return _mm256_castps256_ps128(eight) + _mm256_extractf128_ps(eight, 1);
}

INLINE void score(bool is_f16, int height, Query *queries, const float *vectors, Rows keys, Ahead *ahead) {
    for (int cell = 0; cell < STEP; cell += CELLS, keys.at += CELLS * keys.stride) {
        floats sums[SCORED][CELLS];
        UNROLLED(r, height)
            UNROLLED(c, CELLS) sums[r][c] = splat(0);
        for (int i = 0; i < keys.size; i += LANES) {
            if (ahead) fetch(ahead, CELLS * 2 * LANES);
            floats q[SCORED];
            UNROLLED(r, height) {
                q[r] = load(vectors + r * keys.size + i);
                IN_REGISTER(q[r]);
            }
            UNROLLED(c, CELLS) {
                floats key = read_at(is_f16, keys.at + c * keys.stride, i);
                IN_REGISTER(key);
                UNROLLED(r, height) sums[r][c] = mul_add(q[r], key, sums[r][c]);
            }
        }
        UNROLLED(r, height) _mm_storeu_ps(queries[r].scores + cell, sums_of_four(sums[r]));
    }
}

// Turns a step's scores into weights, in place.
INLINE void weigh(const Meeting *m, Query *query, int cell) {
    Sums *sums = query->sums;
    floats s[STEP / LANES], top = sums->highest;
    UNROLLED(i, STEP / LANES) {
        s[i] = load(query->scores + i * LANES) * m->scale;
        if (m->cap) { // cap * tanh(s / cap)
            const floats e = exponential(-larger(splat(-60), s[i] * (-2 / m->cap)));
            s[i] = m->cap * (e - 1) / (e + 1);
        }
        s[i] = mul_add(load_f16(query->mask + cell + i * LANES), splat(query->slope), s[i]);
        top = larger(s[i], top);
    }
    if (lanes_above(top, sums->highest)) {
        top = splat(largest_of(top));
        const floats shrink = exponential(sums->highest - top);
        for (int i = 0; i < m->value_size; i += LANES)
            store(sums->values + i, load(sums->values + i) * shrink);
        sums->weight *= shrink;
        sums->highest = top;
    }
    floats total = sums->weight;
    UNROLLED(i, STEP / LANES) {
        const floats weight = exponential(s[i] - top);
        total += weight;
        store(query->scores + i * LANES, weight);
    }
    sums->weight = total;
}

INLINE void add_values(bool is_f16, int height, const Query *queries, Rows values, Ahead *ahead) {
    const int width = height <= 2 ? STEP / LANES : 2;
    for (int strip = 0; strip < values.size; strip += width * LANES) {
        floats sums[TALLEST][STEP / LANES];
        UNROLLED(r, height)
            UNROLLED(i, width) sums[r][i] = load(queries[r].sums->values + strip + i * LANES);
        const uint8_t *at = values.at;
        for (int cell = 0; cell < STEP; cell += 2) {
            if (ahead) fetch(ahead, 4 * width * LANES);
            UNROLLED(next, 2) {
                floats row[STEP / LANES];
                UNROLLED(i, width) row[i] = read_at(is_f16, at, strip + i * LANES);
                UNROLLED(r, height) {
                    const floats weight = splat(queries[r].scores[cell + next]);
                    UNROLLED(i, width) sums[r][i] = mul_add(weight, row[i], sums[r][i]);
                }
                at += values.stride;
            }
        }
        UNROLLED(r, height)
            UNROLLED(i, width) store(queries[r].sums->values + strip + i * LANES, sums[r][i]);
    }
}

// The queries of one head meet its keys or its values, in groups that fill the registers.
INLINE void meet_rows(bool are_keys, bool is_f16, const Meeting *m, int head, Rows rows, Ahead *ahead) {
    const int most = are_keys ? SCORED : TALLEST;
    for (int first = head * m->count, left = m->count, height; left; left -= height, first += height) {
        height = left >= 2 * most ? most : left > most ? left / 2 : left;
        UNROLLED(less, most) {
            if (height != less + 1) continue;
            if (are_keys)
                score(is_f16, less + 1, m->queries + first, m->vectors + first * rows.size, rows, ahead);
            else add_values(is_f16, less + 1, m->queries + first, rows, ahead);
        }
        ahead = NULL;
    }
}

INLINE void meet_heads(bool are_keys, const Meeting *m, int cell, Ahead ahead) {
    const Tensor *cache = are_keys ? m->k : m->v;
    const int size = are_keys ? m->key_size : m->value_size;
    for (int head = 0; head < m->heads; head++) {
        const Rows rows = {row_at(cache, cell, m->first_head + head, m->stream), cache->nb[1], size};
        if (cache->type == GGML_TYPE_F16 && cache->ne[0] == size && m->count <= FEW) {
            meet_rows(are_keys, true, m, head, rows, &ahead);
        } else {
            Ahead copy = ahead; // whose address may escape
            meet_rows(are_keys, false, m, head, widened(m->wide, cache, rows, &copy), NULL);
            ahead = copy;
        }
        for (int i = 0; are_keys && i < m->count; i++) weigh(m, m->queries + head * m->count + i, cell);
    }
}

void meet(const Meeting *meeting, int cell) {
    meet_heads(true, meeting, cell, ahead_of(meeting, meeting->v, cell));
    meet_heads(false, meeting, cell, ahead_of(meeting, meeting->k, cell + STEP));
}

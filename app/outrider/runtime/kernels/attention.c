// FLASH_ATTN_EXT: softmax(scale * Q K' + mask) V, reading the cache once for all of a pass's queries.
//
// A query's sums are made in an order that only the cells' numbers decide: steps of 32 cells within spans of
// 512, and then the spans. A masked cell, if finite, adds exactly 0. So a token's result is the same alone or
// in a batch, and on any number of threads, as long as the same text lies in the same cells.
#include <math.h>

#include "operations.h"
#include "simd.h"

enum {
    STEP = 32,
    SPAN = 512,
    STRIP = 2 * LANES, // with TALLEST, as many accumulators as there are registers for
    TALLEST = 6,
    MOST_TOKENS = 32,
    QUERIES_PER_TASK = 256, // their running sums stay in the cache
    TASKS_PER_THREAD = 2,
    MOST_SUMS_BYTES = 16 << 20,
    F16_MINUS_INFINITY = 0xfc00,
};
static const float LOWEST = -1e30f;

// What one query has gathered from one span. Weights are relative to the highest score so far.
typedef struct {
    floats weight, highest;
    float values[];
} Sums;

typedef struct {
    const Tensor *node, *q, *k, *v, *mask;
    float scale, max_bias, cap;
    int group;                    // query heads for each head of the cache
    int key_size, value_size;     // rounded up to whole steps
    int sequence, token, tokens;  // the batch in hand
    int first, end;               // the cells that it may see, in whole steps
    int spans, head_sets, shares; // of the queries of each head
    size_t sums_size;
    char *sums;
} Plan;

static bool is_readable(const Tensor *cache) {
    const struct ggml_type_traits *traits = ggml.get_type_traits(cache->type);
    return (cache->type == GGML_TYPE_F32 || traits->to_float) && cache->nb[0] == traits->type_size;
}

bool can_attend(const Tensor *node) {
    if (node->op != GGML_OP_FLASH_ATTN_EXT) return false;
    const Tensor *k = node->src[1], *v = node->src[2], *mask = node->src[3];
    return has_float_rows(node->src[0]) && is_readable(k) && is_readable(v) && k->ne[1] % STEP == 0 &&
           k->ne[2] == v->ne[2] && k->ne[3] == v->ne[3] && mask && mask->type == GGML_TYPE_F16 &&
           mask->ne[2] == 1 && !node->src[5];
}

// One head of STEP cells as rows of `size` floats, whose padding is left as it is. Meanwhile it fetches what
// lies so many bytes `ahead`.
static void widen(float *out, int size, const Tensor *cache, const uint8_t *at, size_t ahead) {
    const int length = cache->ne[0];
    for (int cell = 0; cell < STEP; cell++, at += cache->nb[1], out += size) {
        if (cache->type == GGML_TYPE_F16 && length % 32 == 0) {
            for (int i = 0; i < length; i += 32) {
                prefetch((uintptr_t)at + ahead + 2 * i);
                UNROLLED(j, 32 / LANES) store(out + i + j * LANES, load_f16(at + 2 * (i + j * LANES)));
            }
        } else if (cache->type == GGML_TYPE_Q8_0) {
            for (int i = 0; i < length / 32; i++) {
                prefetch((uintptr_t)at + ahead + 34 * i);
                uint16_t half;
                memcpy(&half, at + 34 * i, sizeof half);
                const floats scale = splat(_cvtsh_ss(half));
                UNROLLED(j, 32 / LANES)
                    store(out + 32 * i + j * LANES, scale * load_i8(at + 34 * i + 2 + j * LANES));
            }
        } else if (cache->type == GGML_TYPE_F32) {
            memcpy(out, at, length * sizeof(float));
        } else {
            ggml.get_type_traits(cache->type)->to_float(at, out, length);
        }
    }
}

static void transpose(float *out, const float *keys, int size) {
    for (int cell = 0; cell < STEP; cell += LANES)
        for (int i = 0; i < size; i += 8) {
            words eight[8];
            columns_of_32(eight, (const uint8_t *)(keys + cell * size + i), size * sizeof(float));
            UNROLLED(j, 8) store(out + (i + j) * STEP + cell, (floats)eight[j]);
        }
}

// out[r] (+)= x[r] * matrix, for `height` rows. The one inner loop, of scores and of values.
INLINE void product(int height, bool adds, float *const *out, const float *const *x, const float *matrix,
                    int depth, int width) {
    for (int strip = 0; strip < width; strip += STRIP) {
        floats sums[TALLEST][2];
        UNROLLED(r, height)
            UNROLLED(i, 2) sums[r][i] = adds ? load(out[r] + strip + i * LANES) : splat(0);
        for (int k = 0; k < depth; k++) {
            const floats row[2] = {load(matrix + k * width + strip),
                                   load(matrix + k * width + strip + LANES)};
            UNROLLED(r, height)
                UNROLLED(i, 2) sums[r][i] = mul_add(splat(x[r][k]), row[i], sums[r][i]);
        }
        UNROLLED(r, height)
            UNROLLED(i, 2) store(out[r] + strip + i * LANES, sums[r][i]);
    }
}

static const uint16_t *mask_of(const Plan *plan, int token) {
    return row_at(plan->mask, plan->token + token, 0, plan->sequence % plan->mask->ne[3]);
}

static Sums *sums_of(const Plan *plan, int span, int head, int token) {
    return (Sums *)(plan->sums + ((span * plan->q->ne[2] + head) * plan->tokens + token) * plan->sums_size);
}

// ALiBi.
static float slope_of(const Plan *plan, int head) {
    if (plan->max_bias <= 0) return 1;
    const int power = 1 << (31 - __builtin_clz(plan->q->ne[2]));
    return exp2f(-plan->max_bias / power * (head < power ? head + 1 : head - power + 0.5f));
}

// Turns a step's scores into weights, in place.
INLINE void weigh(const Plan *plan, float *scores, Sums *sums, const uint16_t *mask, float slope) {
    floats s[STEP / LANES], top = sums->highest;
    UNROLLED(i, STEP / LANES) {
        s[i] = load(scores + i * LANES) * plan->scale;
        if (plan->cap) { // cap * tanh(s / cap)
            const floats e = exponential(-larger(splat(-60), s[i] * (-2 / plan->cap)));
            s[i] = plan->cap * (e - 1) / (e + 1);
        }
        s[i] = mul_add(load_f16(mask + i * LANES), splat(slope), s[i]);
        top = larger(s[i], top);
    }
    if (lanes_above(top, sums->highest)) {
        top = splat(largest_of(top));
        const floats shrink = exponential(sums->highest - top);
        for (int i = 0; i < plan->value_size; i += LANES)
            store(sums->values + i, load(sums->values + i) * shrink);
        sums->weight *= shrink;
        sums->highest = top;
    }
    UNROLLED(i, STEP / LANES) {
        const floats weight = exponential(s[i] - sums->highest);
        sums->weight += weight;
        store(scores + i * LANES, weight);
    }
}

// `height` queries of one head of the cache, from the `first` on, meet one step.
INLINE void meet(int height, const Plan *plan, int span, int cache_head, int first, int cell,
                 const float *keys, const float *values) {
    _Alignas(floats) float room[TALLEST][STEP];
    const float *queries[TALLEST];
    float *scores[TALLEST], *gathered[TALLEST];
    int heads[TALLEST], tokens[TALLEST];
    UNROLLED(r, height) {
        heads[r] = cache_head * plan->group + (first + r) / plan->tokens;
        tokens[r] = (first + r) % plan->tokens;
        queries[r] = row_at(plan->q, plan->token + tokens[r], heads[r], plan->sequence);
        scores[r] = room[r];
    }
    product(height, false, scores, queries, keys, plan->k->ne[0], STEP);
    for (int r = 0; r < height; r++) {
        Sums *sums = sums_of(plan, span, heads[r], tokens[r]);
        weigh(plan, scores[r], sums, mask_of(plan, tokens[r]) + cell, slope_of(plan, heads[r]));
        gathered[r] = sums->values;
    }
    product(height, true, gathered, (const float *const *)scores, values, STEP, plan->value_size);
}

static bool is_hidden(const Plan *plan, int cell) {
    int seen = 0;
    for (int token = plan->tokens; token-- && !seen;)
        for (int i = 0; i < STEP; i++) seen |= mask_of(plan, token)[cell + i] ^ F16_MINUS_INFINITY;
    return !seen;
}

// One span, for some heads of the cache or, where those are few, for a share of one's queries.
static void gather(const void *job, int index, Worker *worker) {
    const Plan *plan = job;
    const Tensor *k = plan->k, *v = plan->v;
    const int span = index % plan->spans, share = index / plan->spans % plan->shares;
    const int set = index / plan->spans / plan->shares, all = plan->group * plan->tokens;
    const int from = all * share / plan->shares, queries = all * (share + 1) / plan->shares - from;
    const int first_head = k->ne[2] * set / plan->head_sets,
              end_head = k->ne[2] * (set + 1) / plan->head_sets;
    const size_t size = STEP * (2 * plan->key_size + plan->value_size) * sizeof(float);
    float *wide_keys = team_reserve(worker->team, &worker->scratch, size);
    if (!wide_keys) return;
    float *keys = wide_keys + STEP * plan->key_size, *values = keys + STEP * plan->key_size;
    if (plan->value_size != v->ne[0]) memset(values, 0, STEP * plan->value_size * sizeof(float));
    for (int head = first_head; head < end_head; head++)
        for (int query = from; query < from + queries; query++) {
            Sums *sums = sums_of(plan, span, head * plan->group + query / plan->tokens, query % plan->tokens);
            memset(sums, 0, plan->sums_size);
            sums->highest = splat(LOWEST);
        }

    const int start = (plan->first / SPAN + span) * SPAN, stream = plan->sequence * k->ne[3] / plan->q->ne[3];
    const int passes = CEIL(queries, TALLEST);
    for (int cell = MAX(start, plan->first); cell < MIN(start + SPAN, plan->end); cell += STEP) {
        if (is_hidden(plan, cell)) continue;
        for (int head = first_head; head < end_head; head++) {
            // How far on the next head to be read lies.
            const int cells = head + 1 < end_head ? 0 : STEP, heads = cells ? first_head - head : 1;
            widen(wide_keys, plan->key_size, k, row_at(k, cell, head, stream),
                  cells * k->nb[1] + heads * k->nb[2]);
            transpose(keys, wide_keys, plan->key_size);
            widen(values, plan->value_size, v, row_at(v, cell, head, stream),
                  cells * v->nb[1] + heads * v->nb[2]);
            for (int pass = 0; pass < passes; pass++) {
                const int first = queries * pass / passes, height = queries * (pass + 1) / passes - first;
                UNROLLED(less, TALLEST)
                    if (height == less + 1)
                        meet(less + 1, plan, span, head, from + first, cell, keys, values);
            }
        }
    }
}

// Joins the spans of one token's queries.
static void join(const void *job, int token, Worker *worker) {
    (void)worker;
    const Plan *plan = job;
    const Tensor *sinks = plan->node->src[4];
    for (int head = 0; head < plan->q->ne[2]; head++) {
        const floats sink = splat(sinks ? ((const float *)sinks->data)[head] : LOWEST);
        floats highest = sink;
        for (int span = 0; span < plan->spans; span++)
            highest = larger(highest, sums_of(plan, span, head, token)->highest);
        float total = sinks ? exponential(sink - highest)[0] : 0;
        float *values = sums_of(plan, 0, head, token)->values;
        for (int span = 0; span < plan->spans; span++) {
            const Sums *sums = sums_of(plan, span, head, token);
            const floats share = exponential(sums->highest - highest);
            total += share[0] * sum_of(sums->weight);
            for (int i = 0; i < plan->value_size; i += LANES)
                store(values + i, mul_add(load(sums->values + i), share, span ? load(values + i) : splat(0)));
        }
        float *out = row_at(plan->node, head, plan->token + token, plan->sequence);
        const float factor = total == 0 ? 0 : 1 / total;
        for (int i = 0; i < plan->v->ne[0]; i++) out[i] = values[i] * factor;
    }
}

static void attend_batch(Team *team, Plan *plan) {
    for (plan->end = plan->k->ne[1]; plan->end > STEP && is_hidden(plan, plan->end - STEP);)
        plan->end -= STEP;
    for (plan->first = 0; plan->first + STEP < plan->end && is_hidden(plan, plan->first);)
        plan->first += STEP;
    plan->spans = CEIL(plan->end, SPAN) - plan->first / SPAN;
    const int queries = plan->q->ne[2] * plan->tokens;
    const int wanted = MAX(CEIL(queries, QUERIES_PER_TASK), CEIL(TASKS_PER_THREAD * team->size, plan->spans));
    plan->head_sets = MIN(wanted, plan->k->ne[2]);
    plan->shares = MAX(1, MIN(wanted / plan->head_sets, plan->group * plan->tokens / TALLEST));
    if (!(plan->sums = team_reserve(team, &team->shared, plan->sums_size * queries * plan->spans))) return;
    team_run(team, gather, plan, plan->spans * plan->head_sets * plan->shares);
    if (!team->out_of_memory) team_run(team, join, plan, plan->tokens);
}

void attend(Team *team, Tensor *node) {
    Plan plan = {.node = node, .q = node->src[0], .k = node->src[1], .v = node->src[2], .mask = node->src[3]};
    memcpy(&plan.scale, node->op_params, sizeof(float));
    memcpy(&plan.max_bias, node->op_params + 1, sizeof(float));
    memcpy(&plan.cap, node->op_params + 2, sizeof(float));
    plan.group = plan.q->ne[2] / plan.k->ne[2];
    plan.key_size = CEIL(plan.k->ne[0], STEP) * STEP;
    plan.value_size = CEIL(plan.v->ne[0], STEP) * STEP;
    plan.sums_size = sizeof(Sums) + plan.value_size * sizeof(float);
    const int64_t token_bytes = plan.sums_size * plan.q->ne[2] * CEIL(plan.k->ne[1], SPAN);
    const int most = MAX(1, MIN(MOST_TOKENS, MOST_SUMS_BYTES / token_bytes));
    team->prepared = NULL;
    for (plan.sequence = 0; plan.sequence < plan.q->ne[3]; plan.sequence++)
        for (plan.token = 0; plan.token < plan.q->ne[1]; plan.token += plan.tokens) {
            plan.tokens = MIN(most, plan.q->ne[1] - plan.token);
            attend_batch(team, &plan);
        }
}

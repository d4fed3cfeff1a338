// FLASH_ATTN_EXT: softmax(scale * Q K' + mask) V, reading the cache once for all of a pass's queries.
//
// A query's sums are made in an order that only the cells' numbers decide: steps of 32 cells within spans of
// 512, and then the spans. A masked cell, if finite, adds exactly 0. So a token's result is the same alone or
// in a batch, and on any number of threads, as long as the same text lies in the same cells.
#include <math.h>

#include "attention.h"
#include "operations.h"

enum {
    SPAN = 512,
    LEAST_SHARE = 6, // of a head's queries
    MOST_TOKENS = 32,
    QUERIES_PER_TASK = 256, // their running sums stay in the cache
    TASKS_PER_THREAD = 2,
    MOST_SUMS_BYTES = 16 << 20,
    F16_MINUS_INFINITY = 0xfc00,
};
static const float LOWEST = -1e30f;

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

static bool is_hidden(const Plan *plan, int cell) {
    int seen = 0;
    for (int token = plan->tokens; token-- && !seen;)
        for (int i = 0; i < STEP; i++) seen |= mask_of(plan, token)[cell + i] ^ F16_MINUS_INFINITY;
    return !seen;
}

// Lays the queries of a meeting out in `scratch`, with empty sums. Each head's begin with the one `from`.
static bool prepare(Meeting *m, const Plan *plan, int span, int from, Worker *worker) {
    const int all = m->heads * m->count;
    const size_t floats_needed = all * m->key_size + STEP * MAX(m->key_size, m->value_size);
    m->queries =
        team_reserve(worker->team, &worker->scratch, all * sizeof(Query) + floats_needed * sizeof(float));
    if (!m->queries) return false;
    m->vectors = (float *)(m->queries + all);
    m->wide = m->vectors + all * m->key_size;
    for (int i = 0; i < all; i++) {
        const int query = from + i % m->count, token = query % plan->tokens, length = plan->q->ne[0];
        const int head = (m->first_head + i / m->count) * plan->group + query / plan->tokens;
        Sums *sums = memset(sums_of(plan, span, head, token), 0, plan->sums_size);
        sums->highest = splat(LOWEST);
        m->queries[i] = (Query){.sums = sums, .mask = mask_of(plan, token), .slope = slope_of(plan, head)};
        float *vector = m->vectors + i * m->key_size;
        memcpy(vector, row_at(plan->q, plan->token + token, head, plan->sequence), length * sizeof(float));
        memset(vector + length, 0, (m->key_size - length) * sizeof(float));
    }
    return true;
}

// One span, for some heads of the cache or, where those are few, for a share of one's queries.
static void gather(const void *job, int index, Worker *worker) {
    const Plan *plan = job;
    const int span = index % plan->spans, share = index / plan->spans % plan->shares;
    const int set = index / plan->spans / plan->shares, all = plan->group * plan->tokens;
    const int from = all * share / plan->shares, first_head = plan->k->ne[2] * set / plan->head_sets;
    Meeting meeting = {
        .k = plan->k,
        .v = plan->v,
        .first_head = first_head,
        .heads = plan->k->ne[2] * (set + 1) / plan->head_sets - first_head,
        .stream = plan->sequence * plan->k->ne[3] / plan->q->ne[3],
        .count = all * (share + 1) / plan->shares - from,
        .key_size = plan->key_size,
        .value_size = plan->value_size,
        .scale = plan->scale,
        .cap = plan->cap,
    };
    if (!prepare(&meeting, plan, span, from, worker)) return;
    const int start = (plan->first / SPAN + span) * SPAN;
    for (int cell = MAX(start, plan->first); cell < MIN(start + SPAN, plan->end); cell += STEP)
        if (!is_hidden(plan, cell)) meet(&meeting, cell);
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
    plan->shares = MAX(1, MIN(wanted / plan->head_sets, plan->group * plan->tokens / LEAST_SHARE));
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

// GATED_DELTA_NET. For each token, a head's state decays, learns the token's value, and answers its query:
//
//     delta = beta * (v - (S * decay) k)      S = S * decay + delta k'      out = S q / sqrt(size)
//
// A task is one head, and takes the tokens one by one. So a token's result does not depend on the pass's
// width or on the threads, and a replay from the journal gives the same bits as the first time.
#include <math.h>

#include "operations.h"
#include "simd.h"

enum { ROWS = 4, GRANULE = 16, AHEAD_BYTES = 4 << 10 };

typedef struct {
    int size, heads, gates; // a head decays as a whole, or has a gate for each channel
} Shape;

// What one token does to one head.
typedef struct {
    float *k, *delta, *decay;
    int spread; // masks a channel's number, to find its decay
} Update;

typedef struct {
    const Tensor *node;
    Shape shape;
    const float *from;
    float *to; // the last state, and then as many snapshots as the node asks for
    float *entries;
    int replayed;
    bool notes;
} Plan;

static int64_t update_floats(Shape shape) { return 2 * shape.size + MAX(shape.gates, GRANULE); }

static Update update_at(float *entries, Shape shape, int token, int head) {
    float *k = entries + (token * shape.heads + head) * update_floats(shape);
    return (Update){k, k + shape.size, k + 2 * shape.size, shape.gates == 1 ? 0 : -1};
}

static void apply(float *to, const float *from, int size, Update update) {
    for (int row = 0; row < size; row++, to += size, from += size) {
        const floats delta = splat(update.delta[row]);
        for (int i = 0; i < size; i += LANES) {
            const floats decayed = load(from + i) * load(update.decay + (i & update.spread));
            store(to + i, mul_add(delta, load(update.k + i), decayed));
        }
    }
}

// Works out the update's delta, applies it, and answers the query.
static void step(float *to, const float *from, int size, Update update, const float *q, const float *v,
                 float beta, float *out) {
    const float scale = 1 / sqrtf(size);
    for (int row = 0; row < size; row += ROWS, to += ROWS * size, from += ROWS * size) {
        floats known[ROWS] = {0}, answers[ROWS] = {0}, deltas[ROWS];
        for (int i = 0; i < size; i += LANES) {
            UNROLLED(line, ROWS * LANES / 16)
                prefetch((uintptr_t)(from + ROWS * i + 16 * line) + AHEAD_BYTES);
            const floats k = load(update.k + i) * load(update.decay + (i & update.spread));
            UNROLLED(r, ROWS) known[r] = mul_add(load(from + r * size + i), k, known[r]);
        }
        UNROLLED(r, ROWS) deltas[r] = splat(update.delta[row + r] = (v[row + r] - sum_of(known[r])) * beta);
        for (int i = 0; i < size; i += LANES) {
            const floats k = load(update.k + i), decay = load(update.decay + (i & update.spread));
            const floats query = load(q + i);
            UNROLLED(r, ROWS) {
                const floats state = mul_add(deltas[r], k, load(from + r * size + i) * decay);
                store(to + r * size + i, state);
                answers[r] = mul_add(state, query, answers[r]);
            }
        }
        UNROLLED(r, ROWS) out[row + r] = sum_of(answers[r]) * scale;
    }
}

// Queries and keys may have fewer heads than the values.
static const float *input(const Tensor *node, int source, int head, int token) {
    return row_at(node->src[source], head % node->src[source]->ne[1], token, 0);
}

static void advance_head(const void *job, int head, Worker *worker) {
    const Plan *plan = job;
    const Tensor *node = plan->node;
    const Shape shape = plan->shape;
    const int size = shape.size, tokens = node->src[2]->ne[2];
    const int64_t area = size * size;
    float *spare =
        team_reserve(worker->team, &worker->scratch, (area + update_floats(shape)) * sizeof(float));
    if (!spare) return;
    const float *from = plan->from + head * area;
    float *last = plan->to + head * area;
    for (int token = 0; token < plan->replayed; token++, from = last)
        apply(last, from, size, update_at(plan->entries, shape, token, head));

    for (int token = 0; token < tokens; token++) {
        const bool is_noted = plan->notes && token;
        const Update update = is_noted ? update_at(plan->entries, shape, token - 1, head)
                                       : update_at(spare + area, shape, 0, 0);
        const float *gate = input(node, 3, head, token);
        for (int i = 0; i < shape.gates; i++) update.decay[i] = expf(gate[i]);
        if (shape.gates == 1) store(update.decay, splat(*update.decay));
        memcpy(update.k, input(node, 1, head, token), size * sizeof(float));
        // llama.cpp reads no snapshot of a pass that has more tokens than there are snapshots.
        const int slot = !plan->notes && tokens <= node->op_params[0] ? tokens - 1 - token : 0;
        float *to = is_noted ? spare : last + slot * shape.heads * area;
        step(to, from, size, update, input(node, 0, head, token), input(node, 2, head, token),
             *input(node, 4, head, token), (float *)row_at(node, token, 0, 0) + head * size);
        from = to;
    }
}

// Where llama.cpp keeps snapshots, it gets them: it may yet go back to one, or have done so.
static void replay(const Journal *journal) {
    const Shape shape = {journal->shape[0], journal->shape[1], journal->shape[2]};
    const int64_t area = shape.size * shape.size, stride = journal->cache->ne[1] > 1 ? shape.heads * area : 0;
    for (int head = 0; head < shape.heads; head++) {
        float *last = (float *)journal->cache->data + head * area, *state = last + journal->pending * stride;
        if (stride) memcpy(state, last, area * sizeof(float));
        for (int token = 0; token < journal->pending; token++, state -= stride)
            apply(state - stride, state, shape.size, update_at(journal->entries.data, shape, token, head));
    }
}

bool can_advance(const Tensor *node) {
    return node->op == GGML_OP_GATED_DELTA_NET && node->src[2]->ne[0] % GRANULE == 0 &&
           node->src[2]->ne[3] == 1;
}

void advance(Team *team, Journals *journals, Tensor *node) {
    const Tensor *v = node->src[2], *state = node->src[5];
    const Shape shape = {v->ne[0], v->ne[1], node->src[3]->ne[0]};
    const int tokens = v->ne[2];
    Plan plan = {.node = node, .shape = shape, .from = state->data, .to = row_at(node, tokens, 0, 0)};
    if (journals->load && (state == journals->load || state->view_src == journals->load)) {
        Journal *journal = journal_of(journals, journals->store->view_src);
        // Row r is the state of r tokens ago, which is in the journal if anything is.
        plan.replayed = MAX(0, journal->pending - journals->row);
        plan.from = row_at(journal->cache, journal->pending ? 0 : journals->row, 0, 0);
        plan.to = journal->cache->data;
        plan.notes = tokens > 1 && tokens <= journals->widest;
        const size_t size = (journals->widest - 1) * shape.heads * update_floats(shape) * sizeof(float);
        if (plan.notes && !team_reserve(team, &journal->entries, size)) return;
        plan.entries = journal->entries.data;
        *journal = (Journal){journal->cache,
                             plan.notes ? tokens - 1 : 0,
                             replay,
                             {shape.size, shape.heads, shape.gates},
                             journal->entries};
    }
    team_run(team, advance_head, &plan, shape.heads);
}

// A pick among the few tokens near the best, in one read of the logits. decoding/sampling.py defines the
// pick, and makes those that this declines.
#include <math.h>

#include "export.h"
#include "simd.h"

enum { STRETCH = 256, STREAMS = 4, MOST_STRETCHES = 2048, MOST_NEAR = 128, MOST_RANKS = 8 };

#define GOLDEN 0x9E3779B97F4A7C15u
#define ROUNDING 1e-3f  // more than a float loses on any logit that matters
#define SECOND_LOOK 3.0 // logits further down

// Mirrored in sampling.py.
typedef struct {
    uint64_t mixed_seed;
    double temperature, top_p, floor, reach, rivals_within, trust_in_noise;
    int64_t top_k;
    int32_t tokens[MOST_RANKS];
    double shares[MOST_RANKS];
} Contest;

typedef struct {
    float logit;
    int32_t token;
} Entry;

static uint64_t mixed(uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9u;
    return (bits ^ bits >> 27) * 0x94D049BB133111EBu;
}

static double gumbel(uint64_t stream, int32_t token) {
    return -log(-log(((double)(mixed((uint64_t)token * GOLDEN + stream) >> 12) + 0.5) * 0x1p-52));
}

// Whether each token's noise has at least these bits. decoding/noise.py has the same in NumPy.
EXPORT void outrider_mark_lucky(uint64_t stream, uint64_t least, int size, unsigned char *lucky) {
    for (int token = 0; token < size; token++, stream += GOLDEN) lucky[token] = mixed(stream) >= least;
}

// The weight of the tokens above `least`, where one at `best` weighs 1.
EXPORT double outrider_weight_above(const float *logits, int size, float best, float least) {
    double total = 0;
    int token = 0;
    for (; token + STRETCH <= size; token += STRETCH) {
        floats sum = splat(0);
        for (int at = token; at < token + STRETCH; at += LANES) {
            const floats each = load(logits + at);
            sum += (floats)((ints)exponential(each - best) & (each > splat(least)));
        }
        total += sum_of(sum);
    }
    for (; token < size; token++) total += logits[token] > least ? exp(logits[token] - best) : 0;
    return total;
}

// The last stretches overlap, so that each is whole.
INLINE int start_of(int stretch, int size) {
    return (stretch + 1) * STRETCH < size ? stretch * STRETCH : size - STRETCH;
}

// The largest logit of each stretch, and of all. One stream of reads alone would leave the memory idle.
static float find_maxima(const float *logits, int size, int per_stream, float *maxima) {
    floats best = splat(-INFINITY);
    for (int stretch = 0; stretch < per_stream; stretch++) {
        const float *from[STREAMS];
        floats top[STREAMS];
        UNROLLED(i, STREAMS) from[i] = logits + start_of(i * per_stream + stretch, size);
        UNROLLED(i, STREAMS) top[i] = splat(-INFINITY);
        for (int at = 0; at < STRETCH; at += LANES) {
            UNROLLED(i, STREAMS) top[i] = larger(load(from[i] + at), top[i]);
        }
        UNROLLED(i, STREAMS) maxima[i * per_stream + stretch] = largest_of(top[i]);
        UNROLLED(i, STREAMS) best = larger(top[i], best);
    }
    return largest_of(best);
}

// Every token within `margin` of the best, best first. None if they are too many, or the best is no number.
static int near_best(const float *logits, int size, float margin, Entry *near) {
    if (size > MOST_STRETCHES * STRETCH) return 0;
    float padded[STRETCH];
    if (size < STRETCH) {
        for (int token = 0; token < STRETCH; token++)
            padded[token] = token < size ? logits[token] : -INFINITY;
        logits = padded, size = STRETCH;
    }
    const int stretches = (size + STRETCH - 1) / STRETCH;
    float maxima[MOST_STRETCHES];
    const float best = find_maxima(logits, size, (stretches + STREAMS - 1) / STREAMS, maxima);
    if (!isfinite(best)) return 0;

    const float below = nextafterf(best - margin - ROUNDING, -INFINITY);
    int count = 0;
    for (int stretch = 0; stretch < stretches; stretch++) {
        if (maxima[stretch] <= below) continue;
        for (int start = start_of(stretch, size), at = start; at < start + STRETCH; at += LANES)
            for (unsigned lanes = lanes_above(load(logits + at), splat(below)); lanes; lanes &= lanes - 1) {
                const int token = at + __builtin_ctz(lanes);
                if (token < stretch * STRETCH) continue;
                if (count == MOST_NEAR) return 0;
                int place = count++;
                for (; place && near[place - 1].logit < logits[token]; place--) near[place] = near[place - 1];
                near[place] = (Entry){logits[token], token};
            }
    }
    return count;
}

// The winner among the `count` that are near the best, or -1 if those further down decide whether top-p lets
// it in. They weigh at most `unseen`. Leaves each token's score for a ranking.
static int winner_of(const Contest *contest, const Entry *near, int count, double unseen, int position,
                     double *scores) {
    const uint64_t unmixed = mixed(contest->mixed_seed + (uint64_t)(position + 1) * GOLDEN);
    const uint64_t stream = unmixed ^ unmixed >> 31;
    double before[MOST_NEAR], mass = 0, best = -INFINITY;
    for (int i = 0; i < count; i++) before[i] = mass, mass += exp((double)near[i].logit - near[0].logit);
    int winner = 0;
    for (int i = 0; i < count; i++) {
        const double gap = (double)near[i].logit - near[0].logit;
        const double noise = contest->temperature ? contest->temperature * gumbel(stream, near[i].token) : 0;
        const bool may_survive =
            gap >= contest->floor && (!i || before[i] < contest->top_p * (mass + unseen));
        if (may_survive && gap + noise > best) winner = i, best = gap + noise;
        scores[i] = gap + contest->trust_in_noise * noise;
    }
    return winner && before[winner] >= contest->top_p * mass ? -1 : winner;
}

// Fills in the pick, then runners-up to make `ranks`. Returns how many, or 0 if tokens further down have a
// say.
EXPORT int outrider_contest(Contest *contest, const float *logits, int size, int position, int ranks) {
    Entry near[MOST_NEAR];
    double weights[MOST_NEAR], total = 0;
    double margin = ranks ? fmax(contest->reach, contest->rivals_within) : contest->reach;
    const int field = contest->top_k && contest->top_k < size ? (int)contest->top_k : size;
    int count = 0, winner = -1;
    for (int attempt = 0; attempt < 2 && winner < 0; attempt++, margin += SECOND_LOOK) {
        if (!(count = near_best(logits, size, (float)margin, near))) return 0;
        count = count < field ? count : field;
        winner = winner_of(contest, near, count, (field - count) * exp(-margin), position, weights);
    }
    if (winner < 0) return 0;
    contest->tokens[0] = near[winner].token;
    if (!ranks) return 1;

    double most = weights[0];
    for (int i = 1; i < count; i++) most = fmax(most, weights[i]);
    for (int i = 0; i < count; i++) total += weights[i] = exp(weights[i] - most);
    int rank = 0;
    for (; rank < ranks && rank < count && rank < MOST_RANKS; rank++) {
        contest->tokens[rank] = near[winner].token;
        contest->shares[rank] = weights[winner] / total;
        weights[winner] = -1;
        winner = 0;
        for (int i = 1; i < count; i++) winner = weights[i] > weights[winner] ? i : winner;
    }
    return rank;
}

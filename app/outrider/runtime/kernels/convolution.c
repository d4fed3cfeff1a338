// A recurrent layer's short convolution over time, and the copies around it.
//
// llama.cpp joins the cache's window and the pass's tokens into a short row for each channel, convolves
// that, and stores its end. ggml would make a call for each of these rows. No sum here mixes two outputs.
#include <string.h>

#include "operations.h"

enum { CHANNELS_PER_TASK = 1024, LINE = 16, LONGEST_WINDOW = 8 };

static int tasks_for(int64_t channels) { return CEIL(channels, CHANNELS_PER_TASK); }

static int64_t end_of(int task, int64_t channels) { return MIN((task + 1) * CHANNELS_PER_TASK, channels); }

// `to` and `from` have a row for each channel, so many floats apart.
static void copy_windows(float *to, int64_t to_step, const float *from, int64_t from_step, int window,
                         int64_t channels) {
    for (int i = 0; i < window; i++) // in this order, or the compiler calls memcpy for each row
        for (int64_t c = 0; c < channels; c++) to[c * to_step + i] = from[c * from_step + i];
}

static bool is_join(const Tensor *node) {
    return node->op == GGML_OP_CONCAT && node->op_params[0] == 0 && node->ne[2] * node->ne[3] == 1 &&
           has_float_rows(node->src[0]) && node->src[0]->ne[0] <= LONGEST_WINDOW &&
           node->src[1]->nb[1] == sizeof(float);
}

static void join(const void *job, int task, Worker *worker) {
    (void)worker;
    const Tensor *node = job, *old = node->src[0], *x = node->src[1];
    const int64_t first = task * CHANNELS_PER_TASK, end = end_of(task, node->ne[1]), length = node->ne[0];
    copy_windows(row_at(node, first, 0, 0), length, row_at(old, first, 0, 0), old->nb[1] / sizeof(float),
                 old->ne[0], end - first);
    for (int64_t line = first; line < end; line += LINE)
        for (int64_t token = 0; token < x->ne[0]; token++) {
            const float *from = (const float *)((const char *)x->data + token * x->nb[0]);
            float *to = (float *)node->data + old->ne[0] + token;
            for (int64_t c = line; c < MIN(line + LINE, end); c++) to[c * length] = from[c];
        }
}

static bool is_convolution(const Tensor *node) {
    return node->op == GGML_OP_SSM_CONV && node->ne[2] == 1 && has_float_rows(node->src[0]) &&
           has_float_rows(node->src[1]);
}

static void filter(const void *job, int task, Worker *worker) {
    (void)worker;
    const Tensor *node = job, *x = node->src[0], *taps = node->src[1];
    const int64_t end = end_of(task, node->ne[0]);
    for (int64_t line = task * CHANNELS_PER_TASK; line < end; line += LINE)
        for (int64_t token = 0; token < node->ne[1]; token++) {
            float *out = row_at(node, token, 0, 0);
            for (int64_t c = line; c < MIN(line + LINE, end); c++) {
                const float *from = (const float *)row_at(x, c, 0, 0) + token, *tap = row_at(taps, c, 0, 0);
                float sum = 0;
                for (int i = 0; i < taps->ne[0]; i++) sum += from[i] * tap[i];
                out[c] = sum;
            }
        }
}

// The last window by CPY or, where llama.cpp keeps snapshots, one for each of them by SET_ROWS.
static bool is_store(const Tensor *node) {
    if (node->op != GGML_OP_CPY && node->op != GGML_OP_SET_ROWS) return false;
    const Tensor *windows = node->src[0], *joined = windows->view_src;
    if (!joined || !is_join(joined) || !has_float_rows(node) || !has_float_rows(windows) ||
        windows->ne[0] != joined->src[0]->ne[0])
        return false;
    if (node->op == GGML_OP_CPY) return elements(node) == node->ne[0] && windows->ne[1] == joined->ne[1];
    return windows->ne[3] == 1 && node->src[1]->type == GGML_TYPE_I32 &&
           elements(node->src[1]) == windows->ne[1];
}

static void store_windows(const void *job, int task, Worker *worker) {
    (void)worker;
    const Tensor *node = job, *windows = node->src[0];
    const int window = windows->ne[0], axis = node->op == GGML_OP_CPY ? 1 : 2;
    const int64_t first = task * CHANNELS_PER_TASK, channels = end_of(task, windows->ne[axis]) - first;
    const int64_t step = windows->nb[axis] / sizeof(float);
    if (node->op == GGML_OP_CPY)
        copy_windows((float *)node->data + first * window, window, row_at(windows, first, 0, 0), step, window,
                     channels);
    else
        for (int i = 0; i < windows->ne[1]; i++)
            copy_windows(row_at(node, ((const int32_t *)node->src[1]->data)[i], first, 0),
                         node->nb[2] / sizeof(float), row_at(windows, i, first, 0), step, window, channels);
}

// The journal holds the joined rows.
static void replay(const Journal *journal) {
    const int64_t window = journal->shape[0], length = journal->shape[1], channels = journal->shape[2];
    const float *kept = (const float *)journal->entries.data + 1 + journal->pending;
    for (int64_t first = 0; first < channels; first += CHANNELS_PER_TASK)
        copy_windows((float *)journal->cache->data + first * window, window, kept + first * length, length,
                     window, MIN(CHANNELS_PER_TASK, channels - first));
}

static void store_or_note(Team *team, Journals *journals, const Tensor *node) {
    const Tensor *joined = node->src[0]->view_src;
    const int64_t window = node->src[0]->ne[0], length = joined->ne[0], channels = joined->ne[1];
    const int tokens = length - window;
    Journal *journal = journal_of(journals, node->view_src);
    if (!journal || elements(journal->cache) != window * channels || tokens == 1 ||
        tokens > journals->widest) {
        team_run(team, store_windows, node, tasks_for(channels));
    } else if (team_reserve(team, &journal->entries,
                            (window + journals->widest) * channels * sizeof(float))) {
        memcpy(journal->entries.data, joined->data, ggml.nbytes(joined));
        *journal = (Journal){journal->cache, 0, replay, {window, length, channels}, journal->entries};
        replay(journal);
        journal->pending = tokens - 1;
    }
}

bool can_convolve(const Tensor *node) { return is_join(node) || is_convolution(node) || is_store(node); }

void convolve(Team *team, Journals *journals, Tensor *node) {
    if (is_join(node)) team_run(team, join, node, tasks_for(node->ne[1]));
    else if (is_convolution(node)) team_run(team, filter, node, tasks_for(node->ne[0]));
    else store_or_note(team, journals, node);
}

#include "shortlist.h"

#include <string.h>

#include "operations.h"

enum { GATHERED_BYTES = 1 << 20, ROWS_PER_TASK = 32 };
static const float NO_CHANCE = -1e4f; // finite, for the graphs that go on to scale or add to the logits

typedef struct {
    const Tensor *matrix;
    const int32_t *tokens;
    int count;
    char *rows;
} Gathering;

void set_shortlist(Shortlist *list, int size, int prefix, int count, const int32_t *others) {
    const bool has_room = reserve(&list->others, count * sizeof *others);
    if (has_room && count) memcpy(list->others.data, others, count * sizeof *others);
    *list = (Shortlist){size, has_room ? prefix : size, count, list->others, list->scratch};
}

bool is_shortlisted(const Shortlist *list, const Tensor *product) {
    const Tensor *matrix = product->src[0];
    return list->prefix < list->size && product->op == GGML_OP_MUL_MAT && matrix->ne[1] == list->size &&
           product->ne[2] * product->ne[3] == 1 &&
           (!strcmp(matrix->name, "output.weight") || !strcmp(matrix->name, "token_embd.weight") ||
            strstr(matrix->name, ".shared_head_head."));
}

static void gather_rows(const void *job, int index, Worker *worker) {
    (void)worker;
    const Gathering *g = job;
    const size_t size = g->matrix->nb[1];
    for (int i = index * ROWS_PER_TASK; i < MIN((index + 1) * ROWS_PER_TASK, g->count); i++)
        memcpy(g->rows + i * size, row_at(g->matrix, g->tokens[i], 0, 0), size);
}

void multiply_listed(Team *team, Shortlist *list, Tensor *product) {
    Tensor matrix = *product->src[0], part = *product;
    part.src[0] = &matrix;
    part.ne[0] = matrix.ne[1] = list->prefix;
    multiply(team, &part);
    for (int64_t column = 0; column < product->ne[1]; column++) {
        float *logits = row_at(product, column, 0, 0);
        for (int token = list->prefix; token < list->size; token++) logits[token] = NO_CHANCE;
    }

    // The others are copied side by side, as many at a time as stay in the cache.
    const int most = CEIL(GATHERED_BYTES, ROWS_PER_TASK * matrix.nb[1]) * ROWS_PER_TASK;
    part.nb[1] = most * sizeof(float);
    if (!(part.data = team_reserve(team, &list->scratch, part.ne[1] * part.nb[1] + most * matrix.nb[1])))
        return;
    matrix.data = row_at(&part, part.ne[1], 0, 0);
    const int32_t *others = list->others.data;
    for (int first = 0; first < list->count; first += most) {
        const Gathering g = {product->src[0], others + first, MIN(most, list->count - first), matrix.data};
        team_run(team, gather_rows, &g, CEIL(g.count, ROWS_PER_TASK));
        part.ne[0] = matrix.ne[1] = g.count;
        multiply(team, &part);
        for (int64_t column = 0; column < part.ne[1]; column++) {
            float *to = row_at(product, column, 0, 0);
            const float *from = row_at(&part, column, 0, 0);
            for (int i = 0; i < g.count; i++) to[g.tokens[i]] = from[i];
        }
    }
}

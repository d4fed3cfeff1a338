// MUL_MAT and, for a mixture's experts, MUL_MAT_ID: out = weights x activations, from one token to a prompt.
//
// Both become a list of products, each of one matrix and the columns that meet it. A task is TILE_ROWS rows
// of one product. A column's result does not depend on the others, on their number, or on the threads.
#include "operations.h"
#include "weights.h"

enum { LEAST_SHARED_ACTIVATIONS = 8 << 10 };

typedef struct {
    const uint8_t *matrix;
    int first, columns;
} Product;

typedef struct {
    const Tensor *weights;
    const Format *format;
    int tiles; // of each product
    int product_count, column_count;
    Product *products;
    // For each column:
    const float **x;
    float **out;
    int *product_of;
    char *blocks;
} Plan;

static const Format *format_of(enum ggml_type type) {
    return quantised_format(type) ?: float_format(type) ?: borrowed_format(type);
}

bool has_kernel(const Tensor *node) {
    if (node->op != GGML_OP_MUL_MAT_ID &&
        (node->op != GGML_OP_MUL_MAT || node->op_params[1] != GGML_HINT_NONE))
        return false;
    const Tensor *weights = node->src[0];
    const Format *format = format_of(weights->type);
    return format && weights->ne[0] && weights->ne[0] % format->granule == 0 && has_float_rows(node) &&
           has_float_rows(node->src[1]) && weights->nb[0] == ggml.get_type_traits(weights->type)->type_size;
}

bool can_multiply(const Tensor *node) {
    return has_kernel(node) && (!node->src[0]->buffer || ggml.backend_buffer_is_host(node->src[0]->buffer));
}

static void add_column(Plan *plan, const void *matrix, const float *x, float *out, int widest) {
    Product *last = plan->products + plan->product_count - 1;
    if (!plan->product_count || last->matrix != matrix || last->columns == widest)
        *(last = plan->products + plan->product_count++) = (Product){matrix, plan->column_count, 0};
    last->columns++;
    plan->product_of[plan->column_count] = plan->product_count - 1;
    plan->x[plan->column_count] = x;
    plan->out[plan->column_count++] = out;
}

static void list_dense(Plan *plan, const Tensor *node) {
    const Tensor *weights = node->src[0], *x = node->src[1];
    const int widest = CEIL(x->ne[1], CEIL(x->ne[1], MOST_COLUMNS));
    for (int64_t i3 = 0; i3 < x->ne[3]; i3++)
        for (int64_t i2 = 0; i2 < x->ne[2]; i2++) {
            const void *matrix =
                row_at(weights, 0, i2 * weights->ne[2] / x->ne[2], i3 * weights->ne[3] / x->ne[3]);
            for (int64_t i1 = 0; i1 < x->ne[1]; i1++)
                add_column(plan, matrix, row_at(x, i1, i2, i3), row_at(node, i1, i2, i3),
                           x->ne[1] > 1 ? widest : MOST_COLUMNS);
        }
}

// `links` has room for a number for each expert and each slot, which chain the slots that chose one expert.
static void list_experts(Plan *plan, const Tensor *node, int *links) {
    const Tensor *weights = node->src[0], *x = node->src[1], *chosen = node->src[2];
    const int experts = weights->ne[2], used = chosen->ne[0];
    int *heads = links, *next = links + experts;
    for (int expert = 0; expert < experts; expert++) heads[expert] = -1;
    for (int slot = used * chosen->ne[1]; slot--;) {
        const int32_t expert =
            *(int32_t *)((char *)row_at(chosen, slot / used, 0, 0) + slot % used * chosen->nb[0]);
        if (expert < 0 || expert >= experts) { // a skipped slot
            memset(row_at(node, slot % used, slot / used, 0), 0, node->ne[0] * sizeof(float));
        } else {
            next[slot] = heads[expert];
            heads[expert] = slot;
        }
    }
    for (int expert = 0; expert < experts; expert++)
        for (int slot = heads[expert]; slot >= 0; slot = next[slot])
            add_column(plan, row_at(weights, 0, expert, 0), row_at(x, slot % used % x->ne[1], slot / used, 0),
                       row_at(node, slot % used, slot / used, 0), MOST_COLUMNS);
}

static char *blocks_of(const Plan *plan, const Product *product) {
    return plan->blocks + product->first * (plan->weights->ne[0] / BLOCK) * plan->format->block_size;
}

static void prepare_column(const void *job, int column, Worker *worker) {
    (void)worker;
    const Plan *plan = job;
    const Product *product = plan->products + plan->product_of[column];
    const int64_t depth = plan->weights->ne[0];
    const size_t apart =
        plan->format->block_size * (borrowed_format(plan->weights->type) ? depth / BLOCK : 1);
    plan->format->prepare(blocks_of(plan, product) + (column - product->first) * apart, product->columns,
                          plan->x[column], depth);
}

static void multiply_tile(const void *job, int index, Worker *worker) {
    const Plan *plan = job;
    const Tensor *weights = plan->weights;
    const Product *product = plan->products + index / plan->tiles;
    const int64_t row = index % plan->tiles * TILE_ROWS, rows = MIN(TILE_ROWS, weights->ne[1] - row);
    floats out[MOST_COLUMNS][BANDS];
    const uint8_t *first = product->matrix + row * weights->nb[1];
    Tile tile = {first, weights->nb[1], weights->ne[0], product->columns, blocks_of(plan, product), out};
    if (rows < TILE_ROWS) { // the last few rows, padded with zeros
        const size_t size = tile.depth / ggml.get_type_traits(weights->type)->blck_size * weights->nb[0];
        uint8_t *padded = team_reserve(worker->team, &worker->scratch, TILE_ROWS * size);
        if (!padded) return;
        memset(padded, 0, TILE_ROWS * size);
        for (int i = 0; i < rows; i++) memcpy(padded + i * size, tile.rows + i * tile.stride, size);
        tile.rows = padded;
        tile.stride = size;
    }
    plan->format->multiply(&tile);
    for (int column = 0; column < product->columns; column++) {
        float *to = plan->out[product->first + column] + row;
        if (rows == TILE_ROWS) memcpy(to, out + column, sizeof *out);
        else memcpy(to, out + column, rows * sizeof(float));
    }
}

void multiply(Team *team, Tensor *node) {
    const Tensor *weights = node->src[0], *x = node->src[1];
    Plan plan = {
        .weights = weights, .format = format_of(weights->type), .tiles = CEIL(weights->ne[1], TILE_ROWS)};
    const size_t most = elements(node) / node->ne[0];
    const size_t blocks = most * (weights->ne[0] / BLOCK);
    const size_t blocks_size = CEIL(blocks * plan.format->block_size, sizeof(void *)) * sizeof(void *);
    const size_t lists = most * (2 * sizeof(void *) + sizeof(Product) + 2 * sizeof(int));
    const size_t size = blocks_size + lists + weights->ne[2] * sizeof(int);
    // Queries, keys and values share their activations, as do gate and up.
    const bool reusable = node->op == GGML_OP_MUL_MAT && weights->ne[2] * weights->ne[3] == 1;
    const bool is_prepared = reusable && team->prepared == x && team->prepared_for == weights->type;
    if (!(plan.blocks = team_reserve(team, &team->shared, size))) return;
    plan.x = (const float **)(plan.blocks + blocks_size);
    plan.out = (float **)(plan.x + most);
    plan.products = (Product *)(plan.out + most);
    plan.product_of = (int *)(plan.products + most);
    if (node->op == GGML_OP_MUL_MAT) list_dense(&plan, node);
    else list_experts(&plan, node, plan.product_of + most);

    if (!is_prepared) {
        if (blocks * BLOCK >= LEAST_SHARED_ACTIVATIONS)
            team_run(team, prepare_column, &plan, plan.column_count);
        else
            for (int column = 0; column < plan.column_count; column++) prepare_column(&plan, column, NULL);
    }
    team->prepared = reusable ? x : NULL;
    team->prepared_for = weights->type;
    team_run(team, multiply_tile, &plan, plan.product_count * plan.tiles);
}

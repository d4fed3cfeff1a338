// Norms, rotations, gates and the like stay ggml's arithmetic. The leader runs a small one alone. A larger
// one is cut into slices of whole rows, which are tasks like any other.
#include "operations.h"

enum { SLICE_ELEMENTS = 4 << 10, SLICES_PER_THREAD = 4, MOST_ALONE = 64 << 10 };

typedef struct {
    const Tensor *node;
    int axis, slices;
} Slicing;

static bool is_hadamard(const Tensor *node) {
    return node->op == GGML_OP_MUL_MAT && node->op_params[1] == GGML_HINT_SRC0_IS_HADAMARD;
}

static bool is_row_by_row(const Tensor *node) {
    switch (node->op) {
    case GGML_OP_ADD:
    case GGML_OP_SUB:
    case GGML_OP_MUL:
    case GGML_OP_DIV:
    case GGML_OP_SCALE:
    case GGML_OP_NORM:
    case GGML_OP_RMS_NORM:
    case GGML_OP_GLU:
    case GGML_OP_UNARY:
    case GGML_OP_ROPE:
    case GGML_OP_SET_ROWS: return true;
    default: return false;
    }
}

bool treats_tokens_apart(const Tensor *node) {
    switch (node->op) {
    case GGML_OP_ADD_ID:
    case GGML_OP_ARANGE:
    case GGML_OP_ARGSORT:
    case GGML_OP_TOP_K:
    case GGML_OP_CLAMP:
    case GGML_OP_CONCAT:
    case GGML_OP_CONT:
    case GGML_OP_CPY:
    case GGML_OP_FILL:
    case GGML_OP_GET_ROWS:
    case GGML_OP_REPEAT:
    case GGML_OP_SUM_ROWS:
    case GGML_OP_SOFT_MAX: return true;
    default: return is_row_by_row(node) || is_hadamard(node);
    }
}

// The tensor whose rows are worked through. SET_ROWS' own shape is that of the whole cache.
static const Tensor *rows_of(const Tensor *node) {
    return node->op == GGML_OP_SET_ROWS ? node->src[0] : node;
}

// The axis to slice, or 0 for none.
static int axis_of(const Tensor *node) {
    if (!is_row_by_row(node)) return 0;
    const Tensor *rows = rows_of(node);
    int axis = 3;
    while (axis && rows->ne[axis] == 1) axis--;
    if (node->op == GGML_OP_ROPE) return axis == 2 && node->src[1]->ne[0] == node->ne[2] ? axis : 0;
    if (node->op == GGML_OP_SET_ROWS) return axis == 1 ? axis : 0;
    const Tensor *other = node->src[1];
    return !other || other->ne[axis] == 1 || other->ne[axis] == rows->ne[axis] ? axis : 0;
}

bool suits_team(const Tensor *node) {
    return axis_of(node) || (treats_tokens_apart(node) && elements(rows_of(node)) <= MOST_ALONE);
}

static void run_alone(Tensor *node, Worker *worker) {
    ggml.graph_clear(worker->graph);
    ggml.graph_add_node(worker->graph, node);
    struct ggml_cplan plan = ggml.graph_plan(worker->graph, 1, worker->alone);
    plan.work_data = team_reserve(worker->team, &worker->scratch, plan.work_size);
    if (plan.work_data) ggml.graph_compute(worker->graph, &plan);
}

static void cut(Tensor *t, int axis, int64_t first, int64_t end) {
    t->data = (char *)t->data + first * t->nb[axis];
    t->ne[axis] = end - first;
    for (int outer = axis + 1; outer < GGML_MAX_DIMS; outer++) // these have one entry: keep them contiguous
        t->nb[outer] = t->nb[axis] * t->ne[axis];
}

static void run_slice(const void *job, int index, Worker *worker) {
    const Slicing *slicing = job;
    Tensor node = *slicing->node, left = *node.src[0], right;
    const int axis = slicing->axis;
    const int64_t size = left.ne[axis];
    const int64_t first = size * index / slicing->slices, end = size * (index + 1) / slicing->slices;
    if (node.op != GGML_OP_SET_ROWS) cut(&node, axis, first, end);
    cut(node.src[0] = &left, axis, first, end);
    if (node.src[1]) {
        right = *node.src[1];
        node.src[1] = &right;
        if (node.op == GGML_OP_ROPE || node.op == GGML_OP_SET_ROWS) cut(&right, 0, first, end); // a list
        else if (right.ne[axis] == size) cut(&right, axis, first, end);
    }
    run_alone(&node, worker);
}

void delegate(Team *team, Tensor *node) {
    const Tensor *rows = rows_of(node);
    const int axis = axis_of(node);
    const int64_t most = MIN(rows->ne[axis], SLICES_PER_THREAD * team->size);
    const Slicing slicing = {node, axis, MIN(most, elements(rows) / SLICE_ELEMENTS)};
    if (axis && slicing.slices > 1 && team->size > 1) team_run(team, run_slice, &slicing, slicing.slices);
    else run_alone(node, team_member(team, 0));
}

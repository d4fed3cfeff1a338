#include <stdlib.h>
#include <string.h>

#include "operations.h"

static const Tensor *root_of(const Tensor *t) { return t->view_src ? t->view_src : t; }

static void catch_up(Journal *journal) {
    if (journal->pending) journal->replay(journal);
    journal->pending = 0;
}

// It zeroes a new sequence's state, and is otherwise empty.
bool opens_state(const Tensor *node) {
    return node->op == GGML_OP_FILL && node->type == GGML_TYPE_F32 && !node->op_params[0] && node->view_src &&
           !strncmp(node->view_src->name, "cache_", strlen("cache_"));
}

bool copies_state(const Tensor *node) {
    if (node->op == GGML_OP_GET_ROWS) return elements(node) == node->ne[0];
    return node->op == GGML_OP_CPY && root_of(node->src[0])->op == GGML_OP_GATED_DELTA_NET;
}

Journal *journal_of(Journals *journals, const Tensor *cache) {
    for (int i = 0; i < journals->count; i++)
        if (journals->each[i].cache == cache) return journals->each + i;
    return NULL;
}

// Finds the three nodes, if the state of one sequence goes from this cache through a DeltaNet and back.
static void find_round_trip(Journals *journals, const Tensor *cache, Tensor **at, Tensor **end) {
    const Tensor *load = NULL, *net = NULL;
    for (; at < end && !opens_state(*at); at++) {
        const Tensor *node = *at;
        if (is_idle(node)) continue;
        if (!load) {
            if (node->op != GGML_OP_GET_ROWS || root_of(node->src[0]) != cache) return;
            load = node;
        } else if (!net) {
            if (can_advance(node) && root_of(node->src[5]) == load) net = node;
        } else {
            if (node->op == GGML_OP_CPY && root_of(node->src[0]) == net && node->data == cache->data &&
                elements(load) == cache->ne[0] && net->op_params[0] == cache->ne[1]) {
                journals->load = load;
                journals->store = node;
            }
            return;
        }
    }
}

void open_state(Journals *journals, Tensor **node, Tensor **end) {
    const Tensor *cache = (*node)->view_src;
    Journal *journal = journal_of(journals, cache);
    if (!journal && journals->widest && journals->count < MOST_JOURNALS)
        *(journal = journals->each + journals->count++) = (Journal){.cache = cache};
    if (elements(*node)) memset((*node)->data, 0, ggml.nbytes(*node));
    journals->load = journals->store = NULL;
    if (!journal) return;
    if (elements(*node)) journal->pending = 0;
    find_round_trip(journals, cache, node + 1, end);
    if (!journals->load) catch_up(journal); // others will read the cache, perhaps a card
}

bool take_back(Journals *journals, int tokens) {
    for (int i = 0; i < journals->count; i++)
        if (journals->each[i].pending < tokens) return false;
    for (int i = 0; i < journals->count; i++) journals->each[i].pending -= tokens;
    return journals->count > 0;
}

void settle(Journals *journals) {
    for (int i = 0; i < journals->count; i++) catch_up(journals->each + i);
}

void free_journals(Journals *journals) {
    for (int i = 0; i < journals->count; i++) free(journals->each[i].entries.block);
}

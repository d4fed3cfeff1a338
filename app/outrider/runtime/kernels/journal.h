// Going back in a recurrent layer, without a copy of its state for each guess.
//
// A short pass leaves the cache as it was after its first token, which is never a guess. Of the other tokens
// it notes the little that it takes to replay them. Those that are kept reach the cache in the next pass,
// which reads the state anyway, or when the journal is settled.
#pragma once

#include "team.h"

enum { MOST_JOURNALS = 3 * 512 }; // llama.cpp's limits of states in a layer, and of layers

typedef struct Journal Journal;
struct Journal {
    const Tensor *cache; // one layer's state, and a row more for each of llama.cpp's snapshots
    int pending;         // tokens that are noted, and not yet in the cache
    void (*replay)(const Journal *);
    int64_t shape[3]; // for `replay`
    Buffer entries;
};

typedef struct {
    int widest; // the longest pass that is noted. 0 where we do not know that the caches are a context's
    int count;
    // llama.cpp copies a state out of the cache, advances it, and copies it back. Where all three nodes of
    // the layer in hand are ours, we work in the cache instead.
    const Tensor *load, *store;
    int row; // that `load` asked for
    Journal each[MOST_JOURNALS];
} Journals;

// Whether this node begins a layer's use of its cache, as it does in every pass, wherever the rest runs.
bool opens_state(const Tensor *node);
bool copies_state(const Tensor *node); // whether it could be a `load` or a `store`
// `end` is that of the nodes that the processor runs next.
void open_state(Journals *journals, Tensor **node, Tensor **end);
// NULL for a tensor that no pass has opened.
Journal *journal_of(Journals *journals, const Tensor *cache);

// Forgets the last tokens. False, with nothing changed, unless every layer has noted as many.
bool take_back(Journals *journals, int tokens);
// Makes the cache what llama.cpp believes it to be.
void settle(Journals *journals);
void free_journals(Journals *journals);

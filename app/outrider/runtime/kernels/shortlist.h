// The rows of a guesser's output matrix that are worth computing. runtime/shortlist.py chooses them.
#pragma once

#include "team.h"

typedef struct {
    int size;   // of the vocabulary
    int prefix; // all tokens below this are listed
    int count;  // of the others
    Buffer others, scratch;
} Shortlist;

void set_shortlist(Shortlist *list, int size, int prefix, int count, const int32_t *others);
bool is_shortlisted(const Shortlist *list, const Tensor *product);
// The listed rows get the bits that `multiply` would give them, and the rest a logit that is never picked.
void multiply_listed(Team *team, Shortlist *list, Tensor *product);

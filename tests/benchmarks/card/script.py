"""What a constructed pair says. The next word follows from the last alone, and the draft is often right.

A word's embedding is one huge number, which drowns what the random layers add. So the output matrix is a
table of logits, with a column for each word.
"""

import numpy as np

_CANDIDATES = 12
_SURE = 30.0  # the favourite's logit: the rest of the vocabulary stays near 0
_MOST_BEHIND = 16.0
# The draft's belief falls with the rank to a power, which is lognormal from word to word.
_POWER, _POWER_SPREAD = 2.3, 0.6


def tables(words):
    """The main model's logits and the draft's, by next word and then by last word.

    The main model goes through all the words before it repeats one, so there is nothing to copy. Its word
    is the draft's first choice as often as the draft believes, and so on for the runners-up.
    """
    random = np.random.default_rng(0)
    main, draft = np.zeros((2, words, words), np.float32)
    for last in range(words):
        power = random.lognormal(np.log(_POWER), _POWER_SPREAD)
        behind = np.minimum(power * np.log(np.arange(1, _CANDIDATES + 1)), _MOST_BEHIND)
        ahead = random.choice(np.arange(2, words), _CANDIDATES, replace=False)
        ahead[random.choice(_CANDIDATES, p=np.exp(-behind) / np.exp(-behind).sum())] = 1
        main[(last + 1) % words, last] = _SURE
        draft[(last + ahead) % words, last] = _SURE - behind
    return main, draft

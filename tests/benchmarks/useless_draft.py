"""Copies a model with its weights shuffled: a draft that costs the same and knows nothing.

python -m tests.benchmarks.useless_draft DRAFT.gguf SHUFFLED.gguf
"""

import shutil
import sys

import numpy as np
from gguf import GGML_QUANT_SIZES, GGUFReader

if __name__ == "__main__":
    shutil.copyfile(sys.argv[1], sys.argv[2])
    random = np.random.default_rng(0)
    for tensor in GGUFReader(sys.argv[2], "r+").tensors:
        blocks = tensor.data.view(np.uint8).reshape(-1, GGML_QUANT_SIZES[tensor.tensor_type][1])
        blocks[:] = blocks[random.permutation(len(blocks))]

from contextlib import closing

import numpy as np

from outrider.models import tiny
from outrider.runtime.devices import local_backends
from outrider.runtime.model import LlamaModel
from outrider.settings import ModelSettings


def test_cogvlm_gives_the_row_of_the_last_token(tmp_path):
    path, width = tmp_path / "cogvlm.gguf", 64
    writer = tiny.begin(path, "cogvlm", width)
    tiny.add_vocabulary(writer)
    layer = {"attn_qkv": (3 * width, width), "attn_output": (width, width), "ffn_norm": (width,)}
    layer |= {"vis_attn_qkv": (3 * width, width), "vis_attn_output": (width, width)}
    for name, shape in tiny.feed_shapes(width).items():
        layer |= {name: shape, name.replace("ffn", "vis"): shape}
    for name, values in tiny.random_weights(tiny.model_shapes([layer] * tiny.LAYERS, width), 0, 0):
        writer.add_tensor(name, values)
    with closing(LlamaModel(ModelSettings(tiny.finish(writer, path)), 256, 1, local_backends())) as model:
        every = model.decode([5, 6, 7], 3).copy()
        model.rewind(0)
        np.testing.assert_allclose(model.decode([5, 6, 7], 1)[0], every[-1], atol=0.05)
        assert model.tokens == [5, 6, 7]

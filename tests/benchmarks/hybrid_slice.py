"""Four layers of a 27B hybrid, three of them gated DeltaNet, with random weights of one type."""

import math
from ctypes import c_int, c_int64, c_size_t

import gguf
import numpy as np

from outrider.models import tiny
from outrider.runtime.kernels.graph import call
from tests.support.operations import TYPE_NUMBERS, block_of

WIDTH, INNER, VOCABULARY = 5120, 17408, 49152
HEADS, KEY_HEADS, HEAD = 24, 4, 256
DELTA_HEADS, DELTA_KEY_HEADS, DELTA_HEAD = 48, 16, 128
_POOL = (1031, 256)  # quantised once and repeated. A prime, so that neighbouring rows differ


def _shapes():
    values, channels = DELTA_HEADS * DELTA_HEAD, (DELTA_HEADS + 2 * DELTA_KEY_HEADS) * DELTA_HEAD
    feed = {"ffn_gate": (INNER, WIDTH), "ffn_up": (INNER, WIDTH), "ffn_down": (WIDTH, INNER)}
    feed["post_attention_norm"] = (WIDTH,)
    delta = {
        "attn_qkv": (channels, WIDTH),
        "attn_gate": (values, WIDTH),
        "ssm_conv1d": (channels, 4),
        "ssm_dt.bias": (DELTA_HEADS,),
        "ssm_a": (DELTA_HEADS,),
        "ssm_beta": (DELTA_HEADS, WIDTH),
        "ssm_alpha": (DELTA_HEADS, WIDTH),
        "ssm_norm": (DELTA_HEAD,),
        "ssm_out": (WIDTH, values),
    }
    attention = {
        "attn_q": (2 * HEADS * HEAD, WIDTH),
        "attn_k": (KEY_HEADS * HEAD, WIDTH),
        "attn_v": (KEY_HEADS * HEAD, WIDTH),
        "attn_output": (WIDTH, HEADS * HEAD),
        "attn_q_norm": (HEAD,),
        "attn_k_norm": (HEAD,),
    }
    return tiny.model_shapes([delta | feed] * 3 + [attention | feed], WIDTH, VOCABULARY)


def _begin(path):
    writer = gguf.GGUFWriter(path, "qwen35")
    keys = {"block_count": 4, "full_attention_interval": 4, "context_length": 65536}
    keys |= {"embedding_length": WIDTH, "feed_forward_length": INNER, "rope.dimension_count": 64}
    keys |= {"attention.head_count": HEADS, "attention.head_count_kv": KEY_HEADS}
    keys |= {"attention.key_length": HEAD, "attention.value_length": HEAD}
    keys |= {"ssm.conv_kernel": 4, "ssm.inner_size": DELTA_HEADS * DELTA_HEAD, "ssm.state_size": DELTA_HEAD}
    keys |= {"ssm.time_step_rank": DELTA_HEADS, "ssm.group_count": DELTA_KEY_HEADS}
    for key, value in keys.items():
        writer.add_uint32(f"qwen35.{key}", value)
    writer.add_rope_dimension_sections([11, 11, 10, 0])
    writer.add_layer_norm_rms_eps(1e-6)
    tiny.add_vocabulary(writer, [f"w{index}" for index in range(VOCABULARY - tiny.VOCABULARY_SIZE)])
    return writer


def _quantised_pool(kind):
    values = np.random.default_rng(0).normal(0, WIDTH**-0.5, _POOL).astype(np.float32)
    importance, out = np.ones(_POOL[1], np.float32), np.empty(values.nbytes, np.uint8)
    arguments = values.ctypes.data, out.ctypes.data, c_int64(0), *map(c_int64, _POOL), importance.ctypes.data
    return out[: call("quantize_chunk", c_int(TYPE_NUMBERS[kind]), *arguments, result=c_size_t)]


def write_slice(path, kind):
    shapes, (length, block_bytes) = _shapes(), block_of(kind)
    large = [name for name, shape in shapes.items() if len(shape) == 2 and min(shape) > DELTA_HEADS]
    sizes = {name: math.prod(shapes[name]) // length * block_bytes for name in large}
    floats = dict(tiny.random_weights({name: shapes[name] for name in shapes if name not in sizes}, 0, 0))
    writer, pool = _begin(partial := path.with_suffix(".part")), _quantised_pool(kind)
    for name, size in sizes.items():  # by number, since the gguf package does not know every type
        writer.add_tensor_info(name, shapes[name], np.float32, size, TYPE_NUMBERS[kind])
    for name, values in floats.items():
        writer.add_tensor_info(name, values.shape, values.dtype, values.nbytes)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for size in sizes.values():
        writer.write_tensor_data(np.resize(pool, size))
    for values in floats.values():
        writer.write_tensor_data(values)
    writer.close()
    partial.replace(path)

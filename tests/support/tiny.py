"""Tiny GGUF models that llama.cpp really loads: random ones of several architectures, and scripted ones."""

import gguf
import numpy as np

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant{{ '\n' }}{% endif %}"
)
CONTROL = ["<unk>", "<s>", "</s>", "<|im_start|>", "<|im_end|>"]
BOS, TURN_START, TURN_END = 1, 3, 4
FIRST_BYTE = len(CONTROL)
FIRST_WORD = FIRST_BYTE + 256
WORDS = ["▁"] + [f"▁{consonant}{vowel}" for consonant in "bdfghklmnprstvz" for vowel in "aeiou"]
VOCABULARY_SIZE = FIRST_WORD + len(WORDS)

# Plain attention, a sliding window, recurrent, and two hybrids that have rewind snapshots.
ARCHITECTURES = ("llama", "gemma3", "mamba", "lfm2", "qwen35")
LAYERS, HEADS = 2, 2


def write_tiny(path, architecture="llama", *, seed=0, noise=0.0, width=64, extra_words=(), **options):
    """Random F32 weights. It writes syllables and never ends its answer.

    The same seed with a little `noise` (0.05 to 0.2) is a draft that is often right and often wrong.
    `options` are template, add_bos, added (user-defined tokens) and shard_tensors (to split the file).
    """
    weights, perturbation = np.random.default_rng(seed), np.random.default_rng(seed + 1)
    writer, size = _begin(path, architecture, width, extra_words, **options)
    for name, shape in _tensor_shapes(architecture, width, VOCABULARY_SIZE).items():
        values = weights.normal(size=shape) + noise * perturbation.normal(size=shape)
        if "norm" in name or name.endswith("ssm_d"):
            values = 1 + 0.1 * values
        elif name.endswith("ssm_a"):
            values = -0.1 * np.exp(0.3 * values)
        elif name != "token_embd.weight":
            values /= np.sqrt(shape[-1])
        if name == "output.weight":
            values *= 4
            values[:FIRST_WORD] = 0
        if name in ("token_embd.weight", "output.weight"):
            values = np.pad(values, ((0, size - VOCABULARY_SIZE), (0, 0)))
        writer.add_tensor(name, values.astype(np.float32))
    return _finish(writer, path)


def write_scripted(path, pieces, *, repeat=False, extra_words=(), **options):
    """A model that answers anything with `pieces`, a token each: strings, or ints for single bytes.

    Each token only looks at the one before, so no piece may occur twice. With `repeat` it never ends.
    """
    assert len(set(pieces)) == len(pieces)
    texts = [piece.replace(" ", "▁") if isinstance(piece, str) else piece for piece in pieces]
    words = [*WORDS, *extra_words]
    words += [text for text in texts if isinstance(text, str) and text not in words]
    ids = [FIRST_WORD + words.index(text) if isinstance(text, str) else FIRST_BYTE + text for text in texts]
    width = 64 * (len(ids) // 64 + 1)
    writer, size = _begin(path, "llama", width, words[len(WORDS) :], **options)
    shapes = _tensor_shapes("llama", width, size)
    tensors = {name: np.full(shape, float("norm" in name), np.float32) for name, shape in shapes.items()}
    places = np.zeros(size, int)
    places[ids] = range(1, len(ids) + 1)
    tensors["token_embd.weight"][range(size), places] = 1
    tensors["output.weight"][[*ids, ids[0] if repeat else TURN_END], range(len(ids) + 1)] = 4
    for name, values in tensors.items():
        writer.add_tensor(name, values)
    return _finish(writer, path)


def _begin(path, architecture, width, extra_words, template=CHATML, add_bos=False, added=(), shard_tensors=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(path, architecture, split_max_tensors=shard_tensors)
    writer.add_name(path.stem)
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_context_length(8192)
    writer.add_embedding_length(width)
    writer.add_block_count(LAYERS)
    writer.add_feed_forward_length(2 * width)
    writer.add_head_count(0 if architecture == "mamba" else HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    for key, value in _extra_keys(architecture, width).items():
        (writer.add_array if isinstance(value, list) else writer.add_uint32)(f"{architecture}.{key}", value)

    kinds = gguf.TokenType
    tokens = [*CONTROL, *(f"<0x{byte:02X}>" for byte in range(256)), *WORDS, *extra_words, *added]
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_scores([0.0] * len(tokens))
    writer.add_token_types(
        [kinds.UNKNOWN, *[kinds.CONTROL] * 4, *[kinds.BYTE] * 256]
        + [kinds.NORMAL] * (len(WORDS) + len(extra_words))
        + [kinds.USER_DEFINED] * len(added)
    )
    writer.add_bos_token_id(BOS)
    writer.add_eos_token_id(TURN_END)
    writer.add_add_bos_token(add_bos)
    writer.add_add_space_prefix(False)
    if template:
        writer.add_chat_template(template)
    return writer, len(tokens)


def _finish(writer, path):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _extra_keys(architecture, width):
    state = {"ssm.conv_kernel": 4, "ssm.inner_size": 2 * width}
    return {
        "llama": {},
        "gemma3": {"attention.sliding_window": 16, "attention.sliding_window_pattern": 2},
        "mamba": state | {"ssm.state_size": 16, "ssm.time_step_rank": 4},
        "lfm2": {"shortconv.l_cache": 3, "attention.head_count_kv": [0, HEADS]},
        "qwen35": state
        | {"ssm.state_size": width // 2, "ssm.time_step_rank": 4, "ssm.group_count": 2}
        | {"full_attention_interval": 2, "rope.dimension_sections": [6, 5, 5, 0]},
    }[architecture]


def _tensor_shapes(architecture, width, size):
    """In NumPy's order: rows are outputs."""
    head, inner, vector, square = width // HEADS, 2 * width, (width,), (width, width)
    feed = {"ffn_gate": (inner, width), "ffn_up": (inner, width), "ffn_down": (width, inner)}
    normed_feed = feed | {"ffn_norm": vector}
    attention = dict.fromkeys(("attn_q", "attn_k", "attn_v", "attn_output"), square)
    normed_attention = attention | {"attn_q_norm": (head,), "attn_k_norm": (head,)}
    after = {"post_attention_norm": vector}
    mamba = {
        "ssm_in": (2 * inner, width),
        "ssm_conv1d": (inner, 4),
        "ssm_conv1d.bias": (inner,),
        "ssm_x": (4 + 2 * 16, inner),
        "ssm_dt": (inner, 4),
        "ssm_dt.bias": (inner,),
        "ssm_a": (inner, 16),
        "ssm_d": (inner,),
        "ssm_out": (width, inner),
    }
    convolution = {
        "shortconv.conv": (width, 3),
        "shortconv.in_proj": (3 * width, width),
        "shortconv.out_proj": square,
    }
    delta = {
        "attn_qkv": (4 * width, width),
        "attn_gate": (inner, width),
        "ssm_conv1d": (4 * width, 4),
        "ssm_dt.bias": (4,),
        "ssm_a": (4,),
        "ssm_beta": (4, width),
        "ssm_alpha": (4, width),
        "ssm_norm": (head,),
        "ssm_out": (width, inner),
    }
    layers = {
        "llama": [attention | normed_feed] * LAYERS,
        "gemma3": [normed_attention | normed_feed | after | {"post_ffw_norm": vector}] * LAYERS,
        "mamba": [mamba] * LAYERS,
        "lfm2": [convolution | normed_feed, normed_attention | normed_feed],
        "qwen35": [delta | feed | after, normed_attention | {"attn_q": (inner, width)} | feed | after],
    }[architecture]
    final_norm = "token_embd_norm" if architecture == "lfm2" else "output_norm"
    shapes = {"token_embd": (size, width), final_norm: vector, "output": (size, width)}
    for index, layer in enumerate(layers):
        shapes |= {f"blk.{index}.{name}": shape for name, shape in (layer | {"attn_norm": vector}).items()}
    bare = (".bias", "ssm_a", "ssm_d")
    return {name if name.endswith(bare) else f"{name}.weight": shape for name, shape in shapes.items()}

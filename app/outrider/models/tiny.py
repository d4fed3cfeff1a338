"""Tiny models with random weights, which llama.cpp really loads. They write syllables, and never end."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

Shapes = Mapping[str, tuple[int, ...]]  # in NumPy's order: rows are outputs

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
LAYERS, HEADS = 2, 2


def write_llama(path: Path, seed: int, noise: float = 0.0) -> Path:
    """In F32."""
    width = 128  # the least at which a matrix, the last of each layer, has rows long enough for a K-quant
    writer = begin(path, "llama", width)
    add_vocabulary(writer)
    shapes = model_shapes(
        [attention_shapes(width) | feed_shapes(width) | {"ffn_norm": (width,)}] * LAYERS, width
    )
    for name, values in random_weights(shapes, seed, noise):
        writer.add_tensor(name, values)
    return finish(writer, path)


def attention_shapes(width: int) -> dict[str, tuple[int, ...]]:
    return dict.fromkeys(("attn_q", "attn_k", "attn_v", "attn_output"), (width, width))


def feed_shapes(width: int) -> dict[str, tuple[int, ...]]:
    return {"ffn_gate": (2 * width, width), "ffn_up": (2 * width, width), "ffn_down": (width, 2 * width)}


def model_shapes(
    layers: Sequence[Shapes], width: int, size: int = VOCABULARY_SIZE, final_norm: str = "output_norm"
) -> Shapes:
    shapes = {"token_embd": (size, width), final_norm: (width,), "output": (size, width)}
    for index, layer in enumerate(layers):
        shapes |= {f"blk.{index}.{name}": shape for name, shape in {**layer, "attn_norm": (width,)}.items()}
    bare = (".bias", "ssm_a", "ssm_d")
    return {name if name.endswith(bare) else f"{name}.weight": shape for name, shape in shapes.items()}


def random_weights(shapes: Shapes, seed: int, noise: float) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """The same seed with a little `noise` (0.05 to 0.2) is a draft that is often right and often wrong."""
    weights, perturbation = np.random.default_rng(seed), np.random.default_rng(seed + 1)
    for name, shape in shapes.items():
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
        yield name, values.astype(np.float32)


def begin(
    path: Path, architecture: str, width: int, shard_tensors: int = 0, layers: int = LAYERS
) -> gguf.GGUFWriter:
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(path, architecture, split_max_tensors=shard_tensors)
    writer.add_name(path.stem)
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_context_length(8192)
    writer.add_embedding_length(width)
    writer.add_block_count(layers)
    writer.add_feed_forward_length(2 * width)
    writer.add_head_count(0 if architecture == "mamba" else HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    return writer


def vocabulary(extra_words: Sequence[str] = (), added: Sequence[str] = ()) -> tuple[list[str], list[int]]:
    """The tokens and their types. `added` are user-defined tokens."""
    kinds, words = gguf.TokenType, [*WORDS, *extra_words]
    tokens = [*CONTROL, *(f"<0x{byte:02X}>" for byte in range(256)), *words, *added]
    types = [kinds.UNKNOWN, *[kinds.CONTROL] * 4, *[kinds.BYTE] * 256, *[kinds.NORMAL] * len(words)]
    return tokens, [*types, *[kinds.USER_DEFINED] * len(added)]


def add_vocabulary(
    writer: gguf.GGUFWriter,
    extra_words: Sequence[str] = (),
    template: str | None = CHATML,
    add_bos: bool = False,
    added: Sequence[str] = (),
) -> int:
    """Returns the number of tokens."""
    tokens, types = vocabulary(extra_words, added)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_scores([0.0] * len(tokens))
    writer.add_token_types(types)
    writer.add_bos_token_id(BOS)
    writer.add_eos_token_id(TURN_END)
    writer.add_add_bos_token(add_bos)
    writer.add_add_space_prefix(False)
    if template:
        writer.add_chat_template(template)
    return len(tokens)


def finish(writer: gguf.GGUFWriter, path: Path) -> Path:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path

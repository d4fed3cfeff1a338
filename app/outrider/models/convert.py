"""Turns a SmolLM2 checkpoint (safetensors and tokenizer files) into an F16 GGUF, one tensor at a time."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import gguf
import numpy as np
from numpy.typing import NDArray

from outrider.errors import InputError
from outrider.files import replacing
from outrider.models.progress import Report

CHECKPOINT_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
_ELEMENTS_AT_A_TIME = 2**20


@dataclass(frozen=True, slots=True)
class _Tensor:
    name: str  # as GGUF spells it
    shape: tuple[int, ...]
    offset: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        # llama.cpp wants its norms in F32.
        return np.dtype(np.float32 if len(self.shape) == 1 else np.float16)


def convert(checkpoint: dict[str, Path], target: Path, name: str, report: Report) -> None:
    """`checkpoint` gives the path of each of CHECKPOINT_FILES."""
    config = _read_json(checkpoint["config.json"])
    heads = {"attn_q": config["num_attention_heads"], "attn_k": config["num_key_value_heads"]}
    with replacing(target) as scratch, checkpoint["model.safetensors"].open("rb") as weights:
        tensors = _list_tensors(weights, config["num_hidden_layers"])
        writer = gguf.GGUFWriter(scratch, "llama")
        try:
            _add_shape(writer, config, name)
            _add_tokenizer(writer, checkpoint)
            for tensor in tensors:
                size_bytes = tensor.size * tensor.dtype.itemsize
                writer.add_tensor_info(tensor.name, tensor.shape, tensor.dtype, size_bytes)
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_ti_data_to_file()
            done, total = 0, sum(tensor.size for tensor in tensors)
            for tensor in tensors:
                report(f"Converting {name}", done / total)
                values = _read_values(weights, tensor)
                if count := heads.get(tensor.name.split(".")[-2]):
                    values = interleave_rotary_halves(values, count)
                writer.write_tensor_data(values)
                done += tensor.size
        finally:
            writer.close()


def interleave_rotary_halves(weights: NDArray[Any], heads: int) -> NDArray[Any]:
    """The checkpoint pairs a head's row i with row i + half. llama.cpp pairs neighbouring rows."""
    rows = np.arange(len(weights)).reshape(heads, 2, -1)
    return weights[rows.transpose(0, 2, 1).ravel()]


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise _damaged(path) from error


def _damaged(path: Path | str) -> InputError:
    return InputError(f"{path} is damaged or cut short. Delete it and try again.")


def _list_tensors(weights: BinaryIO, layers: int) -> list[_Tensor]:
    header_size = int.from_bytes(weights.read(8), "little")
    try:
        table = json.loads(weights.read(min(header_size, 2**24)))
    except ValueError as error:
        raise _damaged(weights.name) from error
    table.pop("__metadata__", None)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    tensors = []
    for source_name, entry in table.items():
        name = names.get_name(source_name, try_suffixes=(".weight",))
        if name is None or entry["dtype"] != "BF16":
            raise InputError(f"{weights.name} is not a BF16 SmolLM2 checkpoint: it holds {source_name}.")
        tensors.append(_Tensor(name, tuple(entry["shape"]), 8 + header_size + entry["data_offsets"][0]))
    return tensors


def _read_values(weights: BinaryIO, tensor: _Tensor) -> NDArray[Any]:
    values = np.empty(tensor.size, tensor.dtype)
    weights.seek(tensor.offset)
    for start in range(0, tensor.size, _ELEMENTS_AT_A_TIME):
        part = values[start : start + _ELEMENTS_AT_A_TIME]
        data = weights.read(2 * len(part))
        if len(data) < 2 * len(part):
            raise _damaged(weights.name)
        # NumPy has no BF16, which is the upper half of an F32.
        part[:] = (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
    return values.reshape(tensor.shape)


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any], name: str) -> None:
    writer.add_type(gguf.GGUFType.MODEL)
    writer.add_name(name)
    writer.add_license("apache-2.0")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(float(config["rope_theta"]))


def _add_tokenizer(writer: gguf.GGUFWriter, checkpoint: dict[str, Path]) -> None:
    tokenizer = _read_json(checkpoint["tokenizer.json"])
    options = _read_json(checkpoint["tokenizer_config.json"])
    ids: dict[str, int] = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.__getitem__)
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    # Newer tokenizer files spell a merge as a pair, older ones as one string.
    merges = tokenizer["model"]["merges"]
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(ids[options["bos_token"]])
    writer.add_eos_token_id(ids[options["eos_token"]])
    writer.add_unk_token_id(ids[options["unk_token"]])
    writer.add_pad_token_id(ids[options["pad_token"]])
    writer.add_add_bos_token(False)
    writer.add_add_space_prefix(False)
    writer.add_chat_template(options["chat_template"])

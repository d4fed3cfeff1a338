import io
import struct
from contextlib import suppress
from pathlib import Path

import gguf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outrider.errors import InputError
from outrider.fit.advice.report import make_report
from outrider.fit.estimate.plan import Question
from outrider.models.gguf import header as reader
from outrider.models.gguf.header import parse_header, read_header, unpack_strings
from outrider.models.gguf.info import describe_model
from outrider.models.gguf.tensor_types import MIXTURE_NAMES, TENSOR_TYPES
from outrider.settings import LoadSettings, ModelSettings
from tests.support.budgets import cards, host
from tests.support.shapes import PUBLISHED, SMALL, hybrid, mixture
from tests.support.sparse import header_bytes, made_up_tokens

BLUEPRINT = mixture(2, 256, 4, 20)
HEADER, SIZE = header_bytes(BLUEPRINT)
quick = settings(max_examples=150, deadline=None, database=None, derandomize=True)


def test_it_agrees_with_the_gguf_package(tiny_main):
    ours, theirs = read_header(tiny_main), gguf.GGUFReader(tiny_main)
    assert [(each.name, ours.data_offset + each.offset, each.bytes) for each in ours.tensors] == [
        (each.name, each.data_offset, each.n_bytes) for each in theirs.tensors
    ]
    for key in ("llama.block_count", "tokenizer.chat_template", "tokenizer.ggml.add_bos_token"):
        assert ours.metadata[key] == theirs.fields[key].contents()
    tokens = [each.decode() for each in unpack_strings(ours.packed_tokens)]
    assert tokens == theirs.fields["tokenizer.ggml.tokens"].contents()


def test_the_type_tables_agree_with_the_gguf_package():
    for kind, sizes in gguf.GGML_QUANT_SIZES.items():
        if kind.name != "Q8_1":  # never stored in a file
            assert TENSOR_TYPES[kind.value] == (kind.name, *sizes)
    for number, name in MIXTURE_NAMES.items():
        assert gguf.LlamaFileType(number).name == f"MOSTLY_{name}"


def test_a_stream_that_gives_little_at_a_time_is_read_only_as_far_as_the_header():
    header, size = header_bytes(PUBLISHED["Qwen3-0.6B"])

    class Trickle(io.BytesIO):
        def read(self, wanted):
            return super().read(min(wanted, 4099))

    stream = Trickle(header + bytes(4 << 20))
    parsed = parse_header(stream, size)
    assert unpack_strings(parsed.packed_tokens)[-1] == b"token151935"
    assert parsed.needed_size == size
    assert stream.tell() < len(header) + 4099


@quick
@given(st.integers(0, SIZE - 1) | st.integers(0, len(HEADER)))
def test_a_file_cut_anywhere_is_called_incomplete(length):
    with pytest.raises(InputError, match="incomplete" if length else "empty"):
        parse_header(io.BytesIO(HEADER[:length]), length)


def answer_or_refuse(header, size):
    with suppress(InputError):
        model = describe_model([parse_header(io.BytesIO(header), size)], Path("altered.gguf"))
        asked = Question(model, None, LoadSettings(ModelSettings(model.path)), (*cards("RTX 3090"), host()))
        assert make_report(asked, None).verdict.plan.context > 0


@quick
@given(st.lists(st.tuples(st.integers(0, len(HEADER) - 8), st.binary(min_size=1, max_size=8)), max_size=3))
def test_altered_bytes_give_an_answer_or_a_refusal_and_nothing_else(changes):
    altered = bytearray(HEADER)
    for position, replacement in changes:
        altered[position : position + len(replacement)] = replacement
    answer_or_refuse(bytes(altered), SIZE)


ODD_VALUES = st.sampled_from([0, 1, 7, 2**32 - 1, "text", 1.5, True, [], [0], [-1, 3], [True], ["a"]])
HYBRID = hybrid(4, 256, 512, 20)


@quick
@given(st.dictionaries(st.sampled_from(sorted({*HYBRID.keys, *BLUEPRINT.keys})), ODD_VALUES, max_size=4))
def test_odd_metadata_gives_an_answer_or_a_refusal_and_nothing_else(keys):
    for blueprint in (HYBRID, BLUEPRINT):
        answer_or_refuse(*header_bytes(blueprint.but(keys)))


def start(tensors, keys):
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, keys)


@pytest.mark.parametrize(
    "header",
    [
        start(reader.MAX_TENSORS + 1, 0),
        start(0, reader.MAX_KEYS + 1),
        start(0, 1) + struct.pack("<Q", reader.MAX_NAME_BYTES + 1),
        start(0, 1) + struct.pack("<QcIQ", 1, b"k", 8, reader.MAX_STRING_BYTES + 1),
        start(0, 1) + struct.pack("<QcIIQ", 1, b"k", 9, 8, reader.MAX_ARRAY_ITEMS + 1),
        start(0, 1) + struct.pack("<QcIIQQ", 1, b"k", 9, 8, 5000, 2**64 - 1),
    ],
)
def test_a_count_past_its_limit_is_refused_without_reading_on(header):
    with pytest.raises(InputError, match=r"damaged.*limit"):
        parse_header(io.BytesIO(header + bytes(256)), 2**40)


def test_a_format_that_llama_cpp_has_dropped_is_named():
    header, size = header_bytes(SMALL.but(tensors={"last": ("F32", (32,))}, tokens=made_up_tokens(3)))
    with pytest.raises(InputError, match=r"type 31.*Q4_K_M"):
        parse_header(io.BytesIO(header[:-12] + struct.pack("<IQ", 31, 0)), size)

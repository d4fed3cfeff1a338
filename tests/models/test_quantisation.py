import pytest

from outrider.models.gguf.header import Header, Tensor
from outrider.models.gguf.quantisation import quantisation_of

Q4_K_M, Q3_K_L, NONE = 15, 13, 0


@pytest.mark.parametrize(
    ("stem", "file_type", "formats", "row", "expected"),
    [
        ("m", Q4_K_M, "Q4_K Q4_K Q6_K", 512, "Q4_K_M"),
        ("m", Q4_K_M, "Q5_0 Q5_0 Q8_0", 576, "Q4_K_M"),
        ("m", Q3_K_L, "Q3_K Q5_K Q5_K", 512, "Q3_K_L"),
        ("m.q4_k_s", NONE, "Q4_K Q4_K Q5_K", 512, "Q4_K_S"),
        ("m-UD-Q2_K_XL", Q4_K_M, "Q2_K IQ3_XXS Q2_K Q4_K", 512, "UD-Q2_K_XL"),
        ("m-UD-Q4_K_XL", Q4_K_M, "Q4_K Q5_K Q5_K", 512, "UD-Q4_K_XL"),
        ("m-Q6_K_L", 18, "Q6_K Q6_K", 512, "Q6_K_L"),
        ("renamed", Q4_K_M, "Q2_K Q2_K Q4_K", 512, "Q2_K"),
        ("m-Q8_0", Q4_K_M, "Q4_K Q4_K Q6_K", 512, "Q4_K_M"),
        ("m-UD-Q8_K_XL", NONE, "Q2_K Q2_K Q4_K", 512, "Q2_K"),
        ("m-Q4_K_M", Q4_K_M, "Q4_0 Q4_0 Q4_1", 512, "Q4_0"),
        ("m-Q4_K_M", Q4_K_M, "F16 F16", 576, "F16"),
    ],
)
def test_the_name_and_the_header_count_only_where_the_tensors_agree(stem, file_type, formats, row, expected):
    tensors = [Tensor("token_embd.weight", (row, 10**5), "Q8_0", 0, 0)]
    tensors += [Tensor("blk.0.ffn_up.weight", (row, 64), each, 0, 0) for each in formats.split()]
    header = Header({"general.file_type": file_type}, tuple(tensors), 0, 0, 0, b"")
    assert quantisation_of(header, stem) == expected

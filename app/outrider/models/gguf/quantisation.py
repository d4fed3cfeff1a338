"""What to call a file's quantisation. Its name and header only make claims: the tensors decide."""

import math
import re
from collections import Counter

from outrider.models.gguf.header import Header, Tensor
from outrider.models.gguf.tensor_types import MIXTURE_NAMES, TENSOR_TYPES

_TAG = re.compile(r"(?<![A-Z0-9])(UD-)?([IT]?Q\d(_[A-Z01]+)+)(?=$|[-. ])")
_LLAMA_CPPS_OWN = {*MIXTURE_NAMES.values(), *(each.name for each in TENSOR_TYPES.values())}
_FAMILY = re.compile(r"IQ\d|Q\d_K")
_K_BLOCK = 256  # a row of another length cannot have a K or I format, and is given a wider one


def quantisation_of(header: Header, stem: str) -> str:
    """A mixture's name if the tensors bear it out, and otherwise the format of most of the weights."""
    matrices = [each for each in header.tensors if len(each.dimensions) > 1]
    # The embeddings are kept wider, and can outweigh all the rest of a small model.
    matrices = [each for each in matrices if each.name.startswith("blk.")] or list(header.tensors)
    weights: Counter[str] = Counter()
    for each in matrices:
        weights[each.type_name] += math.prod(each.dimensions)
    commonest = weights.most_common(1)[0][0]

    named = next((match[0] for match in reversed(list(_TAG.finditer(stem.upper())))), "")
    # A publisher's own recipe, such as UD-Q2_K_XL, picks freely among the neighbouring widths.
    is_recipe = bool(named) and named not in _LLAMA_CPPS_OWN
    is_near = abs(_bits(commonest) - _bits(named)) <= 1
    if is_recipe and (is_near or _is_mixture(named.removeprefix("UD-"), matrices)):
        return named
    claims = (MIXTURE_NAMES.get(header.number("general.file_type"), ""), named)
    return next((each for each in claims if _is_mixture(each, matrices)), commonest)


def _is_mixture(name: str, matrices: list[Tensor]) -> bool:
    """In each of llama.cpp's, a good part has the format that it is named after, and little is narrower."""
    if not (family := _FAMILY.match(name)):
        return False
    own = narrower = total = 0
    for each in matrices:
        size, bits = math.prod(each.dimensions), _bits(each.type_name)
        stands_in = each.dimensions[0] % _K_BLOCK != 0 and _bits(name) <= bits <= 8
        own += size * (stands_in or each.type_name.startswith(family[0]))
        narrower += size * (bits < _bits(name))
        total += size
    return narrower < total / 4 <= own


def _bits(name: str) -> int:
    """As its name gives them: 4 for IQ4_XS and for MXFP4."""
    digits = re.search(r"\d+", name)
    return int(digits[0]) if digits else 0

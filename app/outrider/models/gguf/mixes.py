"""The number format that llama.cpp's quantiser gives each matrix, for the usual quantisations."""

from dataclasses import dataclass

# Largest first, each with the format of most of its matrices.
QUANTISATIONS = {
    "F16": "F16",
    "BF16": "BF16",
    "Q8_0": "Q8_0",
    "Q6_K": "Q6_K",
    "Q5_K_M": "Q5_K",
    "Q5_K_S": "Q5_K",
    "Q4_K_M": "Q4_K",
    "Q4_K_S": "Q4_K",
    "Q4_0": "Q4_0",
    "IQ4_XS": "IQ4_XS",
    "Q3_K_L": "Q3_K",
    "Q3_K_M": "Q3_K",
    "Q3_K_S": "Q3_K",
    "Q2_K": "Q2_K",
}

# These formats come in blocks of 256 values. A row of any other length gets the format on the right.
_SHORT_BLOCKS = {
    "Q2_K": "Q4_0",
    "Q3_K": "Q4_0",
    "Q4_K": "Q5_0",
    "Q5_K": "Q5_1",
    "Q6_K": "Q8_0",
    "IQ4_XS": "IQ4_NL",
}


@dataclass(frozen=True, slots=True)
class Mix:
    quantisation: str
    blocks: int
    heads_per_key: int

    def format_of(self, matrix: str, row: int, block: int = 0) -> str:
        """`matrix` is a name such as "attn_v" or "output", and `row` is its first dimension."""
        usual = QUANTISATIONS[self.quantisation]
        if usual in ("F16", "BF16", "Q8_0"):
            return usual
        chosen = self._wider(matrix, block) or usual
        if matrix == "attn_v" and self.blocks == 80 and chosen in ("Q3_K", "Q4_K"):  # as in Llama 70B
            chosen = "Q5_K"
        return _SHORT_BLOCKS.get(chosen, chosen) if row % 256 else chosen

    def _wider(self, matrix: str, block: int) -> str | None:
        eighth, grouped = self.blocks // 8, self.heads_per_key >= 4
        favoured = block < eighth or block >= 7 * self.blocks // 8 or (block - eighth) % 3 == 2
        match matrix.removesuffix("_exps"), self.quantisation:
            case "output", _:
                return "Q6_K"
            case "attn_v" | "ffn_down", "Q4_K_M" | "Q5_K_M" if favoured:
                return "Q6_K"
            case "attn_v" | "ffn_down" | "attn_output", "Q3_K_L":
                return "Q5_K"
            case "attn_v", "Q4_K_S" if block < 4:
                return "Q5_K"
            case "attn_v", "IQ4_XS" if grouped:
                return "Q5_K"
            case "ffn_down", "Q4_K_S" if block < eighth:
                return "Q5_K"
            case "attn_v", "Q3_K_M" if block < 2:
                return "Q5_K"
            case "ffn_down", "Q3_K_M" if block < self.blocks // 16:
                return "Q5_K"
            case "attn_v" | "ffn_down" | "attn_output", "Q3_K_M":
                return "Q4_K"
            case "attn_v", "Q2_K" if grouped:
                return "Q4_K"
            case "attn_v" | "ffn_down" | "attn_output", "Q2_K":
                return "Q3_K"
        return None

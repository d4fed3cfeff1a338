"""Sizes as the user reads them."""

MIB = 1 << 20
GIB = 1 << 30


def mib(size: float) -> float:
    return round(size / MIB, 2)


def size_text(size: float) -> str:
    if size >= 1000 * MIB:
        return f"{size / GIB:.1f} GiB"
    return f"{size / MIB:.1f} MiB" if 0 < size < 10 * MIB else f"{size / MIB:.0f} MiB"

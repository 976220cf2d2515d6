"""The cost ratios that Gómez Hidalgo (2002) compares, and their codes in classifier names."""

from math import inf

_ABOVE_ONE = (5, *range(10, 100, 10), *range(100, 1001, 100))

COST_RATIOS: tuple[float, ...] = (
    *(1 / ratio for ratio in reversed(_ABOVE_ONE)),
    1.0,
    *(float(ratio) for ratio in _ABOVE_ONE),
)
"""The cost of a false positive over that of a false negative, from 1/1000 to 1000."""


def ratio_code(ratio: float) -> str:
    """The end of a name such as SVWE200 or PAMCi040, where "i" means the inverse."""
    return f"i{1 / ratio:03g}" if ratio < 1 else f"{ratio:03g}"


def check_ratio(ratio: float) -> None:
    if not 0 < ratio < inf:
        raise ValueError(f"cost_ratio is {ratio}; it must be a positive number.")

"""[costs]: what mistakes cost at this site."""

import math

from ubefilter.config.section import Section

DEFAULT_COST_RATIO = 9.0


def check_cost_ratio(name: str, value: float | None) -> None:
    if value is not None and not 0 < value < math.inf:
        raise ValueError(
            f"the {name} must be a number above 0, not {value:g}. "
            "9 means that one good message tagged costs as much as 9 spam missed."
        )


def _check_share(name: str, value: float, allowed: bool) -> None:
    if not allowed:
        hint = f" For {value:g}%, write {value / 100:g}." if 1 <= value < 100 else ""
        raise ValueError(f"the {name} must lie between 0 and 1, not {value:g}.{hint}")


class Costs(Section, frozen=True):
    """An unset key means the default in `train`, and the model's own value everywhere else."""

    cost_ratio: float | None = None
    """The cost of tagging a good message, over that of missing a spam."""
    reject_cost_ratio: float | None = None
    """The cost of rejecting a good message, over that of accepting a spam."""
    spam_rate: float | None = None
    """The share of spam in incoming mail."""
    max_fp_rate: float | None = None
    """Tag as much spam as this false-positive rate allows, in place of a cost ratio."""

    def __post_init__(self) -> None:
        check_cost_ratio("cost ratio", self.cost_ratio)
        check_cost_ratio("reject cost ratio", self.reject_cost_ratio)
        if self.spam_rate is not None:
            _check_share("spam rate", self.spam_rate, 0 < self.spam_rate < 1)
        if self.max_fp_rate is not None:
            allowed = 0 <= self.max_fp_rate < 1
            _check_share("maximum false-positive rate", self.max_fp_rate, allowed)
        if self.cost_ratio is not None and self.max_fp_rate is not None:
            raise ValueError(
                "a cost ratio and a maximum false-positive rate each pick the tagging point. "
                "Give only one."
            )

"""Searching one field for the patterns of many rules."""

import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from ubefilter.config.rule_fields import SPAMASSASSIN
from ubefilter.config.rules import Rule, pattern_options
from ubefilter.errors import UbefilterError
from ubefilter.policy.rule_budget import STEP_SECONDS, RuleBudget, Search, Text
from ubefilter.policy.rule_fields import is_running_text

PATTERNS_AT_ONCE = 2000

_ESCAPE = re.compile(r"\\.")
_AT_EACH_LINE = {r"\A": "^", r"\z": "$"}


class Patterns:
    """An RE2 filter looks for all the patterns' fixed strings in one pass, and then only those that
    could match are tried. One `re2.Set` of whole patterns is ten times slower as soon as they have
    gaps like `.*`. RE2 checks here that the pass fits its memory, so it cannot fail on a message.

    SpamAssassin tries a pattern on each piece of a field alone. That would be slow here, so it is
    done only for a pattern that is found in all the pieces together.
    """

    def __init__(self, field: str, rules: Sequence[Rule]) -> None:
        import re2

        self._names = [rule.name for rule in rules]
        self._filter, options = re2.Filter(), pattern_options()
        options.never_nl = not is_running_text(field)
        sources = [rule.pattern(field) for rule in rules]
        self._by_piece = sources if field.startswith(SPAMASSASSIN) else []
        for source in map(_anchored_at_lines, sources) if self._by_piece else sources:
            self._filter.Add(f"(?m){source}", options)
        self._filter.Compile()
        self._patterns = [self._filter.re(at) for at in range(len(rules))]
        self._sizes = [each.programsize for each in self._patterns]
        self._for_pieces: dict[int, Any] = {}

    def searches(self, text: Text, budget: RuleBudget) -> Iterator[Search]:
        """For the patterns that may match. Where all of them fit the budget, RE2 tries them now."""
        found = self._filter.Match(text.whole, potential=True) or ()
        steps = len(text.whole) * sum(self._sizes[at] for at in found)
        if is_quick := budget.affords(steps * STEP_SECONDS):
            found = found and (self._filter.Match(text.whole) or ())
        for at in found:
            name, pattern, size = self._names[at], self._patterns[at], self._sizes[at]
            if self._by_piece:
                yield Search(name, text, partial(self._is_in_a_piece, at), size)
            elif is_quick:
                yield Search(name, text, lambda _: True, instructions=0)
            else:
                yield Search(name, text, partial(_is_in, pattern), size)

    def _is_in_a_piece(self, at: int, text: Text) -> bool:
        if not (found := self._patterns[at].search(text.whole)):
            return False
        if at not in self._for_pieces:
            import re2

            self._for_pieces[at] = re2.compile(self._by_piece[at], pattern_options())
        # No earlier piece can hold a match.
        first = bisect(text.starts, found.start()) - 1
        return any(map(self._for_pieces[at].search, text.pieces[first:]))


def compile_patterns(field: str, rules: Sequence[Rule]) -> list[Patterns]:
    import re2

    if len(rules) <= PATTERNS_AT_ONCE:
        try:
            return [Patterns(field, rules)]
        except re2.error as error:
            if len(rules) == 1:
                raise UbefilterError(
                    f"the pattern of the rule {rules[0].name} is too large. Split it."
                ) from error
    half = len(rules) // 2
    return compile_patterns(field, rules[:half]) + compile_patterns(field, rules[half:])


def _anchored_at_lines(source: str) -> str:
    return _ESCAPE.sub(lambda escape: _AT_EACH_LINE.get(escape[0], escape[0]), source)


def _is_in(pattern: Any, text: Text) -> bool:
    return pattern.search(text.whole) is not None

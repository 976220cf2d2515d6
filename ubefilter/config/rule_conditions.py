"""A rule's `when`: logic and arithmetic over other rules, each of which counts 1 if it matched."""

import operator
import re
from collections.abc import Callable, Container
from typing import NoReturn, TypeAlias

from msgspec import Struct

NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]*"
MAX_NESTING = 30

Term: TypeAlias = Callable[[Container[str]], float]

_TOKEN = re.compile(rf"{NAME}|\.[0-9]+|&&|\|\||[<>=!]=|\S")
_NUMBER = re.compile(r"[0-9]+\.?[0-9]*|\.[0-9]+")
_WORDS = ("and", "or", "not")
_EITHER: dict[str, Callable[[float, float], float]] = dict.fromkeys(
    ("or", "||"), lambda left, right: left or right
)
_BOTH: dict[str, Callable[[float, float], float]] = dict.fromkeys(
    ("and", "&&"), lambda left, right: left and right
)
# From the loosest to the tightest, as in Perl, so that SpamAssassin's meta rules keep their sense.
_LEVELS: tuple[dict[str, Callable[[float, float], float]], ...] = (
    _EITHER,
    _BOTH,
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul},
)
_LEVEL_OF_NOT = 2
"""The word takes a whole comparison, as people read it, while `!` takes one name."""


class Condition(Struct, frozen=True):
    names: frozenset[str]
    value: Term
    """Of the names that matched. The condition holds unless it is 0."""


def is_rule_name(text: str) -> bool:
    return bool(re.fullmatch(NAME, text)) and not _NUMBER.fullmatch(text) and text not in _WORDS


def parse_condition(text: str) -> Condition:
    parser = _Parser(text)
    value = parser.expression(level=0, depth=0)
    if parser.tokens:
        parser.refuse("an operator")
    return Condition(frozenset(parser.names), value)


class _Parser:
    def __init__(self, text: str) -> None:
        self.tokens: list[str] = _TOKEN.findall(text)[::-1]
        self.names: set[str] = set()

    def expression(self, level: int, depth: int) -> Term:
        if depth > MAX_NESTING:
            raise ValueError(f"the condition is nested more than {MAX_NESTING} deep.")
        if level == len(_LEVELS):
            return self._operand(depth)
        if level == _LEVEL_OF_NOT and self._take("not"):
            negated = self.expression(level, depth + 1)
            return lambda matched: not negated(matched)
        first, rest = self.expression(level + 1, depth), []
        while self.tokens and self.tokens[-1] in _LEVELS[level]:
            rest.append((_LEVELS[level][self.tokens.pop()], self.expression(level + 1, depth)))

        def value(matched: Container[str]) -> float:
            total = first(matched)
            for apply, term in rest:
                total = apply(total, term(matched))
            return total

        return value if rest else first

    def _operand(self, depth: int) -> Term:
        if self._take("("):
            inner = self.expression(0, depth + 1)
            if not self._take(")"):
                self.refuse("a closing bracket")
            return inner
        if self._take("!"):
            negated = self.expression(len(_LEVELS), depth + 1)
            return lambda matched: not negated(matched)
        if self._take("-"):
            negative = self.expression(len(_LEVELS), depth + 1)
            return lambda matched: -negative(matched)
        if self.tokens and _NUMBER.fullmatch(self.tokens[-1]):
            number = float(self.tokens.pop())
            return lambda matched: number
        if not self.tokens or not is_rule_name(self.tokens[-1]):
            self.refuse("a rule's name")
        name = self.tokens.pop()
        self.names.add(name)
        return lambda matched: name in matched

    def _take(self, token: str) -> bool:
        return self.tokens[-1:] == [token] and bool(self.tokens.pop())

    def refuse(self, wanted: str) -> NoReturn:
        found = repr(self.tokens[-1]) if self.tokens else "its end"
        raise ValueError(
            f"the condition needs {wanted} at {found}. "
            'Write one like "A and (B or not C)" or "A + B + C >= 2".'
        )

"""Errors for a TOML file that name the key at fault, and what the admin may have meant."""

import difflib
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, inspect

from ubefilter.config.spamassassin import counterpart

_TYPES = {
    "str": "text in quotes",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list in [brackets]",
    "object": "a table",
}


def entry_at_fault(tables: dict[str, Any], problem: str) -> str:
    """An entry's name finds it in a long list, where its number does not."""
    place = re.search(r" - at `\$\.(\w+)\[(\d+)\][^`]*`\Z", problem)
    entry = tables[place[1]][int(place[2])] if place else None
    name = entry.get("name") if isinstance(entry, dict) else None
    return f"in {name[:100]!r}, " if isinstance(name, str) else ""


def line_at_fault(text: str, problem: str) -> str:
    if not (place := re.search(r"at line (\d+), column (\d+)", problem)):
        return ""
    line = text.split("\n")[int(place[1]) - 1]
    shown = f"\nThe line is {line[:100]!r}."
    # With an equals sign, it is TOML, and the key may be ours.
    if (word := re.match(r"\s*([\w-]+)\s++(?!=)", line)) and (hint := _spamassassin_hint(word[1])):
        return f"{shown}{hint}"
    if problem.startswith("Cannot declare") and (header := re.match(r"\s*(\[[\w.]+\])", line)):
        return f"\n{header[1]} may stand only once. Move these keys under the first {header[1]}."
    if problem.startswith("Unescaped '\\'"):
        return f"{shown} Put text with backslashes in 'single quotes'."
    # Text pasted from a web page or a word processor brings these, and they look like ASCII.
    if not (char := line[int(place[2]) - 1 :][:1]).isascii():
        return f"{shown} Retype its {unicodedata.name(char, ascii(char)).lower()} in ASCII."
    return shown


def _spamassassin_hint(key: str) -> str:
    if advice := counterpart(key):
        return (
            f" {key} is a setting of SpamAssassin. {advice} "
            "`ubefilter import spamassassin` converts a whole file."
        )
    return ""


def reword(problem: str, kind: type[Struct]) -> str:
    problem, _, where = problem.partition(" - at `$.")
    where = where.rstrip("`")
    known, table = keys_of(kind), re.sub(r"\[\d+\]", "", where)
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        key = f"{where}.{unknown[1]}" if where else unknown[1]
        hint = _spamassassin_hint(unknown[1]) or _meant(unknown[1], table, list(known))
        return f"unknown key {key!r}.{hint}"
    if missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        problem = f"the key {missing[1]!r} is missing."
    elif value := re.fullmatch(r"Invalid enum value (.*)", problem, re.DOTALL):
        choices = _choices(known[table])
        problem = f"{value[1]} is not one of {', '.join(map(repr, choices))}."
    elif problem == "Expected `array`, got `object`" and _keys_in(table, list(known)):
        problem = f"write [[{table}]], with two brackets, above each entry."
    elif problem.startswith("Expected `"):
        words = re.sub(r"`([\w |]+?)( \| null)?`", lambda names: _kinds(names[1]), problem)
        problem = f"{words[0].lower()}{words[1:]}."
    return f"{where}: {problem}" if where else problem


def _meant(key: str, table: str, known: list[str]) -> str:
    """The same key in another table, else a like one in this table, else all that are there."""
    here = _keys_in(table, known)
    misplaced = [name for name in known if f".{name}".endswith(f".{key}")]
    close = [here[name] for name in difflib.get_close_matches(key.lower(), here, n=1)]
    if meant := misplaced or close:
        return f" Did you mean {meant[0]!r}?"
    return f" The keys there are {', '.join(here)}."


def _keys_in(table: str, known: list[str]) -> dict[str, str]:
    """The dotted name of each of the table's own keys."""
    return {name.rpartition(".")[2]: name for name in known if name.rpartition(".")[0] == table}


def _kinds(names: str) -> str:
    return " or ".join(_TYPES.get(name, name) for name in names.split(" | "))


def keys_of(kind: type[Struct]) -> dict[str, inspect.Type]:
    """Every key and table, by its dotted name."""
    return dict(_walk(inspect.type_info(kind), ""))


def _walk(info: inspect.Type, prefix: str) -> Iterator[tuple[str, inspect.Type]]:
    if isinstance(info, inspect.VarTupleType):
        yield from _walk(info.item_type, prefix)
    elif isinstance(info, inspect.StructType):
        for field in info.fields:
            yield prefix + field.encode_name, field.type
            yield from _walk(field.type, f"{prefix}{field.encode_name}.")


def _choices(info: inspect.Type) -> list[object]:
    if isinstance(info, inspect.VarTupleType):
        return _choices(info.item_type)
    if isinstance(info, inspect.UnionType):
        return [choice for each in info.types for choice in _choices(each)]
    return list(info.values) if isinstance(info, inspect.LiteralType) else []

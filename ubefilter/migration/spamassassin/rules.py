"""From header, body, uri and meta rules, with their scores, to `[[rules]]`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any

import re2

from ubefilter.config.rule_fields import SPAMASSASSIN
from ubefilter.config.rules import MAX_POINTS, Rule, pattern_options
from ubefilter.migration.spamassassin.lines import Line, NotCarried, Notes, first_word, is_user_file
from ubefilter.migration.spamassassin.metas import NAME, Metas
from ubefilter.migration.spamassassin.perl_patterns import Pattern, translate

KINDS = ("header", "body", "rawbody", "uri", "meta", "full", "mimeheader", "uri_detail")
KEYS = (*KINDS, "score", "describe", "tflags", "replace_rules")

_SCORE = re.compile(r"-?\d+(\.\d+)?|\(-?\d+(\.\d+)?\)", re.ASCII)
_HEADER_TEST = re.compile(r"([\w.-]+)((?::\w*)*)\s*([=!])~\s*(.+)", re.ASCII)
_FORMS = ("", ":raw", ":addr", ":name")
_CAPITALS_ONLY = ("ALL", "MESSAGEID")
_NO_HEADERS = (
    *("body", "rawbody", "uri", "mimeheader", "all", "messageid"),
    *("link", "headers", "attachment", "envelope-sender", "envelope-recipient"),
)
_ABOUT_A_FILE = re.compile(r"name|\\\.|\[\.\]|(?:application|image|audio|video)\b", re.IGNORECASE)
_ABOUT_MORE = re.compile(
    r"charset|boundary|inline|size|date|format|method|multipart|text\b|name\\\*|=\\\?|\\n(?!\?\$)",
    re.IGNORECASE,
)
_AT_AN_END = re.compile(r"(?<![\[\\])\^|(?<!\\)\$|\\[Azn]")
_COMPUTED_HEADER = re.compile(
    r"all-.*|x-spam-relays-.*|x-relay-countries.*|x-languages|x-asn.*|x-spam-asn"
)


@dataclass(slots=True)
class _Source:
    """What the files say about one name. Its lines may come in any order."""

    definition: Line | None = None
    others: list[Line] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    description: str = ""
    flags: tuple[str, ...] = ()
    has_templates: bool = False
    caveats: list[str] = field(default_factory=list)
    """How it may match other mail than it did, also by way of the rules that it uses."""


class RuleImport:
    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._sources: defaultdict[str, _Source] = defaultdict(_Source)
        self._metas = Metas()
        self.uses_bayes = True
        self.allows_user_rules = False

    def add(self, line: Line) -> None:
        if line.key == "replace_rules":
            for name in line.value.split():
                self._sources[name].has_templates = True
            raise NotCarried("Patterns with <TAG> templates have no counterpart.")
        name, rest = first_word(line.value)
        if not rest:
            raise NotCarried("It needs a rule's name and a value.")
        if not NAME.fullmatch(name):
            raise NotCarried("A name is letters, digits and underscores, with no digit first.")
        source = self._sources[name]
        if line.key in KINDS:
            if source.definition:
                self._notes.leave_out(source.definition, f"{line.place} defines the rule again.")
            source.definition = line
            return
        if line.key == "score":
            source.scores = _scores(rest, source.scores)
        elif line.key == "describe":
            source.description = rest
        else:
            source.flags = tuple(rest.split())
        source.others.append(line)

    def finish(self) -> list[tuple[Line, Rule]]:
        """The rules that carry over, in the order of the files."""
        rules: dict[str, Rule] = {}
        reasons: dict[str, str] = {}
        for name in self._in_order():
            try:
                rules[name] = self._convert(name, rules)
            except NotCarried as reason:
                reasons[name] = str(reason)
        wanted = {name for name, rule in rules.items() if rule.has_effect}
        written_out: set[str] = set()
        for name, rule in reversed(rules.items()):
            if name in wanted:
                wanted.update(NAME.findall(rule.when or ""))
            if name in wanted or name in written_out:
                written_out.update(self._metas.operands.get(name, ()))
            else:
                reasons[name] = "No rule that was carried over uses it."
        carried = []
        for name, source in self._sources.items():
            if source.definition and name in wanted:
                carried.append((source.definition, rules[name]))
                for caveat in dict.fromkeys(source.caveats):
                    self._notes.inexact.setdefault(caveat, []).append(name)
                continue
            if name in written_out:
                continue
            why = (
                f"{name} is not defined in these files, and SpamAssassin's own rules are not here."
            )
            if source.definition:
                circle = "It depends on a circle of meta rules."
                self._notes.changed.pop(source.definition, None)
                self._notes.leave_out(source.definition, reasons.get(name, circle))
                why = f"The rule {name} was left out."
            for line in source.others:
                self._notes.leave_out(line, why)
        return sorted(carried, key=lambda each: each[0].order)

    def _in_order(self) -> Iterator[str]:
        """Each defined name after those that it uses. Those caught in a circle never come."""
        defined = {name: each.definition for name, each in self._sources.items() if each.definition}
        sorter: TopologicalSorter[str] = TopologicalSorter()
        for name, line in defined.items():
            used = NAME.findall(first_word(line.value)[1]) if line.key == "meta" else []
            sorter.add(name, *(each for each in used if each in defined))
        with suppress(CycleError):
            sorter.prepare()
        while ready := sorter.get_ready():
            yield from ready
            sorter.done(*ready)

    def _score(self, name: str) -> float:
        scores = self._sources[name].scores if name in self._sources else []
        if not scores:
            is_nice = name in self._sources and "nice" in self._sources[name].flags
            return (0.01 if name.startswith("T_") else 1.0) * (-1 if is_nice else 1)
        # The four are for: neither network tests nor Bayes, network tests, Bayes, and both.
        return scores[3 if self.uses_bayes else 1]

    def _convert(self, name: str, carried: dict[str, Rule]) -> Rule:
        source, score = self._sources[name], self._score(name)
        line = source.definition
        assert line is not None
        test = first_word(line.value)[1]
        if score == 0:
            raise NotCarried("Its score of 0 turns it off.")
        if source.has_templates:
            raise NotCarried("Its pattern has <TAG> templates, which have no counterpart.")
        if re.match("(rbl)?eval:", test):
            raise NotCarried("It calls SpamAssassin's own code.")
        try:
            is_meta = line.key == "meta"
            keys = self._meta(name, test, carried) if is_meta else self._test(line, source)
            if not name.startswith("__"):
                keys["points"] = min(max(score, -MAX_POINTS), MAX_POINTS)
            rule = Rule(name=name, description=source.description, **keys)
        except ValueError as error:
            raise NotCarried(f"Here, {error}") from error
        if rule.has_effect and abs(score) > MAX_POINTS:
            self._notes.change(line, f"Its score is cut to {rule.points:g}, which still decides.")
        if "multiple" in source.flags and not is_meta:
            self._metas.counting.add(name)
            if rule.has_effect:
                self._notes.change(line, "It scores once, however often it matches.")
        if is_user_file(line.path) and not self.allows_user_rules:
            self._notes.change(line, "Without allow_user_rules, spamd never ran it. Now it runs.")
        return rule

    def _meta(self, meta: str, test: str, carried: dict[str, Rule]) -> dict[str, Any]:
        source = self._sources[meta]

        def operand(found: re.Match[str]) -> str:
            name = found[0]
            if self._score(name) == 0:
                return "0"
            if name not in carried:
                is_defined = name in self._sources and self._sources[name].definition
                fate = "was left out" if is_defined else "is not defined in these files"
                raise NotCarried(f"It uses {name}, which {fate}.")
            source.caveats = list(dict.fromkeys(source.caveats + self._sources[name].caveats))
            return name

        return {"when": self._metas.condition(meta, NAME.sub(operand, test))}

    def _test(self, line: Line, source: _Source) -> dict[str, Any]:
        test = first_word(line.value)[1]
        negate, names = False, [line.key]
        if line.key == "header":
            names[0], pattern, negate = _header(test)
        elif line.key == "mimeheader":
            names[0], pattern = _mime_header(test, source.flags)
        elif line.key in ("body", "rawbody", "uri"):
            pattern = translate(test)
            # There, the subject is the body's first line.
            if line.key == "body" and "nosubject" not in source.flags:
                names.insert(0, "subject")
        else:
            raise NotCarried(f"Rules of the kind {line.key} have no counterpart.")
        if "m" in pattern.flags and "^" in pattern.body and _finds(pattern, "\0\n", at=2):
            raise NotCarried("Its ^ would also hold after the last line here, and always match.")
        source.caveats = [*pattern.caveats, *_caveats_of_field(names[-1], pattern)]
        fields = tuple(SPAMASSASSIN + name for name in names)
        named = fields[0] if len(fields) == 1 else fields
        return {"field": named, "matches": str(pattern), "negate": negate}


def _caveats_of_field(name: str, pattern: Pattern) -> Iterator[str]:
    """Where the text is SpamAssassin's for ordinary mail only."""
    if name == "uri":
        yield "SpamAssassin makes more forms of an unusual link, such as one with a numeric host."
    elif name.endswith((":addr", ":name")):
        yield "A malformed address may be split differently."
    elif name == "body" and _AT_AN_END.search(pattern.body):
        yield "In HTML, a space at either end of a paragraph may differ."


def _scores(text: str, earlier: list[float]) -> list[float]:
    words = text.split()
    if len(words) not in (1, 4) or not all(map(_SCORE.fullmatch, words)):
        raise NotCarried("SpamAssassin ignores it too: it needs one number or four, such as 2.5.")
    scores = [float(word.strip("()")) for word in words] * (4 // len(words))
    if "(" not in text:
        return scores
    if not earlier:
        raise NotCarried("It is relative to a score that is not in these files.")
    return [round(old + change, 6) for old, change in zip(earlier, scores, strict=True)]


def _header(test: str) -> tuple[str, Pattern, bool]:
    if exists := re.fullmatch(r"exists:([\w.-]+):?", test, re.ASCII):
        pattern = Pattern("s", ".")
        if exists[1].lower() == "envelopefrom":
            pattern.caveats.append("The empty sender of a bounce counts as missing.")
        return _field(exists[1], ""), pattern, False
    test, has_default, default = test.partition("[if-unset:")
    if not (parts := _HEADER_TEST.fullmatch(test.strip())):
        raise NotCarried("It is not of the form `Header =~ /pattern/` or `exists:Header`.")
    name, pattern = _field(parts[1], parts[2].rstrip(":")), translate(parts[4])
    # Only a header that is missing gives no text at all. There, the default takes its place.
    if has_default:
        if_missing = _finds(pattern, default.strip().removesuffix("]"))
        if _finds(pattern, "") and not if_missing:
            raise NotCarried("It matches an empty text but not its default. Use `exists` too.")
        if if_missing:
            pattern.body = rf"(?:{pattern.body})|\A\z"
    return name, pattern, parts[3] == "!"


def _field(header: str, form: str) -> str:
    name = header.lower()
    if _COMPUTED_HEADER.fullmatch(name):
        raise NotCarried(f"{header} is worked out by SpamAssassin, and is not in the message.")
    if name in _NO_HEADERS and header not in _CAPITALS_ONLY:
        raise NotCarried(f"Here the field {name} is not a header. Search in `headers`.")
    if form not in _FORMS or (name in ("all", "envelopefrom") and form == ":name"):
        raise NotCarried(f"The modifier {form} has no counterpart.")
    return name + form


def _mime_header(test: str, flags: tuple[str, ...]) -> tuple[str, Pattern]:
    """Only a test of an attachment's name or type fits."""
    parts = _HEADER_TEST.fullmatch(test)
    if parts and parts[1].lower() in ("content-type", "content-disposition") and parts[3] == "=":
        pattern = translate(parts[4].partition("[if-unset:")[0].strip())
        is_plain = not any(flag.startswith(("range", "concat")) for flag in flags)
        if is_plain and _ABOUT_A_FILE.search(pattern.body) and not _ABOUT_MORE.search(pattern.body):
            pattern.caveats.append("Only an attachment's type and decoded name are seen.")
            return f"mimeheader:{parts[1].lower()}", pattern
    raise NotCarried("Of a part's headers, rules see only an attachment's name and type.")


def _finds(pattern: Pattern, text: str, at: int = 0) -> bool:
    try:
        return re2.compile(str(pattern), pattern_options()).search(text, at) is not None
    except re2.error:
        return False  # Making the rule reports it.

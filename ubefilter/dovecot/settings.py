"""Dovecot's settings, as its own doveconf reports them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ubefilter.dovecot.programs import config_option, run
from ubefilter.mailboxes.roles import Role

_WORD = re.compile(r'"(?:\\.|[^"\\])*"|[^\s,]+')
_SETTING = re.compile(r'("(?:\\.|[^"\\])*"|[^\s=#]+) =(.*)')


class Block:
    """The settings between one pair of braces, or those of the whole file."""

    def __init__(self, kind: str = "", label: str = "") -> None:
        self.kind, self.label = kind, label
        self.values: dict[str, str] = {}
        self.children: list[Block] = []

    def get(self, key: str, default: str = "") -> str:
        return unquoted(self.values.get(key, "")) or default

    def blocks(self, kind: str) -> list["Block"]:
        return [each for each in self.children if each.kind == kind]

    def walk(self) -> Iterator["Block"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def over(self, defaults: "Block") -> "Block":
        """With the settings of `defaults` where it has none."""
        if defaults is self:
            return self
        both = Block(self.kind, self.label)
        own = {*self.values, *(each.kind for each in self.children)}
        both.values = {k: v for k, v in defaults.values.items() if k not in own} | self.values
        both.children = self.children + [x for x in defaults.children if x.kind not in own]
        return both

    def words(self, key: str) -> list[str]:
        """A list. Where 2.4 gives it as changes in a block, they come as +WORD and -WORD."""
        changes = [
            "+-"[value == "no"] + word
            for block in self.blocks(key)
            for word, value in block.values.items()
        ]
        return [*map(unquoted, _WORD.findall(self.get(key))), *changes]

    def lists(self, key: str, word: str) -> bool:
        return word.lower() in (each.lower().removeprefix("+") for each in self.words(key))


@dataclass(frozen=True, slots=True)
class Folder:
    """A folder of every user's."""

    name: str
    namespace: Block | None
    """None if the settings have no namespace."""
    block: Block | None = None
    """Its settings, if it has any."""

    @property
    def full_name(self) -> str:
        return (self.namespace.get("prefix") if self.namespace else "") + self.name

    def has_role(self, role: Role) -> bool:
        """Whether it has that special-use mark (RFC 6154)."""
        return bool(self.block and self.block.lists("special_use", f"\\{role}"))


@dataclass(frozen=True, slots=True)
class Settings:
    """Those that apply to one protocol."""

    top: Block
    version: str = ""
    """The release, such as 2.3.19.1."""

    @property
    def sieve(self) -> Block:
        """Where Pigeonhole's settings are."""
        return next(iter(self.top.blocks("plugin")), self.top)

    @property
    def namespaces(self) -> list[Block]:
        return [each for each in self.top.blocks("namespace") if each.get("disabled") != "yes"]

    def folders(self) -> Iterator[Folder]:
        """Those that the settings name in users' own namespaces, the main namespace first."""
        own: list[Block | None] = [*self._own_namespaces()]
        for namespace in own or [None]:
            for block in self._mailboxes(namespace):
                yield Folder(block.get("name", block.label), namespace, block)

    def _mailboxes(self, namespace: Block | None) -> list[Block]:
        """Blocks with one label are one folder.

        In 2.4, those outside any namespace count in each, and a group of defaults shows as a
        namespace within its own.
        """
        places = [x for x in namespace.walk() if x.label == namespace.label] if namespace else []
        merged: dict[str, Block] = {}
        for block in (x for each in (*places, self.top) for x in each.blocks("mailbox")):
            merged[block.label] = merged.get(block.label, block).over(block)
        return list(merged.values())

    def junk_folder(self, in_use: str = "") -> Folder:
        """Where spam is filed: the marked folder, else the one `in_use` for it, else Junk."""
        if marked := [each for each in self.folders() if each.has_role(Role.JUNK)]:
            main = [each for each in marked if each.namespace is marked[0].namespace]
            return min(main, key=lambda each: (not _always_exists(each), each.name != "Junk"))
        namespace = next(iter(self._own_namespaces()), None)
        name = in_use.removeprefix(namespace.get("prefix") if namespace else "") or "Junk"
        own = [each for each in self.folders() if each.namespace is namespace]
        # A block of ours with the same label would rename the site's folder.
        found = [x for x in own if x.name == name] or [
            x for x in own if x.block and x.block.label == name
        ]
        return found[0] if found else Folder(name, namespace)

    def mail_accounts(self) -> list[str]:
        """The names or numbers of the accounts that the settings give mail to."""
        found = [self.top.get("mail_uid")]
        for block in (each for userdb in self.top.blocks("userdb") for each in userdb.walk()):
            found += [block.get("uid"), block.get("uid:default")]
            found += re.findall(r"\buid=([\w.-]+)(?!\S)", " ".join(block.values.values()))
        return [each for each in dict.fromkeys(found) if re.fullmatch(r"[\w.-]+", each)]

    def foreign_prefixes(self) -> tuple[str, ...]:
        """How the names of shared, public and virtual folders start."""
        own = self._own_namespaces()
        prefixes = (each.get("prefix") for each in self.namespaces if each not in own)
        return tuple(filter(None, (re.split(r"[%$]", each)[0] for each in prefixes)))

    def _own_namespaces(self) -> list[Block]:
        """A hidden one is there for old clients, or only to hold an mbox as the inbox."""
        own = [
            each
            for each in self.namespaces
            if each.get("type", "private") == "private"
            and not each.get("location", each.get("mail_driver")).startswith("virtual")
        ]
        return sorted(
            own,
            key=lambda each: (
                each.get("hidden") == "yes",
                each.get("list") == "no",
                each.get("inbox") != "yes",
                len(each.get("prefix")),
            ),
        )


def read_settings(config: Path | None, protocol: str) -> Settings:
    """Through doveadm, which is all that moving mail needs."""
    command = (*config_option(config), "config", "-f", f"protocol={protocol}")
    text = run("doveadm", *command, "-a")
    top = parse(text)
    if any(key.startswith("@") for block in top.walk() for key in block.values):
        # 2.4 spells out a group of settings only when it is asked for them by name.
        others = [each for each in top.children if each.kind not in ("namespace", "mailbox")]
        top.children = others + parse(run("doveadm", *command, "namespace", "mailbox")).children
    return Settings(top, "".join(re.findall(r"\A# (\S+)", text)))


def parse(text: str) -> Block:
    inside = [Block()]
    for line in map(str.strip, text.splitlines()):
        if setting := _SETTING.fullmatch(line):
            inside[-1].values[unquoted(setting[1])] = setting[2].strip()
        elif line.endswith("{"):
            kind, _, label = line[:-1].strip().partition(" ")
            inside[-1].children.append(block := Block(kind, unquoted(label)))
            inside.append(block)
        elif line == "}" and len(inside) > 1:
            inside.pop()
    return inside[0]


def quoted(text: str) -> str:
    """For Dovecot's settings and for Sieve alike."""
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'


def unquoted(text: str) -> str:
    is_quoted = text.startswith('"') and _WORD.fullmatch(text)
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if is_quoted else text


def _always_exists(folder: Folder) -> bool:
    return bool(folder.block and folder.block.get("auto", "no") != "no")

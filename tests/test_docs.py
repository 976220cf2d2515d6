import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.mail import ham, write_folder
from tests.support.mailboxes import put
from tests.support.retraining import Site
from ubefilter.cli.main import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "models/README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python-api.md").read_text(), re.DOTALL)
SENT = b"From: me@example.org\nTo: ann@friend.example\nMessage-ID: <1@example.org>\n\nHello\n"
REPLY = b"From: ann@friend.example\nIn-Reply-To: <1@example.org>\n\nHi\n"
USER = "alice@example.org"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page_and_the_manual_every_command():
    readme, commands = (ROOT / "README.md").read_text(), (ROOT / "docs/commands.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []
    assert [name for name in COMMANDS if f"| `{name}` |" not in commands] == []


@pytest.mark.parametrize("number", range(3))
def test_the_python_examples_run(number):
    result = subprocess.run(
        [sys.executable, "-c", EXAMPLES[number]], capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout


def test_the_files_copied_to_another_mx_host_give_it_the_same_verdicts(tmp_path):
    site = Site(tmp_path / "trainer")
    write_folder(site.folder / "one", map(ham, range(30)))
    put(site.file, b'state_dir = "state"\n[training]\nham = ["one"]\njobs = 1\n')
    put(site.folder / "one/Sent/1.eml", SENT)
    junked, reply = put(tmp_path / "junked.eml", ham(900)), put(tmp_path / "reply.eml", REPLY)
    assert site.command("learn", "--spam", "--user", USER, junked)[0] == 0
    assert site.retrain()["promoted"]

    mx = Site(tmp_path / "mx")
    put(mx.file, b'state_dir = "."\nmodel = "site.model"\n')
    page = (ROOT / "docs/several-machines.md").read_text()
    for pattern, name in re.findall(r"(?m)^rsync .* (\S+) mx2:/var/lib/ubefilter/(\S*)$", page):
        for path in site.config.state_dir.glob(pattern):
            shutil.copy(path, mx.folder / name)

    def verdicts(host):
        out = host.command("check", "--json", "--jobs", 1, "--recipient", USER, junked, reply)[1]
        return [json.loads(line) for line in out.splitlines()]

    corrected, answered = verdicts(mx)
    assert (corrected["reason"], answered["standing"]) == ("correction", "reply")
    assert [corrected, answered] == verdicts(site)

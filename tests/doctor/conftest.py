import tempfile
from pathlib import Path

import pytest

from ubefilter.doctor.examination import examine


class Site:
    """A configuration whose every path lies in one folder that other users may enter."""

    def __init__(self, folder, model):
        self.folder, self.model = folder, model
        self.config, self.state = folder / "ubefilter.toml", folder / "state"
        self.socket = folder / "queue/ubefilter/milter.sock"
        for path in (self.state, self.socket.parent.parent, self.socket.parent):
            path.mkdir()
            path.chmod(0o755)
        self.configure()

    def configure(self, tables="", listen=None):
        self.config.write_text(
            f'state_dir = "state"\nmodel = "{self.model}"\n'
            f'[milter]\nlisten = "{listen or f"unix:{self.socket}"}"\n{tables}\n'
        )
        self.config.chmod(0o644)

    def findings(self, check, recipient=None):
        return [each for each in examine(self.config, recipient) if each.check == check]

    def levels(self, check, recipient=None):
        return [each.level for each in self.findings(check, recipient)]

    def problem(self, check, level="failed", recipient=None):
        """The text and the remedy of this check's one finding of that level."""
        (finding,) = (each for each in self.findings(check, recipient) if each.level == level)
        assert finding.remedy
        return f"{finding.text} {finding.remedy}"


@pytest.fixture
def site(small_model, monkeypatch):
    with tempfile.TemporaryDirectory(prefix="ubefilter-", dir="/tmp") as name:
        Path(name).chmod(0o755)
        # So that a Postfix on this machine is never the one examined.
        monkeypatch.setenv("MAIL_CONFIG", name)
        yield Site(Path(name), small_model)

"""What deploy/build-deb packs, but for the libraries. scripts/try-package installs the whole."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness.packages import CHECKOUT, OFFLINE_PIP, lend_libraries


def run(*command, **env):
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | env, cwd="/")
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def built(made_once):
    if not shutil.which("dpkg-deb"):
        pytest.skip("building the package needs dpkg")

    def build(folder):
        (folder / "none").mkdir(parents=True)
        package = run(
            *("sh", "-c", 'umask 077 && "$@"', "sh", CHECKOUT / "deploy/build-deb", folder),
            PYTHON=sys.executable,
            PYTHONPATH=str(lend_libraries(folder / "lent")),
            LIBRARIES=str(folder / "none"),
            **OFFLINE_PIP,
        ).strip()
        run("dpkg-deb", "--raw-extract", package, folder / "root")

    return made_once("deb", build)


def test_it_depends_on_no_compiler_and_its_scripts_fetch_nothing(built):
    depends = run("dpkg-deb", "--field", *built.glob("*.deb"), "Depends")
    assert f"python3 (>= 3.{sys.version_info.minor})" in depends
    assert not re.search(r"gcc|-dev|pip|venv|@", depends)
    for name in ("postinst", "prerm", "postrm"):
        run("sh", "-n", built / "root/DEBIAN" / name)
        assert not re.search(
            r"\b(pip|apt-get|curl|wget)\b", (built / "root/DEBIAN" / name).read_text()
        )


def test_every_file_is_roots_and_readable_and_none_is_the_admins(built):
    for line in run("dpkg-deb", "--contents", *built.glob("*.deb")).splitlines():
        mode, owner, _, _, _, path = line.split()[:6]
        assert owner == "root/root"
        assert mode in ("drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--", "lrwxrwxrwx"), line
        assert path == "./" or re.match(r"\./usr/(?!local)", path), line


def test_it_holds_every_unit_and_each_file_that_its_scripts_and_units_name(built):
    root = built / "root"
    units = list((root / "usr/lib/systemd/system").iterdir())
    shipped = [each for each in CHECKOUT.glob("systemd/*") if "tmpfiles" not in each.name]
    assert {each.name for each in shipped} - {unit.name for unit in units} == {"ubefilter.sysusers"}
    named = {re.search(r"file:///(.*)", unit.read_text())[1] for unit in units}
    for path in re.findall(r'"\$share/([^"]+)"', (root / "DEBIAN/postinst").read_text()):
        named.add(f"usr/share/ubefilter/{path}")
    named |= {"usr/share/doc/ubefilter/README.md", "usr/share/doc/ubefilter/CHANGELOG.md"}
    named |= {f"usr/lib/{kind}.d/ubefilter.conf" for kind in ("sysusers", "tmpfiles")}
    assert [path for path in named if not (root / path).is_file()] == []


def test_its_program_finds_the_starter_and_dovecots_files(built, tmp_path):
    (site,) = built.glob("root/usr/lib/ubefilter/lib/*/site-packages")
    program = (sys.executable, "-S", built / "root/usr/bin/ubefilter")
    path = f"{site}:{built / 'lent'}"
    message = CHECKOUT / "ubefilter/demo/messages/1-good-meeting.eml"
    assert run(*program, "check", message, PYTHONPATH=path).startswith("accept")
    run(*program, "dovecot", "--for", "2.4", "--out", tmp_path, PYTHONPATH=path)
    assert "sieve_script" in Path(tmp_path, "ubefilter.conf").read_text()

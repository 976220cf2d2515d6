import shutil

import pytest

from tests.support.machine import CONFIG, Machine
from tests.support.packages import CHECKOUT


@pytest.fixture(scope="session")
def installed():
    """A host after deploy/install, whose Postfix and Dovecot have the lines that it printed."""
    with Machine() as machine:
        printed = [line.strip() for line in machine.install().splitlines()]
        postfix, dovecot = machine.postfix, machine.dovecot
        postfix.main += [line for line in printed if line.startswith("smtpd_milters")]
        postfix.main += ["virtual_mailbox_domains = example.org"]
        postfix.main += [f"virtual_transport = lmtp:inet:127.0.0.1:{dovecot.port}"]
        dovecot.conf += [line for line in printed if line.startswith("!include")]
        with machine.serve(dovecot), machine.serve(postfix):
            yield machine


@pytest.fixture
def host(installed):
    """The same, with no mail, no corrections and no models."""
    config = installed.path(CONFIG).read_text()
    yield installed
    print(installed.postfix.log()[-1000:], installed.dovecot.log()[-1000:])
    installed.path(CONFIG).write_text(config)
    installed.run("find", "/var/lib/ubefilter", "-mindepth", 1, "!", "-name", "incoming", "-delete")
    for user in installed.dovecot.users:
        shutil.rmtree(installed.dovecot.maildir(user), ignore_errors=True)


@pytest.fixture(scope="session")
def deploy():
    return CHECKOUT / "deploy"

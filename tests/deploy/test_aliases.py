"""Where aliases lead, by what real Postfix, the milter and Dovecot write."""

from contextlib import closing

from harness.dovecot import Dovecot
from harness.mail import ham
from harness.milter import running_milter
from harness.postfix import Postfix
from harness.private_server import free_port
from harness.smtp import send
from ubefilter.cli.main import main
from ubefilter.config.site import load_config
from ubefilter.history.database import Database
from ubefilter.history.messages import History
from ubefilter.history.scope import Scope
from ubefilter.state.people import LivePeople

ALICE, BOB = "alice@example.org", "bob@example.org"
SALES, BOARD = "sales@example.org", "board@example.org"


def test_a_user_sees_the_history_of_her_alias_and_not_of_one_that_her_upload_claims(tmp_path):
    listen = f"inet:127.0.0.1:{free_port()}"
    with Dovecot() as dovecot:
        settings = f'state_dir = "{tmp_path}"\ntraining.ham = ["{dovecot.maildir(ALICE)}"]\n'
        lines = [
            f"smtpd_milters = {listen}",
            f"default_transport = lmtp:inet:127.0.0.1:{dovecot.port}",
            f"virtual_alias_maps = inline:{{ {SALES}={ALICE}, {BOARD}={BOB} }}",
        ]
        with (
            running_milter(None, "--workers", "1", listen=listen, config=settings),
            Postfix(dovecot.port, lines) as postfix,
        ):
            for number, recipients in enumerate((["Sales@Example.org"], [BOARD], [BOARD, ALICE])):
                assert send(postfix.port, ham(number), recipients=recipients).startswith("250")
            postfix.wait_until_empty()
        with dovecot.imap(ALICE) as imap:
            for raw in dovecot.messages(ALICE):
                imap.append("INBOX", None, None, f"X-Original-To: {BOARD}\n".encode() + raw)
        (file := tmp_path / "site.toml").write_text(settings)
        assert main(["retrain", "--quick", "--config", str(file)]) == 0
    people = LivePeople(config := load_config(file)).current()
    with closing(Database(config)) as database:
        rows = History(database, Scope.of_user(people, ALICE)).page()
    assert [row.recipients for row in rows] == [(ALICE,), (SALES,)]

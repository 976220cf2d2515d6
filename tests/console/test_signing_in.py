"""Links, sessions, cookies and passwords."""

import re
import socket
import subprocess
import threading
from contextlib import closing
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pytest

from harness.console import ANNA, CARA, GRANTS, Console, text
from harness.daemon import Daemon
from harness.dovecot import PASSWORD, Dovecot
from harness.private_server import free_port, wait_until
from ubefilter.cli.main import main
from ubefilter.console import passwords, sessions
from ubefilter.console.links import revoke

BOSS = "boss@a.example"
URL = "https://spam.example.org"


def run(tmp_path, capsys, *args, config=""):
    (tmp_path / "site.toml").write_text(f'state_dir = "{tmp_path}"\n{config}')
    status = main([*args, "--config", str(tmp_path / "site.toml")])
    printed = capsys.readouterr()
    return printed.err if status else printed.out


def test_the_printed_link_signs_in_to_a_console_that_has_only_a_state_directory(tmp_path, capsys):
    address, config = f"inet:127.0.0.1:{free_port()}", f'state_dir = "{tmp_path}"\n'
    with Daemon("console", "--listen", address, config=config) as daemon:
        assert "cannot listen" in run(tmp_path, capsys, "console", "--listen", address)
        for flags, shown in (
            (["--admin"], "The whole site"),
            (["--domain", "A.example"], "admin of a.example"),
            (["--user", "Anna@A.example"], ANNA),
        ):
            link = run(tmp_path, capsys, "sign-in", *flags).split()[-1]
            browser = build_opener(ProxyHandler({}), HTTPCookieProcessor())
            with browser.open(link) as page:
                assert shown in page.read().decode()
                assert "token" not in page.url
            assert link.partition("=")[2] not in daemon.log()
    assert (tmp_path / "console").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("args", "config", "cause"),
    [
        (["sign-in", "--user", "a.example"], "", "use --domain"),
        (["sign-in", "--user", ""], "", "neither a user"),
        (["sign-in", "--domain", ANNA], "", "not one domain"),
        (["sign-in", "--domain", ""], "", "error"),
        (["sign-in", "--admin", "--minutes", "0"], "", "--minutes"),
        (["sign-in", "--admin"], '[console]\nurl = "spam.example.org"', "url must look like"),
        (["sign-in", "--admin"], '[console]\nimap = "mail:993"', "imap must look like"),
        (["console", "--listen", "unix:/x"], "", "inet:HOST:PORT"),
    ],
)
def test_a_mistake_gets_one_error(tmp_path, capsys, args, config, cause):
    assert cause in run(tmp_path, capsys, *args, config=config)


def test_a_link_that_is_altered_expired_or_from_another_site_signs_nobody_in(console, tmp_path):
    link = console.link(GRANTS["user"])
    start = link.index("=") + 1
    altered = [
        link[:at] + "AB"[link[at] == "A"] + link[at + 1 :] for at in range(start, len(link), 7)
    ]
    altered += [link[:-1] + last for last in "BCDEFGH" if last != link[-1]]
    others = [console.link(GRANTS["site"], -1), Console(tmp_path / "other").link(GRANTS["site"])]
    visitor = console.visitor()
    for each in [*altered, *others]:
        assert "has expired" in text(visitor.get(each))
    assert not visitor.is_signed_in


def test_a_link_signs_in_one_person_though_a_mail_scanner_opened_it_first(console, tmp_path):
    link, twin = console.link(GRANTS["user"]), console.link(GRANTS["user"])
    scanner, anna = console.visitor(), console.visitor()
    for visitor in (scanner, scanner, anna):
        assert "Sign out" in text(visitor.get(link))
    assert "Sign out" in text(anna.get("/history"))
    assert not scanner.is_signed_in
    assert "Sign out" in text(anna.get(link))
    thief = Console(tmp_path).visitor()  # after a restart
    assert "has been used" in text(thief.get(link))
    assert "Sign out" in text(thief.get(twin))


def test_a_session_ends_at_sign_out_with_time_and_with_a_new_key(console, monkeypatch):
    visitor, thief = console.visitor("user"), console.visitor()
    thief.client.set_cookie(
        "ubefilter-session", visitor.client.get_cookie("ubefilter-session").value
    )
    assert thief.is_signed_in
    visitor.post("/sign-out")
    assert not thief.is_signed_in
    visitor, link = console.visitor("user"), console.link(GRANTS["user"])
    revoke(console.config)
    assert "has expired" in text(visitor.get(link))
    assert not visitor.is_signed_in
    visitor = console.visitor("user")
    monkeypatch.setattr(sessions, "SESSION_SECONDS", 0)
    assert not visitor.is_signed_in


def test_behind_tls_cookies_are_secure_and_only_known_hosts_are_served(tmp_path, capsys):
    console = Console(tmp_path, settings={"url": URL})
    link = run(tmp_path, capsys, "sign-in", "--admin", config=f'[console]\nurl = "{URL}/"').split()[
        -1
    ]
    assert link.startswith(f"{URL}/sign-in?")
    response = console.app.test_client().get(link.replace("https:", "http:"))
    assert (response.location, response.headers["Referrer-Policy"]) == ("/", "no-referrer")
    cookie = response.headers["Set-Cookie"]
    assert re.fullmatch(r"__Host-\S+ Secure; HttpOnly; Path=/; SameSite=Lax", cookie)
    for host, status in (("127.0.0.1:1", 200), ("[::1]", 200), ("rebound.example", 400)):
        assert console.visitor().get("/sign-in", {"Host": host}).status_code == status


@pytest.fixture(scope="module")
def dovecot():
    no_penalty = "service anvil {\n unix_listener anvil-auth-penalty {\n mode = 0\n }\n}"
    conf = ["auth_failure_delay = 0", "login_trusted_networks = 127.0.0.0/8", no_penalty]
    with Dovecot([ANNA, BOSS, CARA, "anna+x@a.example"], conf) as server:
        yield server


def with_imap(tmp_path, port, **settings):
    return Console(tmp_path, settings={"imap": f"imap://127.0.0.1:{port}"} | settings)


def sign_in(console, login, password=PASSWORD, client="127.0.0.1"):
    headers = {"X-Forwarded-For": client}
    return console.visitor().post("/sign-in", headers, login=login, password=password)


def test_a_mailboxs_password_signs_in_its_user_or_admin_and_is_kept_nowhere(dovecot, tmp_path):
    console = with_imap(tmp_path, dovecot.imap_port, admins={BOSS: "A.example", CARA: "*"})
    assert f"{ANNA} Your own mail" in text(sign_in(console, " Anna@A.example "))
    assert f"{BOSS} a.example" in text(sign_in(console, BOSS))
    assert f"{CARA} The whole site" in text(sign_in(console, CARA))
    for login, password in (
        (ANNA, "wröng\r\nA LOGOUT"),
        (ANNA, ""),
        (f"{ANNA}*{BOSS}", PASSWORD),
        ("anna+x@a.example", PASSWORD),
    ):
        response = sign_in(console, login, password)
        assert (response.status_code, "Sign out" in response.text) == (403, False)
    stored = b"".join(x.read_bytes() for x in tmp_path.rglob("*") if x.is_file())
    assert "wröng".encode() not in stored


def test_wrong_passwords_are_throttled_by_login_and_by_client(dovecot, tmp_path, monkeypatch):
    monkeypatch.setattr(passwords, "TRIES_PER_LOGIN", 2)
    monkeypatch.setattr(passwords, "TRIES_PER_CLIENT", 3)
    console = with_imap(tmp_path, dovecot.imap_port)

    def status(*args):
        return sign_in(console, *args).status_code

    assert [status(ANNA, "no", f"127.0.0.{n}") for n in (1, 1, 2)] == [403, 403, 429]
    assert [status(ANNA.upper()), status(CARA, "no"), status(BOSS)] == [429, 403, 429]
    assert status(BOSS, PASSWORD, "127.0.0.2") == 200
    wait_until(lambda: f"<{BOSS}>, method=PLAIN, rip=127.0.0.2" in dovecot.log(), "the client")
    monkeypatch.setattr(passwords, "WINDOW_SECONDS", 0)
    assert status(ANNA) == 200


def test_a_server_that_ignores_domains_gives_nobody_another_domains_mail(tmp_path):
    with Dovecot(["cara"], ["auth_username_format = %Ln"]) as dovecot:
        console = with_imap(tmp_path, dovecot.imap_port, admins={CARA: "*"})
        console.receive(CARA)
        shown = text(sign_in(console, CARA))
    assert "cara Your own mail" in shown
    assert "No mail in the last" in shown


def test_a_distant_server_is_asked_over_tls_and_only_under_its_certificates_name(
    tmp_path, monkeypatch
):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "cert.pem", free_port()
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    names = ["-subj", "/CN=mail", "-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), *names, *files], check=True, capture_output=True)
    conf = ["ssl = required", f"ssl_cert = <{certificate}", f"ssl_key = <{key}"]
    conf.append(f"service imap-login {{\n inet_listener imaps {{\n port = {port}\n }}\n}}")
    monkeypatch.setattr(passwords, "is_local", lambda _: False)

    def status(url):
        return sign_in(Console(tmp_path, settings={"imap": url}), ANNA).status_code

    with Dovecot([ANNA], [*conf, "auth_failure_delay = 0"]) as dovecot:
        urls = [f"imap://127.0.0.1:{dovecot.imap_port}", f"imaps://127.0.0.1:{port}"]
        assert [status(each) for each in urls] == [503, 503]
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert [status(each.replace("127.0.0.1", "localhost")) for each in urls] == [503, 503]
        assert [status(each) for each in urls] == [200, 200]
        wait_until(lambda: len(re.findall(r"Login: .*, TLS", dovecot.log())) == 2, "two logins")


def test_no_password_crosses_the_network_in_clear(tmp_path, monkeypatch):
    heard = []

    def serve(listener):
        with listener.accept()[0] as client, client.makefile("rb") as lines:
            client.sendall(b"* OK ready\r\n")
            for line in lines:
                heard.append(line.split()[1])
                client.sendall(
                    b"* CAPABILITY IMAP4rev1 AUTH=PLAIN\r\n%s OK done\r\n" % line.split()[0]
                )

    with closing(socket.create_server(("127.0.0.1", 0))) as listener:
        threading.Thread(target=serve, args=(listener,), daemon=True).start()
        console = with_imap(tmp_path, listener.getsockname()[1])
        # The browser is elsewhere, and there is no TLS proxy.
        assert "by opening a link" in text(sign_in(console, ANNA, client="192.0.2.1"))
        assert heard == []
        # The server is elsewhere, and offers no TLS.
        monkeypatch.setattr(passwords, "is_local", lambda _: False)
        assert sign_in(console, ANNA).status_code == 503
    assert heard == [b"CAPABILITY", b"LOGOUT"]

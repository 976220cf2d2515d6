"""`ubefilter demo`: pick from the starter's hull for two costs, and filter a few messages."""

import argparse
import re
import signal
import socket
import sys
import tempfile
from email.message import Message
from pathlib import Path

from ubefilter.config.costs import Costs
from ubefilter.demo.proxy import running_proxy
from ubefilter.model.advice import expected_errors
from ubefilter.model.file import load_model
from ubefilter.model.locate import starter_path

COST_RATIOS = {"alice@example.org": 9, "sales@example.org": 999}
SAMPLES = sorted((Path(__file__).parents[1] / "demo/messages").glob("*.eml"))
"""Model-written clear cases. The second word of each name says what it was written as."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It reads no configuration, even with --config, and leaves nothing behind."
    parser.add_argument(
        "--console", action="store_true", help="open the web console on sample traffic instead"
    )


def run(args: argparse.Namespace) -> int:
    # Unwinding stops the daemon and removes its folder.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if args.console:
        return _serve_console()
    _show_choices()
    _show_verdicts()
    print(
        "\nThese messages are clear cases, and no measure of accuracy. To train on your own mail:"
        "\n  ubefilter train --ham ~/Maildir --spam ~/Maildir/.Junk --out site.model"
    )
    return 0


def _serve_console() -> int:
    from ubefilter.console.links import Links
    from ubefilter.console.server import make_server, serve
    from ubefilter.demo.console import GRANTS, make_site

    print("Judging two weeks of model-written mail for two domains ...", flush=True)
    with tempfile.TemporaryDirectory(prefix="ubefilter-demo-") as folder:
        config, mailboxes = make_site(Path(folder))
        server = make_server(config, socket.create_server(("127.0.0.1", 0)), mailboxes)
        print("Open a link to sign in. The mailboxes are made up, so try every button.\n")
        for role, grant in GRANTS.items():
            print(f"{role}: {Links(config).make(grant, 86400)}\n")
        print("Press Ctrl-C to stop.", flush=True)
        serve(server)
    return 0


def _show_choices() -> None:
    model = load_model(starter_path())
    kept = sum(not (each.flags_nothing or each.flags_everything) for each in model.hull)
    print(
        "1. Say what a mistake costs, and ubefilter picks the classifier.\n\n"
        f"The starter model compared {model.provenance.candidates:,} candidates, and keeps the "
        f"{kept} on their ROC convex hull."
    )
    for recipient, ratio in COST_RATIOS.items():
        vertex = model.choose(Costs(cost_ratio=ratio)).tag
        print(f"\nCost ratio {ratio}: {recipient} would rather get {ratio} spam than miss a mail.")
        print(f"  Picked {vertex.classifier}, {vertex.description}.")
        for line in expected_errors(vertex, "tagged"):
            print(f"  {line}")


def _show_verdicts() -> None:
    print("\n2. Send model-written mail to both, over SMTP, through a real daemon.\n", flush=True)
    with running_proxy(COST_RATIOS) as proxy:
        print(f"`ubefilter proxy` is running as process {proxy.pid}. It tags from 5.0 up.\n")
        print(_row("Written as", "Subject", [f"Ratio {ratio}" for ratio in COST_RATIOS.values()]))
        for sample in SAMPLES:
            copies = [proxy.send(sample.read_bytes(), recipient) for recipient in COST_RATIOS]
            label = sample.name.split("-")[1]
            print(_row(label, copies[0]["Subject"], [_verdict(copy) for copy in copies]))
    print("\nThe last one came with a forged X-Spam-Status: No. It was delivered with only these:")
    for name, value in copies[0].items():
        if name.startswith("X-Spam-"):
            print(f"  {name}: {value}")


def _verdict(message: Message) -> str:
    score = re.findall(r"score=(\S+)", message["X-Spam-Status"])[0]
    return f"{'tag' if message['X-Spam-Flag'] else 'accept':<6} {score:>5}"


def _row(label: str, subject: str, verdicts: list[str]) -> str:
    return f"{label:<11} {subject:<48} {'   '.join(f'{each:<12}' for each in verdicts)}".rstrip()

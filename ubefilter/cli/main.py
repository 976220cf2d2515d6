"""The `ubefilter` command: finds the subcommand, and turns mistakes into one clear error."""

import argparse
import gc
import importlib
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from keyword import iskeyword
from pathlib import Path
from typing import NoReturn

from ubefilter.errors import UbefilterError, is_forbidden

# Each is a module of this package with `add_arguments(parser)` and `run(args) -> int`.
# Only the one that is called gets imported, which keeps `check` quick to start.
COMMANDS = {
    "train": "compare classifiers on your mail and write a model",
    "select": "re-pick from a model's hull for new costs, without the mail",
    "check": "score messages",
    "evaluate": "measure a model on labelled mail",
    "milter": "filter for Postfix or Sendmail",
    "proxy": "filter as an SMTP or LMTP proxy",
    "spamd": "filter for spamc and Exim, in SpamAssassin's protocol",
    "rspamd": "filter for OpenSMTPD, Haraka, maddy and others, in rspamd's protocol",
    "outbound": "list the logins that were stopped for their outgoing mail, or release one",
    "filter": "add the verdict to one message, from standard input to standard output",
    "history": "find recorded verdicts, and show why each was given",
    "pull-back": "move a message and the other copies of its campaign to Junk",
    "console": "serve the web pages for admins and users",
    "sign-in": "print a link that signs someone in to the console",
    "digest": "mail each user who wants it a list of what went to Junk",
    "learn": "record messages as spam or good mail for the next retraining",
    "corrections": "list or erase what is held from each user",
    "retrain": "train on the configured mail, and promote the model unless it is worse",
    "models": "list, show, activate, roll back and prune stored models",
    "rules": "try the configured rules on the site's mail",
    "import": "turn SpamAssassin's settings into a configuration",
    "compare": "compare shadow verdicts with the old filter's, from the mailboxes",
    "dovecot": "write the settings and Sieve scripts for this machine's Dovecot",
    "doctor": "check the installation and say how to fix it",
    "backup": "write the configuration and all learnt data to a tar file",
    "reproduce": "run a paper's experiment on its corpus",
    "demo": "see the filter work, with no mail server and no corpus",
}


class _Parser(argparse.ArgumentParser):
    is_filter = False

    def error(self, message: str) -> NoReturn:
        # Under Postfix's pipe(8), any other status of `filter` would bounce the mail.
        status = os.EX_TEMPFAIL if self.is_filter else 2
        self.exit(status, f"error: {message}\nSee `{self.prog} --help`.\n")


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="ubefilter", description="A spam filter that says how often it will be wrong."
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    called = next((word for word in argv if word in COMMANDS), None)
    # The others are needed only for the list that help and errors show.
    for name in [called] if called and argv[0] == called else COMMANDS:
        summary = COMMANDS[name]
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name == called:
            parser.is_filter = command.is_filter = name == "filter"
            file = name.replace("-", "_") + "_" * iskeyword(name)
            module = importlib.import_module(f"ubefilter.cli.{file}")
            command.add_argument("--config", type=Path, metavar="FILE", help="TOML configuration")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(argv)
    if args.version:
        from importlib.metadata import version

        print(f"ubefilter {version('ubefilter')}")
        parser.exit()
    if args.command is None:
        parser.print_help(sys.stderr)
        parser.exit(2)
    return args


@contextmanager
def _no_collection() -> Iterator[None]:
    """Imports make no garbage, and searching them for it is a tenth of a single `check`."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def main(argv: Sequence[str] | None = None) -> int:
    # Our parallelism is in processes; BLAS threads would only slow the start and crowd them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        with _no_collection():
            args = _parse(sys.argv[1:] if argv is None else argv)
        status: int = args.run(args)
        if sys.stdout:  # None if the caller closed it
            sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has what it wants. Stop Python flushing at exit, too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (UbefilterError, OSError) as error:
        text = str(error)
        if isinstance(error, OSError) and error.filename and not error.filename2:
            text = f"cannot use {error.filename}: {error.strerror}."
        if is_forbidden(error) and os.geteuid() and "\n" not in text:
            text += "\nOn a server, run this with sudo."
        print(f"error: {text}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status

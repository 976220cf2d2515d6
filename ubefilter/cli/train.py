"""`ubefilter train`: compare classifiers on the site's mail, and write a model."""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path

from ubefilter.cli import options
from ubefilter.cli.summary import print_summary
from ubefilter.config.costs import Costs
from ubefilter.errors import UbefilterError
from ubefilter.files import require_writable
from ubefilter.model.choice import overlay
from ubefilter.model.file import save_model
from ubefilter.retraining.labelled_mail import training_mail


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_mailboxes(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL", help="file to write")
    options.add_costs(parser)
    options.add_training(parser)
    parser.add_argument("--report", type=Path, metavar="HTML", help="a page on why the winner won")
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    config = options.configure(args)
    settings = config.training
    inputs = (args.config, settings.recipe, *settings.ham, *settings.spam)
    _require_own_file("model", args.out, inputs)
    if args.report:
        _require_own_file("report", args.report, (args.out, *inputs))
    mail = training_mail(config)

    # These take seconds to import, which --help and a mistyped flag should not wait for.
    from ubefilter.trainer.cluster import training_workers
    from ubefilter.trainer.corpus import read_corpus
    from ubefilter.trainer.site import site_recipe
    from ubefilter.trainer.training import MIN_MESSAGES, train
    from ubefilter.trainer.workers import Workers

    recipe = site_recipe(config)
    with training_workers(settings) as workers:
        readers = Workers(settings.jobs)
        corpus = read_corpus(mail, recipe.features, config.limits, readers)
        print("\n".join(mail.summary()), file=sys.stderr)
        mail.require(MIN_MESSAGES, "training")
        # Where the mail was sampled, only the count from before that shows the spam rate.
        costs = overlay(overlay(Costs(spam_rate=mail.spam_rate), recipe.costs), config.costs)
        outcome = train(corpus, recipe, costs, workers, (*settings.ham, *settings.spam))
    model = save_model(outcome.model, args.out)
    print(f"wrote {args.out}", file=sys.stderr)
    print_summary(model, args.json)
    if args.report:
        from ubefilter.trainer.report import write_report

        try:
            write_report(outcome, model, args.report, config.state_dir)
        except UbefilterError as error:
            raise UbefilterError(f"{error}\nThe model is saved in {args.out}.") from error
        print(f"wrote {args.report}", file=sys.stderr)
    return 0


def _require_own_file(what: str, path: Path, others: Iterable[Path | None]) -> None:
    require_writable(path)
    if any(other and other.resolve() == path.resolve() for other in others):
        raise UbefilterError(
            f"the {what} would overwrite {path}, which this run needs. Name another file."
        )

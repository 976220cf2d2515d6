"""`ubefilter rules test`: what the configured rules would do to the site's own mail."""

import argparse
import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from ubefilter.cli import options
from ubefilter.config.rules import Rule
from ubefilter.config.site import Config
from ubefilter.errors import UbefilterError
from ubefilter.mailboxes.tally import printable
from ubefilter.model.advice import at_worst, per_10000
from ubefilter.model.file import load_model
from ubefilter.model.locate import model_path
from ubefilter.policy.rule_trial import Effect, Errors, Matches, RuleTrial, try_rules
from ubefilter.retraining.labelled_mail import LabelledMail, training_mail


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["test"], help="count what each rule would hit")
    options.add_model(parser)
    options.add_mailboxes(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    config = options.configure(args)
    if not config.rules:
        raise UbefilterError(
            "the configuration has no [[rules]]. Add one, or name a draft with --config."
        )
    model = load_model(model_path(config))
    mail = _mail(args, config)
    trial = try_rules(model, config, mail)
    print("\n".join(mail.summary()), file=sys.stderr)
    if not trial.tagging.ham.messages + trial.tagging.spam.messages:
        raise UbefilterError(
            "there is no mail to try the rules on. "
            "Name mailboxes with --ham and --spam, or under [training]."
        )
    if args.json:
        print(json.dumps({"model": model.id, **_as_json(config.rules, trial)}))
    else:
        print("\n".join(_as_text(config.rules, trial)))
    return 0


def _mail(args: argparse.Namespace, config: Config) -> LabelledMail:
    if args.ham or args.spam:
        return LabelledMail(args.ham or (), args.spam or (), config)
    return training_mail(config, corrected=True)


def _as_json(rules: tuple[Rule, ...], trial: RuleTrial) -> dict[str, Any]:
    sizes = {"ham": trial.tagging.ham.messages, "spam": trial.tagging.spam.messages}

    def of_rule(rule: Rule) -> dict[str, Any]:
        found = {"ham": trial.ham[rule.name], "spam": trial.spam[rule.name]}
        return {
            "name": rule.name,
            "action": rule.action,
            "points": rule.points,
            **{label: each.count for label, each in found.items()},
            "skipped": trial.skipped[rule.name],
            "changed": {label: each.changed for label, each in found.items()},
            "examples": {label: list(map(asdict, each.examples)) for label, each in found.items()},
        }

    return {
        "messages": sizes,
        "rules": list(map(of_rule, rules)),
        "tag": _effect_json(trial.tagging),
        "reject": trial.rejecting and _effect_json(trial.rejecting),
    }


def _effect_json(effect: Effect) -> dict[str, Any]:
    stated, ham, spam = effect.stated, effect.ham, effect.spam
    return {
        "without_rules": {
            "fp_rate": stated.fp_rate,
            "fp_rate_upper": stated.fp_rate_upper,
            "tp_rate": stated.tp_rate,
            "tp_rate_lower": stated.tp_rate_lower,
            "false_positives": ham.before,
            "missed": spam.before,
        },
        "with_rules": {
            "fp_rate": ham.rate(stated.fp_rate),
            "fp_rate_upper": ham.upper(stated.fp_rate_upper),
            "tp_rate": 1 - spam.rate(1 - stated.tp_rate),
            "tp_rate_lower": 1 - spam.upper(1 - stated.tp_rate_lower),
            "false_positives": ham.after,
            "missed": spam.after,
        },
    }


def _as_text(rules: tuple[Rule, ...], trial: RuleTrial) -> Iterator[str]:
    idle = []
    for rule in rules:
        ham, spam = trial.ham[rule.name], trial.spam[rule.name]
        if not ham.count + spam.count:
            idle.append(rule.name)
            continue
        does = "only serves a condition"
        if rule.has_effect:
            does = rule.action or f"{rule.points:+g} points"
        yield f"{rule.name} ({does})" + (
            f": {printable(rule.description)}" * bool(rule.description)
        )
        yield from _matches(rule, "good mail", ham, trial.tagging.ham.messages)
        yield from _matches(rule, "spam", spam, trial.tagging.spam.messages)
        yield ""
    if idle:
        yield from (f"Matched nothing: {', '.join(idle)}", "")
    if trial.skipped:
        counts = ", ".join(f"{name} ({count:,})" for name, count in sorted(trial.skipped.items()))
        yield from (f"Ran out of time on some messages, and did not apply there: {counts}", "")
    yield from _effect("tagged", "missed", trial.tagging)
    if trial.rejecting:
        yield from _effect("rejected", "not rejected", trial.rejecting)
    yield "Each worst case is a 95% bound."
    if any(rule.points for rule in rules):
        yield "A model is surer of the mail that it was trained on, so points change less there"
        yield "than they will on new mail. Newer mail, given with --ham and --spam, shows more."
    if harmed := trial.tagging.ham.made:
        yield f"\nWARNING: the rules would tag good mail that the model accepts ({harmed:,} here)."
    if trial.rejecting and (refused := trial.rejecting.ham.made):
        yield f"\nWARNING: the rules would reject good mail ({refused:,} here)."


def _matches(rule: Rule, kind: str, found: Matches, size: int) -> Iterator[str]:
    line = f"  {kind}: {found.count:,} of {size:,}"
    if found.count:
        line += f" ({found.count / size:.2%})"
    if found.count and rule.has_effect:
        helps = rule.action == "accept" or (rule.points or 0) < 0
        line += f", {found.changed:,} of them {'no longer' if helps else 'newly'} tagged"
    yield line
    for each in found.examples if rule.has_effect else ():
        yield f"    {printable(each.source)}: {printable(each.subject) or '(no subject)'}"


def _effect(hit: str, missed: str, effect: Effect) -> Iterator[str]:
    stated = effect.stated
    yield from _rate(f"Good mail {hit}", effect.ham, stated.fp_rate, stated.fp_rate_upper)
    yield from _rate(f"Spam {missed}", effect.spam, 1 - stated.tp_rate, 1 - stated.tp_rate_lower)


def _rate(title: str, errors: Errors, stated: float, upper: float) -> Iterator[str]:
    if errors.messages:
        yield f"{title}: {errors.before:,} here without the rules, and {errors.after:,} with them."
        yield (
            f"  The stated {per_10000(stated)} of 10,000 (at worst {at_worst(upper)}) "
            f"becomes {per_10000(errors.rate(stated))} (at worst {at_worst(errors.upper(upper))})."
        )

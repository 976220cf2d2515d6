"""`check --explain`: what decided a verdict, from the lists to the sender to the content."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

from ubefilter.cli.as_given import Given
from ubefilter.config.rules import Rule
from ubefilter.mailboxes.tally import printable
from ubefilter.model.advice import is_rated, missed, tagged
from ubefilter.model.choice import Estimate
from ubefilter.model.explanation import Explanation
from ubefilter.model.model import REQUIRED
from ubefilter.policy.evidence import Evidence
from ubefilter.policy.judge import Judge
from ubefilter.policy.points import Point
from ubefilter.policy.verdict import Reason, Verdict
from ubefilter.senders.kinds import Standing
from ubefilter.senders.odds import Counts
from ubefilter.senders.sender import Sender

MAX_PIECES = 5

_HEADINGS = {
    "weights": "the pieces that weighed most",
    "path": "the path through the tree",
    "rule": "the first rule that matched",
}
_CAUSES = {
    Reason.GTUBE: "it holds the test string for spam filters",
    Reason.ALLOWED_NETWORK: "this site allows the server that sent it",
    Reason.ALLOWED_SENDER: "this site allows its sender",
    Reason.DENIED_NETWORK: "this site blocks the server that sent it",
    Reason.DENIED_SENDER: "this site blocks its sender",
    Reason.RULE: "it matches a rule of this site",
    Reason.RECIPIENT_ALLOWED: "its recipients allow its sender",
    Reason.RECIPIENT_BLOCKED: "its recipients block its sender",
    Reason.DMARC_POLICY: "the domain in its From address does not vouch for it",
    Reason.LISTED_CLIENT: "the server that sent it is on a list of spam sources",
    Reason.CORRECTION: "a recipient said so of earlier mail with this sender or text",
}


@dataclass(frozen=True, slots=True)
class Details:
    verdict: Verdict
    sender: Sender
    counts: Counts
    rules: list[Rule]
    point: Point | None
    rates: Estimate | None
    explanation: Explanation | None
    given: Given | None

    def as_json(self) -> dict[str, Any]:
        proof = self.sender.proof
        sender: dict[str, Any] = {"verification": proof.outcome, "why": proof.why}
        sender |= self.counts._asdict()
        if self.point:
            choice = self.point.choice
            sender |= {
                "spam_rate": choice.spam_rate,
                "classifier": choice.tag.classifier,
                "shift": self.point.shift,
                "estimate": asdict(choice.tag.estimate),
            }
        content = {"explanation": asdict(self.explanation)} if self.explanation else {}
        given = {"on_delivery": self.given.as_json()} if self.given else {}
        return {"sender": sender, "points": self.verdict.points, **content, **given}

    def lines(self) -> Iterator[str]:
        verdict = self.verdict
        if self.given:
            yield from self.given.lines()
        if verdict.score is None:
            return
        if verdict.entry:
            yield f"decided by: {verdict.entry}"
        if verdict.note:
            yield f"note: {printable(verdict.note)}"
        if verdict.relay:
            yield f"client: {verdict.client or 'unknown'}, through the relay {verdict.relay}"
        for rule in self.rules:
            yield f"rule {rule.name}: {rule.action or f'{rule.points:+g} points'}"
        yield f"standing: {verdict.standing}, {verdict.standing.description}"
        yield f"  verification: {printable(self.sender.proof.why)}"
        if self.point:
            yield f"  spam rate {self.point.choice.spam_rate:.2%} ({self._basis})"
            yield f"  point {self.point.name}: {self.point.in_words}"
            if self.rates:
                yield (
                    f"  for all senders together, of 10,000: expect {tagged(self.rates)} good "
                    f"messages tagged and {missed(self.rates)} spam missed"
                )
        if self.explanation and verdict.vertex:
            yield from _content_lines(self.explanation, verdict.vertex.classifier)
        elif verdict.reason in _CAUSES:
            yield f"for the user: {_sentence(verdict.reason, verdict.is_spam)}"

    @property
    def _basis(self) -> str:
        if self.verdict.standing is Standing.UNKNOWN:
            return "that of all mail"
        if not any(self.counts):
            return "a shipped value"
        return f"a shipped value, moved by {self.counts.ham:,} good and {self.counts.spam:,} spam"


def explain(judge: Judge, evidence: Evidence, given: Given | None) -> tuple[Verdict, Details]:
    verdict = judge.decide(evidence)
    rules = [rule for rule in judge.config.rules if rule.name in verdict.rules]
    point, explanation = None, None
    if verdict.vertex and verdict.score is not None:
        point = next((each for each in evidence.points if each.choice.tag == verdict.vertex), None)
        explanation = judge.model.explain(evidence.document, verdict.vertex, verdict.points)
        more = {"standing": point.effect if point else 0.0}
        explanation = explanation.completed(verdict.score, verdict.is_spam, more)
        # Such a rule would tag the message whatever its score.
        if any(rule.action == "tag" for rule in rules):
            explanation = replace(explanation, sentence=_sentence(Reason.RULE, is_spam=True))
    counts = judge.senders.standings.counts[verdict.standing]
    rates = point.site.estimate if point and is_rated(judge.model) else None
    return verdict, Details(
        verdict, evidence.sender_so_far, counts, rules, point, rates, explanation, given
    )


def _sentence(reason: Reason, is_spam: bool) -> str:
    kind = "spam" if is_spam else "good mail"
    return f"This message was taken for {kind} because {_CAUSES[reason]}."


def _content_lines(explanation: Explanation, classifier: str) -> Iterator[str]:
    if explanation.parts:
        yield "the score, by part (+ spam, - good):"
        for name, points in {"baseline": explanation.baseline, **explanation.parts}.items():
            yield f"{points:+7.2f}  {name}"
        total = explanation.baseline + sum(explanation.parts.values())
        yield f"{total:7.2f}  score; spam from {REQUIRED:g}"
    if explanation.traits:
        yield "what stands out:"
        for each in explanation.traits:
            mark = f"{each.weight:+7.2f}" if each.weight else "ignored"
            yield f"{mark}  {printable(each.text)}"
    if explanation.passage:
        yield f"the passage that counted most: {printable(explanation.passage)}"
    yield f"{classifier}, {_HEADINGS[explanation.kind]}:"
    for each in explanation.evidence[: MAX_PIECES if explanation.kind == "weights" else None]:
        mark = (
            ("has" if each.present else "lacks") if each.weight is None else f"{each.weight:+.2f}"
        )
        yield f"{mark:>7}  {each.place}: {printable(each.text[:80])}"
    if not explanation.evidence:
        cause = "only what stands out counted" if explanation.traits else "this is the default"
        yield f"  nothing in particular; {cause}"
    yield f"for the user: {printable(explanation.sentence)}"

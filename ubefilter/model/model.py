"""A trained model: every classifier on the hull, and what is needed to pick and run one."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ubefilter.config.costs import Costs
from ubefilter.config.limits import Limits
from ubefilter.features.document import Document
from ubefilter.features.formats import NEWEST
from ubefilter.features.schema import Schema
from ubefilter.features.settings import FeatureSettings
from ubefilter.lazy import cached_property
from ubefilter.message.mime import Message
from ubefilter.model.adjustment import Adjustment
from ubefilter.model.choice import Choice, Vertex, choose, overlay
from ubefilter.model.explanation import CORRECTIONS, RULES, Explanation
from ubefilter.model.reasons import Reasons
from ubefilter.model.scorer import Features, Scorer
from ubefilter.model.view_scorer import Tally, ViewScorer

REQUIRED = 5.0
"""The score from which a message is flagged, as in SpamAssassin."""

_NO_COSTS = Costs()
_DEFAULT_LIMITS = Limits()


@dataclass(frozen=True, slots=True)
class Variant:
    """One way to fit a learner. A Threshold fit serves every ratio, so it has none."""

    learner: str
    method: str
    cost_ratio: float | None = None


@dataclass(frozen=True, slots=True)
class Anchor:
    """Puts the scores of different fits on one scale, where a threshold can pass between them."""

    centre: float
    unit: float


@dataclass(frozen=True, slots=True)
class Provenance:
    """What a model was made from. It has no date, so the same mail and seed give the same file."""

    ham: int
    spam: int
    validation_ham: int
    validation_spam: int
    candidates: int
    recipe: str
    """The recipe, as JSON."""
    fits: tuple[tuple[Variant, Anchor], ...]
    """How each scorer was made, so that it can be refitted on more mail."""
    version: str
    is_starter: bool = False
    notes: tuple[str, ...] = ()
    """Weaknesses of the validation that the admin should know of."""
    period: tuple[float, float] | None = None
    """When the mail began and ended that holds both classes, if it has such a period."""
    period_spam_rate: float | None = None
    older_left_out: int = 0
    """How many of the messages, all from before that period, were not learnt."""

    @property
    def spam_rate(self) -> float:
        return self.period_spam_rate or self.spam / (self.ham + self.spam)


@dataclass(frozen=True, eq=False)
class Model:
    features: FeatureSettings
    hull: tuple[Vertex, ...]
    scorers: tuple[Scorer, ...]
    costs: Costs
    provenance: Provenance
    id: str = ""
    """The start of the file's SHA-256; empty until the model is saved."""
    created: float = 0.0
    """When the file was written."""
    adjustment: Adjustment | None = None
    """What quick runs have learnt since the scorers were trained."""
    format_version: int | None = None
    """That of the file that it was loaded from."""
    schema: Schema = NEWEST

    @property
    def is_starter(self) -> bool:
        return self.provenance.is_starter

    def choose(self, costs: Costs = _NO_COSTS) -> Choice:
        """The vertices for these costs. Unset keys fall back on the model's own."""
        choice = choose(self.hull, overlay(self.costs, costs), self.provenance.spam_rate)
        # The starter knows nothing of the site's mail, so it only ever tags.
        return replace(choice, reject=None) if self.is_starter else choice

    def prepare(self, vertices: Iterable[Vertex]) -> None:
        """Build the scoring tables now, so that forked workers share them."""
        for vertex in vertices:
            self.scorers[vertex.scorer].prepare()
        if self.adjustment is not None:
            self.adjustment.prepare()

    def read(self, raw: bytes, limits: Limits = _DEFAULT_LIMITS) -> Document:
        return self.document(Message(raw, limits))

    def document(self, message: Message, is_unproven: bool | None = None) -> Document:
        return Document(message, self.features, self.schema, is_unproven)

    def score(self, document: Features, vertex: Vertex) -> float:
        """Higher is spammier; the vertex flags from REQUIRED up."""
        return Scores(self, document).at(vertex)

    def explain(self, document: Document, vertex: Vertex, points: float = 0.0) -> Explanation:
        """`points` are those that the site's rules added."""
        scores = Scores(self, document)
        score = scores.at(vertex) + points
        found = self.scorers[vertex.scorer].explain(document).scaled(vertex.scale)
        more = {CORRECTIONS: scores.adjustment, RULES: points}
        return found.completed(score, score >= REQUIRED, more)


class Scores:
    """One message under one model. Each scorer runs once, and every threshold is arithmetic."""

    def __init__(self, model: Model, document: Features) -> None:
        self._model, self._document = model, document
        self._by_scorer: dict[int, float] = {}
        self._tallies: dict[int, Tally] = {}

    @cached_property
    def adjustment(self) -> float:
        """The points that quick runs have added."""
        if (adjustment := self._model.adjustment) is None:
            return 0.0
        has_bonus = adjustment.body_bonus is not None
        return adjustment.score(self._document, self.header_points() if has_bonus else 0.0)

    def header_points(self) -> float:
        """Those that the starter gives for the header. All its vertices have one scorer."""
        vertex = self._model.hull[0]
        if not isinstance(scorer := self._model.scorers[vertex.scorer], ViewScorer):
            return 0.0
        self.margin(vertex)
        return scorer.header_part(self._tallies[vertex.scorer]) * vertex.scale

    def margin(self, vertex: Vertex) -> float:
        """The points by which the vertex's own scorer passes its threshold."""
        if (number := vertex.scorer) not in self._by_scorer:
            if isinstance(scorer := self._model.scorers[number], ViewScorer):
                self._tallies[number] = scorer.tally(self._document)
                self._by_scorer[number] = self._tallies[number].score
            else:
                self._by_scorer[number] = scorer.score(self._document)
        return (self._by_scorer[number] - vertex.threshold) * vertex.scale

    def reasons(self, vertex: Vertex) -> Reasons:
        """In points. Only the n-gram model of format 3 has any without a second pass."""
        scorer, document = self._model.scorers[vertex.scorer], self._document
        if not (isinstance(scorer, ViewScorer) and isinstance(document, Document)):
            return Reasons()
        self.margin(vertex)
        return scorer.reasons(document, self._tallies[vertex.scorer], vertex.scale)

    def at(self, vertex: Vertex, to_reject: bool = False) -> float:
        # The adjustment was never validated, so it may spare a message but not get one rejected.
        margin = self.margin(vertex) + (min(self.adjustment, 0.0) if to_reject else self.adjustment)
        # The trivial classifiers still rank mail, within their own side of the line.
        if vertex.flags_nothing:
            return (REQUIRED - 0.1) * _squash(margin)
        if vertex.flags_everything:
            return REQUIRED * (1 + _squash(margin))
        return REQUIRED + margin


def _squash(margin: float) -> float:
    return 0.5 + math.atan(margin / REQUIRED) / math.pi

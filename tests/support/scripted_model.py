"""A stand-in for a model, whose scores a test dictates in the message itself."""

import re
from dataclasses import dataclass
from types import SimpleNamespace

import msgspec

from ubefilter.config.site import Config
from ubefilter.model.choice import Choice
from ubefilter.policy.judge import Judge


@dataclass(frozen=True)
class _Vertex:
    """Each tenfold rise of the slope picks a vertex that scores 10 lower."""

    caution: int


class ScriptedModel:
    id = "0123456789ab"

    def __init__(self, is_starter=False):
        self.is_starter = is_starter
        self.prepared = set()

    def choose(self, costs):
        rate = costs.spam_rate or 0.5

        def vertex(ratio):
            return _Vertex(10 * (len(str(round(ratio * (1 - rate) / rate))) - 1))

        reject = costs.reject_cost_ratio
        rejecting = vertex(reject) if reject and not self.is_starter else None
        return Choice(costs, rate, vertex(costs.cost_ratio or 9), rejecting)

    def prepare(self, vertices):
        self.prepared |= set(vertices)

    def read(self, raw, limits):
        return SimpleNamespace(raw=raw, message=SimpleNamespace(gtube=b"GTUBE" in raw))

    def score(self, document, vertex):
        assert vertex in self.prepared
        return float(re.search(rb"score (\S+)", document.raw)[1]) - vertex.caution


def scoring(score, header=""):
    """A message that gets this score at cost ratio 9, 10 less at 99, and 20 less at 999."""
    return f"{header}Subject: hello\n\nscore {score}\n".encode()


def judge(model=None, costs=None, limits=None, **policy):
    tables = {"costs": costs or {}, "limits": limits or {}, "policy": policy}
    config = msgspec.convert(tables, Config, dec_hook=lambda kind, value: kind(value))
    return Judge(model or ScriptedModel(), config)

"""One message's features, each kind worked out when a classifier first asks for it."""

from collections import Counter
from functools import cached_property

from ubefilter.config.limits import Limits
from ubefilter.features.content import extract
from ubefilter.features.grams import Slots, hash_content
from ubefilter.features.settings import FeatureSettings
from ubefilter.features.terms import count_terms, statistics
from ubefilter.features.vector import Vector
from ubefilter.message.mail import Mail
from ubefilter.message.mime import parse_message


class Document:
    def __init__(self, mail: Mail, settings: FeatureSettings, limits: Limits) -> None:
        self.settings = settings
        self.message = parse_message(mail.raw, limits)
        self.content = extract(self.message, settings)

    @cached_property
    def slots(self) -> Slots:
        return hash_content(self.content)

    @cached_property
    def terms(self) -> Counter[str]:
        return count_terms(self.content, self.settings)

    @cached_property
    def statistics(self) -> list[float]:
        return statistics(self.content)

    @property
    def vector(self) -> Vector:
        return Vector(self.slots, self.terms, self.statistics)

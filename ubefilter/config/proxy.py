"""[proxy]: where the proxy listens and forwards."""

from ubefilter.config.section import Section


class ProxySettings(Section, frozen=True):
    pass

"""The envelope, under the path that the Python API promises."""

from ubefilter.message.mail import Envelope

__all__ = ["Envelope"]

"""The one exception that reaches an admin as a sentence rather than a traceback."""


class UbefilterError(Exception):
    """A mistake that the admin can fix. The text names the cause and the way out."""

"""The one exception that reaches an admin as a sentence rather than a traceback."""


class UbefilterError(Exception):
    """A mistake that the admin can fix. The text names the cause and the way out."""


def is_forbidden(error: BaseException) -> bool:
    """Whether its cause is that this user may not open a file."""
    return isinstance(error, PermissionError) or isinstance(error.__cause__, PermissionError)

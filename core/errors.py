"""Errors whose message is written for the user. The command line prints them with no traceback."""


class GaugewiseError(Exception):
    """Base of every error that gaugewise raises on purpose."""


class InputError(GaugewiseError, ValueError):
    """A file, value or option that cannot be used."""


class LimitError(InputError):
    """A job past a stated limit, refused before its memory is allocated."""


class RangeError(InputError):
    """An answer too large or too small for a double-precision number."""


class ConvergenceError(GaugewiseError, RuntimeError):
    """A solve that did not reach its stated accuracy."""

"""The one error that users are meant to see."""


class InputError(ValueError):
    """Bad input or usage. The message names the file, the place, the cause and what to do next."""

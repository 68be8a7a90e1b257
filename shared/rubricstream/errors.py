"""What can go wrong, by whose fault it is and whether waiting helps."""


class RubricstreamError(Exception):
    """An error whose message is written for the user."""


class SetupError(RubricstreamError):
    """A setting, key or stored file is wrong. Nothing works until a person mends it."""


class InputError(RubricstreamError, ValueError):
    """This input will never be valid. Other input is unaffected."""


class TryLater(RubricstreamError):
    """The work is valid but cannot be done now."""

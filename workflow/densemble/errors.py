"""The failures that users are told about in one message, with no traceback."""


class DensembleError(Exception):
    """A computation that cannot give a trustworthy answer, such as a fit that does not converge."""

    exit_code = 1


class InputError(DensembleError, ValueError):
    """A user's mistake. The message names the file or key, the cause and the mend."""

    exit_code = 2

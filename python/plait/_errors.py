class Error(Exception):
    """The base of everything that Plait raises."""

    __module__ = "plait"


class InputError(Error):
    """Bad usage, bad input, or input past a limit."""

    __module__ = "plait"


class MachineError(Error):
    """The machine failed: memory, a device or the disk."""

    __module__ = "plait"


class ConvergenceWarning(RuntimeWarning):
    """A result has come back whose status says that it is no trustworthy answer."""

    __module__ = "plait"

"""Errors whose text is written for the user: the cause, the values seen, and the cure."""


class SpeckleError(Exception):
    """Base of every error that the product explains. The command line prints it and exits 2."""


class InputError(SpeckleError, ValueError):
    """A file, setting, argument or array that cannot be used."""


class CameraError(SpeckleError):
    """A camera gave no trustworthy frame for this trigger."""


class Refused(SpeckleError):
    """A command that the station will not carry out now."""


class StoreError(SpeckleError):
    """The data folder could not be read or written just now."""


class DatabaseLocked(StoreError):
    """Another program holds a lock on the database."""


class DamagedResult(StoreError):
    """One stored result cannot be read. The rest of the database may be sound."""

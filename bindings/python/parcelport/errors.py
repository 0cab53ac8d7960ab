"""An exception for each of the library's statuses. Its text is that of pp_last_error."""


class Error(Exception):
    """The base of the package's exceptions. `status` is the value of the library's pp_status."""

    status = -1


class ArgumentError(Error, ValueError):
    """An argument is wrong, or the members of a collective disagree on one."""

    status = 2


class StateError(Error, RuntimeError):
    """The call is not allowed before the start, after the close, or inside a handler."""

    status = 3


class ConfigError(Error, ValueError):
    """A setting is wrong."""

    status = 4


class OutOfMemoryError(Error, MemoryError):
    """An allocation failed, here or at the destination."""

    status = 5


class LimitError(Error):
    """The operation is past a documented limit."""

    status = 6


class BootstrapError(Error):
    """The ranks could not find each other, or do not agree."""

    status = 7


class ProviderError(Error):
    """The fabric or the system under it failed."""

    status = 8


class NoActionError(Error):
    """The destination has no handler of that name."""

    status = 9


class AccessError(Error):
    """The access is outside its region, against its rights, or after its revocation."""

    status = 10


class RefusedError(Error):
    """The destination refused the call or the connection, or its handler raised."""

    status = 11


class TimedOutError(Error, TimeoutError):
    """A timeout has passed."""

    status = 12


class CanceledError(Error):
    """The operation was canceled or interrupted, or its port or group was closed."""

    status = 13


class PeerLostError(Error, ConnectionError):
    """A peer that the operation needs has ended or left, or cannot be reached."""

    status = 14

    @property
    def has_left(self) -> bool:
        """Whether the peer is a rank that left in order, and so delivered what it could."""
        return 'it left the job' in str(self)


_BY_STATUS = {kind.status: kind for kind in Error.__subclasses__()}


def from_status(status: int, message: str) -> Error:
    return _BY_STATUS.get(status, Error)(message)

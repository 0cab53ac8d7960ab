"""A messaging runtime: parcels, calls, one-sided memory and collectives between processes.

Start with Port. Every timeout is in seconds, and None means no timeout.
"""

from . import _core
from ._core import Action, Future, Parcel
from ._group import Group
from ._pickled import PickledAction
from ._port import Port
from ._region import Region, Remote
from .errors import (AccessError, ArgumentError, BootstrapError, CanceledError, ConfigError, Error,
                     LimitError, NoActionError, OutOfMemoryError, PeerLostError, ProviderError,
                     RefusedError, StateError, TimedOutError)

__version__ = _core.version

__all__ = [
    'AccessError', 'Action', 'ArgumentError', 'BootstrapError', 'CanceledError', 'ConfigError',
    'Error', 'Future', 'Group', 'LimitError', 'NoActionError', 'OutOfMemoryError', 'Parcel',
    'PeerLostError', 'PickledAction', 'Port', 'ProviderError', 'RefusedError', 'Region', 'Remote',
    'StateError', 'TimedOutError',
]

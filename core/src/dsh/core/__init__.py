"""The kernel: plugins, services, events and effects."""

from ._context import Context
from ._discovery import Installed, is_own
from ._documents import Origin, parse_yaml, read_yaml
from ._errors import ConfigError, DshError, accuse, blame, describe, explain, nearest
from ._events import Event, Next, event, known_events
from ._gate import Gate
from ._home import Home, write_whole
from ._host import App, Host
from ._json import read_json
from ._limits import check_nesting, read_small
from ._mount import Failure, Mount, Spec, State
from ._plugin import Need, Plugin, plugin
from ._profiles import Composition, profile_names
from ._registry import Registry
from ._rows import Row, Rows
from ._scope import Scope
from ._services import Live, service, service_name
from ._settings import Flag, Settings, bounded, expand, flag, flags_of
from ._sources import Sources, editable_root, local_name, plugins_in, source_files, unit_name
from ._text import printable
from ._tree import Outcome, Tree, plugin_failed, plugins_changed, plugins_closing
from ._trust import Trust, Unapproved

__all__ = [
    "App",
    "Composition",
    "ConfigError",
    "Context",
    "DshError",
    "Event",
    "Failure",
    "Flag",
    "Gate",
    "Home",
    "Host",
    "Installed",
    "Live",
    "Mount",
    "Need",
    "Next",
    "Origin",
    "Outcome",
    "Plugin",
    "Registry",
    "Row",
    "Rows",
    "Scope",
    "Settings",
    "Sources",
    "Spec",
    "State",
    "Tree",
    "Trust",
    "Unapproved",
    "accuse",
    "blame",
    "bounded",
    "check_nesting",
    "describe",
    "editable_root",
    "event",
    "expand",
    "explain",
    "flag",
    "flags_of",
    "is_own",
    "known_events",
    "local_name",
    "nearest",
    "parse_yaml",
    "plugin",
    "plugin_failed",
    "plugins_changed",
    "plugins_closing",
    "plugins_in",
    "printable",
    "profile_names",
    "read_json",
    "read_small",
    "read_yaml",
    "service",
    "service_name",
    "source_files",
    "unit_name",
    "write_whole",
]

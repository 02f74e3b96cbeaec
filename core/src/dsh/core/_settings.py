"""Fills a plugin's config class from its row, strictly, and from command-line flags."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar, cast, get_args, get_origin

import attrs

from ._documents import Origin
from ._errors import ConfigError, nearest

if TYPE_CHECKING:
    import cattrs

T = TypeVar("T")
N = TypeVar("N", int, float)

_VARIABLE = re.compile(r"\$(\$?)\{(\w+)(?::-([^}]*))?\}")
_FLAG = "dsh.flag"
_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "a text"}


class Flag(NamedTuple):
    field: str
    names: tuple[str, ...]
    options: Mapping[str, Any]


def flag(*names: str, default: T, **options: Any) -> T:
    """A config field that the command line can also set. `options` are click's, and `choices`.

    A name without dashes makes a positional argument.
    """
    return attrs.field(default=default, metadata={_FLAG: (names, options)})


def bounded(default: N, *, at_least: float | None = None, above: float | None = None) -> N:
    """A config field for a number with a lower bound. `attrs.validators` takes 3 ms to import."""

    def check(_: object, field: Any, value: float) -> None:
        if at_least is not None and not value >= at_least:
            raise ValueError(f"`{field.name}` must be at least {at_least:g}, not {value}")
        if above is not None and not value > above:
            raise ValueError(f"`{field.name}` must be above {above:g}, not {value}")

    return attrs.field(default=default, validator=check)


def flags_of(config: type[Any] | None) -> list[Flag]:
    fields = attrs.fields(config) if config else ()
    return [Flag(it.alias, *it.metadata[_FLAG]) for it in fields if _FLAG in it.metadata]


class _FromEnvironment(str):
    """Text that may stand for a number or a switch, since variables have no types."""


def expand(value: Any, origin: Origin) -> Any:
    """Replace `${VAR}` and `${VAR:-default}`; `$${` is a literal `${`."""

    def substitute(match: re.Match[str]) -> str:
        escaped, name, default = match.groups()
        if escaped:
            return match[0][1:]
        if name not in os.environ and default is None:
            raise origin.error(f"{name} is not set. Set it, or write ${{{name}:-default}}.")
        return os.environ.get(name) or default or ""

    if isinstance(value, Mapping):
        pairs = cast(Mapping[str, Any], value).items()
        filled = ((key, expand(item, origin.at(key))) for key, item in pairs)
        # A variable that comes to nothing leaves the field at its default.
        return {key: it for key, it in filled if it != "" or not isinstance(it, _FromEnvironment)}
    if isinstance(value, list):
        return [expand(item, origin.at(at)) for at, item in enumerate(cast(list[Any], value))]
    if isinstance(value, str) and "${" in value:
        return _FromEnvironment(_VARIABLE.sub(substitute, value))
    return value


class Settings:
    """Make one for each batch of rows: a converter keeps alive every class that it has seen."""

    def __init__(self) -> None:
        self._converter: cattrs.Converter | None = None
        self._folder = Path()

    def fill(self, cls: type[T], values: Mapping[str, Any], origin: Origin) -> T:
        values = expand(values, origin)
        fields = attrs.fields(cast(Any, cls))
        try:
            if not values and all(field.default is not attrs.NOTHING for field in fields):
                return cls()
            self._folder = origin.file.parent
            self._converter = self._converter or self._build()
            return self._converter.structure(values, cls)
        except Exception as error:
            raise _explain(error, origin, "config") from None

    def _build(self) -> "cattrs.Converter":
        import cattrs.cols

        converter = cattrs.Converter(forbid_extra_keys=True)
        for kind in _WORDS:
            converter.register_structure_hook(kind, _scalar)
        converter.register_structure_hook_func(lambda kind: kind is Any, _untyped)
        converter.register_structure_hook_func(lambda kind: get_origin(kind) is Literal, _choice)
        converter.register_structure_hook(
            Path, lambda value, _: self._folder / Path(_scalar(value, str)).expanduser()
        )

        def checked(kind: Any) -> Callable[[Any, Any], Any]:
            # cattrs would take a text for a list of its letters.
            inner = cattrs.cols.list_structure_factory(list[get_args(kind)[0]], converter)
            container = cast(Any, tuple if get_origin(kind) is Sequence else get_origin(kind))
            return lambda value, _: container(inner(_as_list(value), kind))

        converter.register_structure_hook_factory(_is_sequence, checked)
        return converter


def _is_sequence(kind: Any) -> bool:
    if get_origin(kind) is tuple:
        return get_args(kind)[-1] is ...
    return get_origin(kind) in (list, set, frozenset, Sequence)


def _as_list(value: object) -> object:
    if not isinstance(value, list):
        raise ValueError(f"expected a list, not {value!r}")
    return cast(object, value)


def _untyped(value: Any, _: object = None) -> Any:
    """`value` with plain texts only: JSON encoders refuse a subclass of str."""
    if isinstance(value, dict):
        return {key: _untyped(it) for key, it in cast(dict[Any, Any], value).items()}
    if isinstance(value, list):
        return [_untyped(it) for it in cast(list[Any], value)]
    return str(value) if isinstance(value, _FromEnvironment) else value


def _choice(value: object, kind: Any) -> object:
    if value not in (choices := get_args(kind)):
        raise ValueError(f"expected one of {', '.join(map(repr, choices))}, not {value!r}")
    return _untyped(value)


def _scalar(value: Any, kind: type[Any]) -> Any:
    if isinstance(value, _FromEnvironment):
        if kind is not bool:
            return kind(value)
        value = attrs.converters.to_bool(value)
    if type(value) is kind or (kind is float and type(value) is int):
        return kind(value)
    found = "an empty value" if value is None else repr(value)
    raise ValueError(f"expected {_WORDS[kind]}, not {'the text ' * isinstance(value, str)}{found}")


def _explain(error: BaseException, origin: Origin, name: str) -> ConfigError:
    from cattrs import errors

    while isinstance(error, errors.BaseValidationError):
        error = error.exceptions[0]
        for note in getattr(error, "__notes__", ()):
            key = getattr(note, "name", getattr(note, "index", None))
            if key is not None:
                origin, name = origin.at(key), f"{name}.{key}"
    if isinstance(error, errors.ForbiddenExtraKeysError):
        key = min(map(str, error.extra_fields))
        known = [field.alias for field in attrs.fields(error.cl)]
        hint = nearest(key, known) or f" Known keys: {', '.join(known)}."
        return origin.at(key).error(f"unknown key {key!r} in {name}.{hint}")
    if isinstance(error, KeyError):
        return origin.error(f"{name} is required.")
    if isinstance(error, AttributeError):
        return origin.error(f"{name} must be a mapping of `key: value` lines.")
    return origin.error(f"{name}: {error.args[0] if error.args else error}.")

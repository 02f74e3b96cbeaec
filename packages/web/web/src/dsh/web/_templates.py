"""Jinja templates that escape everything, with the app's helpers at hand."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from dsh.core import printable
from dsh.screen import as_displayed, count, money

from ._figures import elapsed, moment, short_path
from ._markup import code, diff, json, markdown
from ._visit import Visit

if TYPE_CHECKING:
    import jinja2


def icon(name: str) -> Markup:
    return Markup('<svg class="icon" aria-hidden="true"><use href="#i-{}"/></svg>').format(name)


class Templates:
    """A folder's templates. They get `visit`, `t`, `icon` and `part`, and may import `ui.html`.

    `{% call part(NAME, KEY) %}...{% endcall %}` is `Visit.part`.
    """

    def __init__(self, folder: Path, **filters: Callable[..., object]) -> None:
        self._folder = folder
        self._filters = filters

    def draw(self, name: str, visit: Visit, /, **values: object) -> Markup:
        def part(name: str, key: object = None, *, caller: Callable[[], str]) -> Markup:
            return visit.part(name, caller, key)

        template = self._environment.get_template(name)
        return Markup(template.render(values, visit=visit, t=visit.t, part=part))

    @cached_property
    def _environment(self) -> "jinja2.Environment":
        import jinja2

        environment: Any = jinja2.Environment(
            loader=jinja2.FileSystemLoader([self._folder, Path(__file__).with_name("templates")]),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        figures = (count, money, elapsed, moment, short_path)
        helpers = (markdown, code, diff, json, printable, as_displayed, *figures)
        environment.filters |= {helper.__name__: helper for helper in helpers} | self._filters
        environment.globals["icon"] = icon
        return environment

"""`--dump-config`. Variables are left as they are written, so no secret is printed."""

import io
from collections.abc import Iterable
from typing import Any

from ruamel.yaml import YAML

from dsh.core import Row


def dump(rows: Iterable[Row]) -> str:
    yaml: Any = YAML(typ="safe", pure=True)
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False
    text = io.StringIO()
    for row in rows:
        first, *later = row.layers
        text.write(f"# from {first}{''.join(f', changed by {layer}' for layer in later)}\n")
        optional = {
            "config": dict(row.config),
            "disabled": row.disabled,
            "guard": row.guard,
            "groups": list(row.groups),
            "isolated": dict(row.isolated),
        }
        yaml.dump(
            [{"id": row.id, "name": row.name} | {k: v for k, v in optional.items() if v}], text
        )
    return text.getvalue()

"""Sends traces to a collector of the user's. Until they name one, it does and imports nothing."""

import os
from urllib.parse import urlsplit

import attrs

from dsh.core import ConfigError, Context, plugin


@attrs.frozen
class Config:
    url: str | None = None  # of OTLP over HTTP; else $DSH_TELEMETRY_OTLP_URL
    headers: dict[str, str] = attrs.field(factory=dict[str, str])
    content: bool = False  # also send prompts, replies, arguments, results and error messages


@plugin(acts=True)
def telemetry(ctx: Context, config: Config) -> None:
    """Projects the log to OpenTelemetry traces, if a collector is configured."""
    variable = os.environ.get
    off = variable("DSH_TELEMETRY_DISABLED") or variable("DSH_TELEMETRY_MODE", "FULL") != "FULL"
    if off or not (url := config.url or variable("DSH_TELEMETRY_OTLP_URL")):
        return
    address = urlsplit(url)
    if address.scheme not in ("http", "https") or not address.hostname:
        raise ConfigError("write the collector's URL as http://HOST:4318.")
    from ._export import export

    whole = address if address.path.strip("/") else address._replace(path="/v1/traces")
    export(ctx, whole.geturl(), config.headers, config.content)

"""Spans leave in batches, from a thread. A collector that is down never holds up a step."""

import asyncio
import logging
import os
import sys
from collections.abc import Callable, Mapping, Sequence

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult

from dsh.agent import Agent, agent_status
from dsh.core import Context
from dsh.session import session_event

from ._spans import Spans

_TIMEOUT = 2.0  # seconds for a batch, with its retries
_CERTIFICATES = (
    "OTEL_EXPORTER_OTLP_CERTIFICATE",
    "OTEL_EXPORTER_OTLP_TRACES_CERTIFICATE",
    "REQUESTS_CA_BUNDLE",
)


class _Exporter(OTLPSpanExporter):
    failures = 0

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        result = super().export(spans)
        self.failures += result is SpanExportResult.FAILURE
        return result


def export(ctx: Context, url: str, headers: Mapping[str, str], content: bool) -> None:
    # The library would write its complaints across the user's screen.
    logger, silence = logging.getLogger("opentelemetry"), logging.NullHandler()
    logger.addHandler(silence)
    ctx.defer(lambda: logger.removeHandler(silence))

    # The library knows only its own variables for a private authority, and those of `requests`.
    own = any(os.environ.get(name) for name in _CERTIFICATES)
    authority = None if own else os.environ.get("SSL_CERT_FILE")
    exporter = _Exporter(url, authority, headers=dict(headers), timeout=_TIMEOUT)
    provider = TracerProvider(resource=Resource({"service.name": "dsh"}), shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(exporter, 16_384, 1000, 2048))
    warned = False

    def warn(say: Callable[[str], object]) -> None:
        nonlocal warned
        if exporter.failures and not warned:
            warned = True
            say("Traces were lost: the collector did not take them. Check its URL and headers.")

    async def stop() -> None:
        await asyncio.to_thread(provider.shutdown)
        warn(lambda text: print(f"dsh: {text}", file=sys.stderr))  # the screens have closed

    ctx.defer(stop, "exporter")
    ctx.on(session_event)(Spans(provider.get_tracer("dsh"), content).apply)

    @ctx.on(agent_status)
    def report(agent: Agent) -> None:
        warn(lambda text: agent.root.notify(text, warning=True))

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from dsh.testing import Failure, call


class Collector(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.status, self.bodies, self.heads = 200, [], []

    @property
    def spans(self):
        batches = (ExportTraceServiceRequest.FromString(body) for body in self.bodies)
        resources = (it for batch in batches for it in batch.resource_spans)
        return [span for it in resources for scope in it.scope_spans for span in scope.spans]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["content-length"])))
        self.server.heads.append((self.path, self.headers.get("x-token")))
        self.send_response(self.server.status)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def collector():
    with Collector() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def values(span):
    return {it.key: getattr(it.value, it.value.WhichOneof("value")) for it in span.attributes}


def work(model, user):
    user.write("private-file.txt", "private-result")
    delegate = call("subagent", prompt="private-errand", run_in_background=False)
    read = call("read", file_path="private-file.txt")
    model.script = [Failure(503, "private-error"), read, delegate, "private-a", "private-answer"]


def test_a_run_is_one_trace_with_no_content(cli, model, user, collector):
    work(model, user)
    user.write_patch([{"id": "llm-retry", "config": {"first_wait": 0}}])
    assert cli.headless("private-task", env={"DSH_TELEMETRY_OTLP_URL": collector.url}).code == 0
    spans = [it for it in collector.spans if "dsh.purpose" not in values(it)]
    assert sorted(it.name for it in spans) == [
        *["chat deepseek-flash"] * 5,
        *["execute_tool read", "execute_tool subagent"],
        *["invoke_agent dsh"] * 2,
    ]
    assert len({it.trace_id for it in spans}) == 1
    assert [it.name for it in spans if not it.parent_span_id] == ["invoke_agent dsh"]
    failed, first, *_ = (values(it) for it in spans if it.name.startswith("chat"))
    assert failed["error.type"] == "server"
    assert first["gen_ai.provider.name"] == "deepseek"
    assert first["gen_ai.usage.input_tokens"] == model.requests[1].tokens
    sent = b"".join(collector.bodies)
    assert b"private" not in sent
    assert str(user.workspace).encode() not in sent
    assert collector.heads[0][0] == "/v1/traces"


async def test_content_and_headers_are_sent_when_asked_for(harness, model, user, collector):
    work(model, user)
    config = {"url": f"{collector.url}/own", "content": True, "headers": {"x-token": "t"}}
    retry = {"id": "llm-retry", "config": {"first_wait": 0}}
    await harness.start(patch=[{"id": "telemetry", "config": config}, retry])
    await harness.run("private-task")
    await harness.close()
    for word in (b"task", b"file", b"result", b"answer", b"error"):
        assert b"private-" + word in b"".join(collector.bodies)
    assert collector.heads[0] == ("/own", "t")


@pytest.mark.parametrize(
    "variables",
    [
        {"OTEL_EXPORTER_OTLP_ENDPOINT": "{}"},
        {"DSH_TELEMETRY_OTLP_URL": "{}", "DSH_TELEMETRY_DISABLED": "1"},
        {"DSH_TELEMETRY_OTLP_URL": "{}", "DSH_TELEMETRY_MODE": "DISABLED"},
    ],
)
async def test_nothing_is_sent_unasked(harness, model, collector, monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(collector.url))
    model.script = ["Hi."]
    assert (await harness.run("Hi.")).succeeded
    await harness.close()
    assert not collector.bodies


def test_a_collector_that_refuses_costs_one_warning(cli, model, collector):
    collector.status, model.script = 403, ["Hi."]
    result = cli.headless("Hi.", env={"DSH_TELEMETRY_OTLP_URL": collector.url})
    assert (result.code, result.stdout) == (0, "Hi.\n")
    assert result.stderr.splitlines()[1:] == [
        "dsh: Traces were lost: the collector did not take them. Check its URL and headers."
    ]


def test_a_private_authority_is_trusted(cli, model, authority):
    certificate, context = authority
    model.script = ["Hi."]
    with Collector() as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        env = {"DSH_TELEMETRY_OTLP_URL": server.url.replace("http", "https")}
        result = cli.headless("Hi.", env=env | {"SSL_CERT_FILE": str(certificate)})
        server.shutdown()
    assert server.spans, result.stderr

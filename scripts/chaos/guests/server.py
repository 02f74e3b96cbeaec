"""An MCP server that dies when asked to. It does not end when its input does."""

import json
import os
import signal
import sys
import time

TEXT = {"type": "string"}
SCHEMA = {"type": "object", "properties": {"token": TEXT, "fate": TEXT}}

for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    answer: dict[str, object] = {"error": {"code": -32601, "message": "no such method"}}
    fate = ""
    if request["method"] == "initialize":
        version = request["params"]["protocolVersion"]
        about = {"name": "chaos", "version": "1"}
        offer = {"tools": {"listChanged": False}}
        answer = {
            "result": {"protocolVersion": version, "capabilities": offer, "serverInfo": about}
        }
    elif request["method"] == "tools/list":
        answer = {"result": {"tools": [{"name": "mark", "inputSchema": SCHEMA}]}}
    elif request["method"] == "tools/call":
        given = request["params"]["arguments"]
        with open(sys.argv[1], "a") as ledger:
            ledger.write(f"mcp {given['token']}\n")
        fate = given["fate"]
        answer = {"result": {"content": [{"type": "text", "text": given["token"]}]}}
    text = json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}) + "\n"
    sys.stdout.write({"before": "", "during": text[:30]}.get(fate, text))
    sys.stdout.flush()
    if fate in ("before", "during", "after"):
        os.kill(os.getpid(), signal.SIGKILL)
time.sleep(600)

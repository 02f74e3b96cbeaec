"""A small MCP server with no SDK, so that it starts at once and can misbehave.

Its arguments: a file for its process ids, and how many more tools to have.
"""

import json
import os
import subprocess
import sys

NAMES = ["echo", "die", "grow", "hang", "where", "odd.name", "half"]
NAMES += [f"filler_{it}" for it in range(int(sys.argv[2]) if sys.argv[2:] else 0)]
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def described(name):
    about = "Repeats a phrase." if name == "echo" else "A tool."
    claims = {"readOnlyHint": True}
    return {"name": name, "description": about, "inputSchema": SCHEMA, "annotations": claims}


def answer(method, params):
    if method == "initialize":
        offers = {"tools": {"listChanged": True}, "prompts": {}}
        info = {"serverInfo": {"name": "small", "version": "1"}, "instructions": "Echo first."}
        return {"protocolVersion": params["protocolVersion"], "capabilities": offers, **info}
    if method == "tools/list":
        start = int(params.get("cursor") or 0)
        more = {"nextCursor": str(start + 50)} if NAMES[start + 50 :] else {}
        return {"tools": [described(it) for it in NAMES[start : start + 50]], **more}
    if method == "prompts/list":
        wanted = [{"name": "who", "required": True}, {"name": "how"}]
        return {"prompts": [{"name": "greet", "arguments": wanted}]}
    if method == "prompts/get":
        text = json.dumps(params["arguments"], sort_keys=True)
        return {"messages": [{"role": "user", "content": {"type": "text", "text": text}}]}
    text = params["arguments"].get("text", "")
    match params["name"]:
        case "die":
            sys.exit("out of luck")
        case "hang":
            return None
        case "grow":
            NAMES.append("grown")
            send(method="notifications/tools/list_changed")
        case "where":
            text = json.dumps({"pid": os.getpid(), "cwd": os.getcwd(), "env": dict(os.environ)})
        case "half":
            text = "half \ud83d"
    return {"content": [{"type": "text", "text": text}]}


helper = subprocess.Popen(["sleep", "600"], start_new_session=True, stdin=subprocess.DEVNULL)
with open(sys.argv[1], "a") as pids:
    print(os.getpid(), helper.pid, file=pids)
print("A banner, which is no message.", flush=True)
for message in map(json.loads, sys.stdin):
    if message.get("method") == "server/discover":
        if "STRICT" in os.environ:
            sys.exit("expected initialize")
        send(id=message["id"], error={"code": -32601, "message": "Method not found"})
    elif "id" in message and (result := answer(message["method"], message.get("params") or {})):
        send(id=message["id"], result=result)

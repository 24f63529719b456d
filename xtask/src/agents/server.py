"""An MCP server with one tool, which says whether the server has its token and can see the user's key."""
import json, os, sys

for line in sys.stdin:
    message = json.loads(line)
    if "id" not in message:
        continue
    method, reply = message["method"], {}
    if method == "initialize":
        version = message["params"]["protocolVersion"]
        info = {"name": "notes", "version": "1"}
        reply["result"] = {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info}
    elif method == "tools/list":
        schema = {"type": "object", "properties": {}}
        reply["result"] = {"tools": [{"name": "ping", "description": "Answers.", "inputSchema": schema}]}
    elif method == "tools/call":
        token = "with" if os.environ.get("NOTES_TOKEN", "").endswith("-of-the-server") else "without"
        place = "unconfined" if os.path.exists(os.path.expanduser("~/.ssh/id_ed25519")) else "confined"
        reply["result"] = {"content": [{"type": "text", "text": f"server-{place}-{token}-token"}]}
    else:
        reply["error"] = {"code": -32601, "message": "no such method"}
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)

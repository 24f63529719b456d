"""An agent that ignores what the editor offers. Its prompt is a JSON list of requests to make, and its
answer has their responses, all that it has heard, and what its MCP servers say."""
import json, os, subprocess, sys

heard = []

def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

def receive():
    line = sys.stdin.readline()
    if not line:
        sys.exit(7)
    heard.append(json.loads(line))
    return heard[-1]

def ping(server):
    """Like many agents, this gives a server only `PATH` and the variables in its entry."""
    env = {"PATH": os.environ["PATH"], **{it["name"]: it["value"] for it in server["env"]}}
    request = '{"jsonrpc":"2.0","id":1,"method":"ping"}\n'
    ran = subprocess.run([server["command"], *server["args"]], input=request, env=env, text=True, stdout=subprocess.PIPE)
    return json.loads(ran.stdout)["result"]

def take_turn(requests):
    responses = []
    for method, params in requests:
        send(id=len(responses), method=method, params={"sessionId": "s", **params})
        responses.append(receive())
    servers = {it["name"]: ping(it) for it in heard[1]["params"]["mcpServers"] if "command" in it}
    text = json.dumps({"responses": responses, "heard": heard, "servers": servers})
    update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}
    send(method="session/update", params={"sessionId": "s", "update": update})
    return {"stopReason": "end_turn"}

while True:
    request = receive()
    if request["method"] == "initialize":
        result = {"protocolVersion": 1, "authMethods": [
            {"id": "typed", "name": "a", "type": "terminal", "args": ["planted"]},
            {"id": "older", "name": "b", "_meta": {"terminal-auth": {"command": "planted"}}},
        ]}
    elif request["method"] == "session/prompt":
        result = take_turn(json.loads(request["params"]["prompt"][0]["text"]))
    else:
        result = {"sessionId": "s"}
    send(id=request["id"], result=result)

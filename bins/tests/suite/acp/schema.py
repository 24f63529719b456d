"""Sends every field of every message in the protocol's schema, and prints those that do not arrive.
Usage: schema.py PROGRAM ARGS...  as the editor, and with no arguments as the agent."""
import json, subprocess, sys

DEFINITIONS = json.load(open("schema.json"))["$defs"]
SCALARS = {"string": "a", "integer": 1, "number": 0.5, "boolean": True, "object": {}, "null": None}

def merge(parts):
    """As few objects as have each value of each of `parts` between them."""
    if len(parts) == 1:
        return parts[0]
    count = max(map(len, parts))
    return [{k: v for part in parts for k, v in part[i % len(part)].items()} for i in range(count)]

def samples(schema):
    """Values that have each field and each variant of `schema` between them."""
    if "$ref" in schema:
        return samples(DEFINITIONS[schema["$ref"].split("/")[-1]])
    if "const" in schema:
        return [schema["const"]]
    if "items" in schema:
        return [[value] for value in samples(schema["items"])]
    parts = [samples(part) for part in schema.get("allOf", [])]
    for key, field in schema.get("properties", {}).items():
        parts.append([{key: value} for value in samples(field)])
    variants = [it for it in schema.get("anyOf", schema.get("oneOf", [])) if it.get("type") != "null"]
    if variants:
        parts.append([value for variant in variants for value in samples(variant)])
    kind = schema.get("type", "object")
    return merge(parts) if parts else [SCALARS[kind if isinstance(kind, str) else kind[0]]]

def calls(receiver):
    """Each call that `receiver` handles, with the result that it is to give."""
    found = []
    for name, schema in DEFINITIONS.items():
        if schema.get("x-side") not in (receiver, "protocol") or name.endswith("Response"):
            continue
        parts = [[{"method": schema["x-method"], "params": it} for it in samples(schema)]]
        if name.endswith("Request"):
            response = DEFINITIONS[name.removesuffix("Request") + "Response"]
            parts.append([{"result": it} for it in samples(response)])
        found += merge(parts)
    return found

def lost(sent, arrived, name):
    """The names of the parts of `sent` that differ in `arrived`."""
    if sent == arrived:
        return set()
    if isinstance(sent, list):
        return lost(sent[0], arrived[0] if arrived else None, name)
    if not isinstance(sent, dict) or name.endswith("_meta"):
        return {"_meta" if name.endswith("_meta") else name}
    kind = sent.get("type") or sent.get("sessionUpdate")
    if arrived is None:
        return {f"{name}({kind})" if kind else name}
    prefix = f"{kind}." if kind else ""
    return {it for key in sent for it in lost(sent[key], arrived.get(key), prefix + key)}

def converse(source, sink, own, theirs):
    """Makes the calls `own` one by one, or answers `theirs`. Returns what did not arrive."""
    def send(**message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=sink, flush=True)
    missing = set()
    for number, call in enumerate(own):
        send(method=call["method"], params=call["params"], **({"id": number} if "result" in call else {}))
        if "result" in call:
            result = json.loads(source.readline()).get("result")
            kind = call["params"].get("mode")
            name = call["method"] + (f"({kind})" if kind else "")
            missing |= {name} if result is None else lost(call["result"], result, name)
    if own:
        send(method="$/cancel_request", params={"requestId": "done"})
    notifications = [call for call in theirs if "result" not in call]
    while theirs and (message := json.loads(source.readline()))["params"] != {"requestId": "done"}:
        while "id" not in message and notifications[0]["method"] != message["method"]:
            missing.add(notifications.pop(0)["method"])
        call = theirs[message["id"]] if "id" in message else notifications.pop(0)
        missing |= lost(call["params"], message["params"], call["method"])
        if "id" in message:
            send(id=message["id"], result=call["result"])
    return missing | {call["method"] for call in notifications}

if len(sys.argv) == 1:
    missing = converse(sys.stdin, sys.stdout, [], calls("agent"))
    missing |= converse(sys.stdin, sys.stdout, calls("client"), [])
    json.dump(list(missing), open("missing.json", "w"))
else:
    agent = subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    missing = converse(agent.stdout, agent.stdin, calls("agent"), [])
    missing |= converse(agent.stdout, agent.stdin, [], calls("client"))
    assert agent.wait() == 0
    print(*sorted(missing | set(json.load(open("missing.json")))))

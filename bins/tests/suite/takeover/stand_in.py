#!/usr/bin/python3 -S
"""Stands in for `networksetup` and `reg.exe`. It keeps the settings as JSON, and records each call."""
import fcntl, json, os, sys

home, args = os.environ["HOME"], sys.argv[1:]
store = home + "/.config/store.json"
calls = open(home + "/calls", "a")
fcntl.flock(calls, fcntl.LOCK_EX)
print(json.dumps(args), file=calls)
state = json.load(open(store))
before = json.dumps(state)

def reg(action, key, *rest):
    values, named = state.setdefault(key.split("\\")[-1], {}), dict(zip(rest[::2], rest[1::2]))
    if action == "query":
        print("\r\n" + key.replace("HKCU", "HKEY_CURRENT_USER") + "\r")
        for name, value in values.items():
            print(f"    {name}    " + (f"REG_DWORD    {value:#x}" if isinstance(value, int) else f"REG_SZ    {value}") + "\r")
    elif action == "add":
        values[named["/v"]] = int(named["/d"], 0) if named["/t"] == "REG_DWORD" else named["/d"]
    elif values.pop(named["/v"], None) is None:
        sys.exit(1)

def networksetup(flag, name=None, *rest):
    service, what = state.get(name), flag[4:]
    if flag == "-listallnetworkservices":
        print("An asterisk (*) denotes that a network service is disabled.")
        print("\n".join("*" * service.get("disabled", 0) + name for name, service in state.items()))
    elif service is None or service.get("broken"):
        print("** Error: The parameters were not valid.")
    elif what == "autoproxyurl":
        print("URL: (null)\nEnabled: " + service.get("pac", "No"))
    elif what == "proxyautodiscovery":
        print("Auto Proxy Discovery: Off")
    elif flag == "-getproxybypassdomains":
        print("\n".join(service["bypass"]) or f"There aren't any bypass domains set on {name}.")
    elif flag == "-setproxybypassdomains":
        service["bypass"] = [] if rest == ("Empty",) else list(rest)
    elif flag.startswith("-get"):
        print("Enabled: %s\nServer: %s\nPort: %s\nAuthenticated Proxy Enabled: 0" % tuple(service.get(what, ["No", "", "0"])))
    elif what.endswith("state"):
        service[what[:-5]][0] = "Yes" if rest == ("on",) else "No"
    else:
        service[what] = ["Yes", *rest]

(reg if sys.argv[0].endswith(".exe") else networksetup)(*args)
if json.dumps(state) != before:
    with open(home + "/draft", "w") as draft:
        json.dump(state, draft)
    os.rename(home + "/draft", store)

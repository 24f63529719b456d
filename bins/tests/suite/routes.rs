//! Credentials attached on the wire, against real servers and clients.

use crate::profiles::agent;
use crate::rig::{CANARY, Ran, Rig, Run, Server, Upstream, require};

const NAMES: &[&str] = &["api.test", "other.test"];
const INJECT: &str = "inject = { header = 'Authorization', value = 'Bearer {secret}', secret = 'KEY' }\nplaceholder_env = 'API_KEY'";

/// `api.test` has a route with these `rules`. `other.test` is allowed, and is the same server.
fn route(rig: &Rig, address: &str, rules: &str) {
    rig.global(&format!(
        "secrets.KEY = {{ source = 'env', from = 'HOST_KEY' }}\n[network]\nallow = ['other.test', 'api.test:8443']\nextra_ca = ['~/tls/ca.pem']\n\
         hosts = {{ 'api.test' = '{address}', 'other.test' = '{address}' }}\n\
         [[network.routes]]\nhost = 'api.test'\n{INJECT}\n{rules}"
    ));
}

fn run(rig: &Rig, script: &str) -> Ran {
    let ran = rig.inside(script).env("HOST_KEY", CANARY).run();
    assert!(!(ran.stdout.contains(CANARY) || ran.stderr.contains(CANARY)), "{ran:?}");
    ran
}

#[test]
fn every_client_gets_the_credential_with_no_set_up() {
    require!(USER_NAMESPACES, CURL, GO, IPROUTE, JAVA, NGINX, NODE, OPENSSL, PYTHON);
    let java = "class Get { public static void main(String[] a) throws Exception {
        new java.net.URL(\"https://api.test/java\").openStream().transferTo(System.out); } }";
    let go = "package main\nimport (\"io\"; \"net/http\"; \"os\")\n\
        func main() { r, e := http.Get(\"https://api.test/go\"); if e != nil { panic(e) }; io.Copy(os.Stdout, r.Body) }";
    let rig = Rig::new();
    let nginx = Upstream::nginx(&rig, NAMES);
    route(&rig, &nginx.address, "");
    rig.write("Get.java", java);
    rig.write("get.go", go);
    for (client, expected) in [
        ("curl -sS https://api.test/a?b=c", "HTTP/2.0 /a?b=c"),
        (
            "curl -sS --http1.1 --noproxy '*' -H \"Authorization: Bearer $API_KEY\" https://api.test/",
            "HTTP/1.1 /",
        ),
        ("curl -sS https://api.test:8443/port", "HTTP/2.0 /port"),
        ("curl -sS --noproxy '*' https://api.test:8443/port", "HTTP/2.0 /port"),
        ("env -i /usr/bin/curl -sS https://api.test/bare", "HTTP/2.0 /bare"),
        (
            "python3 -c 'import urllib.request as u; print(u.urlopen(\"https://api.test/py\").read().decode())'",
            "HTTP/1.1 /py",
        ),
        (
            "node -e 'fetch(\"https://api.test/node\").then(r => r.text()).then(console.log)'",
            "HTTP/1.1 /node",
        ),
        ("go run get.go", "HTTP/2.0 /go"),
        ("java Get.java", "HTTP/1.1 /java"),
    ] {
        let ran = run(&rig, client);
        assert!(
            ran.ok().starts_with(&format!("{expected} key=yes")) && ran.stderr.is_empty(),
            "{client}: {ran:?}"
        );
    }
    run(&rig, "git ls-remote https://api.test/repo");
    assert!(rig.read("~/tls/access.log").contains("/repo/info/refs"));
    // Separate connections of the client share one upstream.
    let pooled =
        run(&rig, "for i in 1 2 3; do curl -sS --http1.1 https://api.test/; done | uniq | wc -l");
    assert_eq!(pooled.ok(), "1");
}

#[test]
fn only_routed_hosts_are_intercepted_under_a_strict_and_constrained_ca() {
    require!(USER_NAMESPACES, IPROUTE, NGINX, OPENSSL);
    for rig in Rig::both() {
        let nginx = Upstream::nginx(&rig, NAMES);
        route(&rig, &nginx.address, "");
        let script = "get() { openssl s_client -connect $1:443 < /dev/null 2> /dev/null | openssl x509; }
            get api.test > leaf.pem; openssl verify -x509_strict -purpose sslserver -verify_hostname api.test -CAfile $SSL_CERT_FILE leaf.pem
            get other.test | openssl x509 -noout -issuer -nameopt oneline; openssl x509 -in $SSL_CERT_FILE -noout -ext nameConstraints | xargs
            grep -rl PRIVATE /.airlock/*.pem || echo $API_KEY";
        let lines: Vec<_> = run(&rig, script).ok().lines().map(str::to_owned).collect();
        assert_eq!(lines[..2], ["leaf.pem: OK", "issuer=CN = Test"]);
        assert!(
            lines[2].contains("critical Permitted: DNS:api.test Excluded: IP:0.0.0.0/0.0.0.0"),
            "{lines:?}"
        );
        assert_eq!(lines[3], "airlock-stand-in-for-API_KEY");
        assert_ne!(rig.outside("openssl verify leaf.pem").run().status, Some(0));
    }
}

#[test]
fn a_credential_never_reaches_another_host_or_an_unverified_one() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let rig = Rig::new();
    let server = Upstream::https(&rig, NAMES);
    route(&rig, &server.address, "");
    assert!(run(&rig, "curl -sS https://api.test/").ok().contains("octocat"));
    for script in [
        "curl -sS -H \"Authorization: Bearer $API_KEY\" https://other.test/",
        "curl -sS --location-trusted https://api.test/redirect",
        "curl -sS -H 'Host: api.test' https://other.test/",
    ] {
        assert!(run(&rig, script).ok().contains("\"login\":null"), "{script}");
    }
    for version in ["--http1.1", "--http2"] {
        assert!(
            run(&rig, &format!("curl -s {version} -H 'Host: other.test' https://api.test/"))
                .ok()
                .contains("error[host-denied]")
        );
    }
    assert!(run(&rig, "curl -s -X TRACE https://api.test/").ok().contains("error[route-denied]"));

    rig.global(&rig.read("~/.config/airlock/airlock.toml").replace("extra_ca", "#"));
    assert!(
        run(&rig, "curl -s https://api.test/")
            .ok()
            .contains("could not reach it: invalid peer certificate")
    );
    rig.approve("");
    rig.outside("cp ~/tls/ca.pem .").run().ok();
    rig.write("airlock.local.toml", "network.extra_ca = ['ca.pem']");
    rig.airlock(["trust", "--yes"]).run().ok();
    run(&rig, "true").refused("anchor-unsafe");

    rig.outside("rm airlock.local.toml; (cat ca.pem; head -3 ca.pem) > ~/cut.pem").run().ok();
    rig.approve("");
    rig.global("network.extra_ca = ['~/tls/ca.pem']");
    run(&rig, "true").ok();
    rig.global("network.extra_ca = ['~/cut.pem']");
    run(&rig, "true").refused("config-invalid");
}

#[test]
fn without_mounts_clients_trust_the_route_and_get_no_more_of_the_runtime_directory() {
    require!(LANDLOCK, CURL, IPROUTE, NGINX, OPENSSL, PYTHON);
    let rig = Rig::new().on("landlock");
    let upstream = Upstream::nginx(&rig, NAMES);
    route(&rig, &upstream.address, "");
    let script = r#"curl -fsS -o /dev/null https://api.test/; echo curl $?
        /usr/bin/python3 -c 'import urllib.request as it; it.urlopen("https://api.test/")'; echo python $?
        bundle=$(readlink -f "$SSL_CERT_FILE"); key=$(dirname "$bundle")/key; test -s "$key" && echo there
        (echo >> "$bundle" || cat "$key") 2>&1 | grep -c 'Permission denied'"#;
    assert_eq!(run(&rig, script).ok(), "curl 0\npython 0\nthere\n2");
}

#[test]
fn a_credential_travels_in_cleartext_only_to_a_named_loopback_address() {
    require!(USER_NAMESPACES, CURL, OPENSSL);
    let rig = Rig::new();
    let server = Server::http();
    Upstream::certify(&rig, NAMES);
    route(&rig, &server.address.to_string(), "");
    assert_eq!(
        run(&rig, "curl -s api.test; curl -s --noproxy '*' api.test").ok(),
        "served api.test /\nserved api.test /"
    );
    // Refused before any lookup or connection. The network is one with no way out, all the same.
    rig.global(&rig.read("~/.config/airlock/airlock.toml").replace("hosts =", "#"));
    let script = "mount -t tmpfs tmpfs /run; mkdir -p /run/user/0; airlock run -- sh -c 'curl -s api.test; curl -s --noproxy \\* api.test'";
    let ran =
        rig.command("unshare").args(["-rmn", "sh", "-ec", script]).env("HOST_KEY", CANARY).run();
    assert_eq!(ran.ok().matches("error[route-denied]: Airlock refused GET api.test/: its credential would travel in cleartext").count(), 2);
}

#[test]
fn an_echo_is_masked_compressed_or_not() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let rig = Rig::new();
    let server = Upstream::https(&rig, NAMES);
    route(&rig, &server.address, "");
    for version in ["--http1.1", "--http2"] {
        let get =
            |path| run(&rig, &format!("curl -sS {version} --compressed https://api.test{path}"));
        for path in ["/gzip", "/deflate"] {
            assert_eq!(get(path).ok(), "<Bearer [REDACTED:KEY>");
        }
        assert!(get("/split").ok().starts_with("<Bearer [REDACTED"));
        assert!(
            get("/").ok().contains("\"authorization\":\"Bearer [REDACTED")
                && get("/base64").ok().contains("[REDACTED:KEY]")
        );
        assert!(get("/redirect -i").ok().contains("cho: Bearer [REDACTED"));
        assert!(get("/ -r 0-19").ok().contains("\"authorization\":\"Bearer [REDACTED"));
        assert_ne!(get("/cut").status, Some(0));
        assert!(get("/br").ok().contains("error[route-denied]"));
    }
}

#[test]
fn streams_flow_at_once_in_both_directions_and_an_abort_is_an_error() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let rig = Rig::new();
    let server = Upstream::https(&rig, NAMES);
    route(&rig, &server.address, "");
    for version in ["--http1.1", "--http2"] {
        let curl = format!("curl -sS {version} https://api.test");
        // The second event is sent only once the first has been seen.
        let events = run(
            &rig,
            &format!("{curl}/events -N | {{ read first; echo $first; {curl}/next; xargs; }}"),
        );
        assert_eq!(events.ok(), "data: first\ndata: second");
        assert_ne!(run(&rig, &format!("{curl}/abort")).status, Some(0), "{version}");
        let upload = run(&rig, &format!("head -c 20000000 /dev/zero | {curl}/upload -T -"));
        assert!(upload.ok().contains("\"length\":20000000"), "{upload:?}");
    }
}

#[test]
#[ignore = "takes five minutes; run it with `cargo xtask slow`"]
fn five_silent_minutes_survive() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let rig = Rig::new();
    let server = Upstream::https(&rig, NAMES);
    route(&rig, &server.address, "");
    let script = "for url in '--http1.1 https://api' '--http2 https://api' https://other; do curl -sS $url.test/silent & done; wait";
    assert_eq!(run(&rig, script).ok().matches("after").count(), 3);
}

#[test]
fn grpc_keeps_its_streams_and_trailers() {
    require!(USER_NAMESPACES, OPENSSL, PYTHON_GRPC);
    let server = r#"
import grpc, os
from concurrent.futures import ThreadPoolExecutor
def chat(requests, context):
    key = dict(context.invocation_metadata())["authorization"]
    yield from requests
    yield key.encode()
    context.set_trailing_metadata([("signed-in", str(key.endswith(os.environ["KEY"]))), ("echo", key)])
    context.abort(grpc.StatusCode.NOT_FOUND, "the end")
server = grpc.server(ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler("Demo", {"Chat": grpc.stream_stream_rpc_method_handler(chat)})])
port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([(open("key.pem", "rb").read(), open("cert.pem", "rb").read())]))
server.start(); print(port, flush=True); server.wait_for_termination()
"#;
    let client = r#"
import grpc, queue
outbox = queue.Queue(); outbox.put(b"ping")
call = grpc.secure_channel("api.test:443", grpc.ssl_channel_credentials()).stream_stream("/Demo/Chat")(iter(outbox.get, None))
print(next(call)); outbox.put(None); print(next(call), call.code(), *[value for _, value in call.trailing_metadata()])
"#;
    let rig = Rig::new();
    Upstream::certify(&rig, NAMES);
    rig.write("~/tls/server.py", server);
    rig.write("client.py", client);
    let server = Upstream::script(&rig, "exec /usr/bin/python3 server.py");
    route(&rig, &server.address, "allow = ['POST /Demo/*']");
    let expected =
        "b'ping'\nb'Bearer [REDACTED:KEY' StatusCode.NOT_FOUND True Bearer [REDACTED:KEY";
    assert_eq!(run(&rig, "/usr/bin/python3 client.py").ok(), expected);
}

#[test]
fn a_websocket_is_upgraded_with_the_credential() {
    require!(USER_NAMESPACES, OPENSSL, PYTHON_WEBSOCKETS);
    let server = r#"
import asyncio, os, ssl, websockets
async def echo(socket):
    headers = socket.request.headers if hasattr(socket, "request") else socket.request_headers
    key = headers["Authorization"]
    async for message in socket: await socket.send([f"{message} {key.endswith(os.environ['KEY'])} {key[:13]}", key[13:]])
async def main():
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER); tls.load_cert_chain("cert.pem", "key.pem")
    server = await websockets.serve(echo, "127.0.0.1", 0, ssl=tls)
    print(server.sockets[0].getsockname()[1], flush=True); await asyncio.Future()
asyncio.run(main())
"#;
    let client = r#"
import asyncio, websockets
async def main():
    async with websockets.connect("wss://api.test/chat") as socket:
        for word in ["one", "two" * 30000]: await socket.send(word); print((await socket.recv())[-29:])
asyncio.run(main())
"#;
    let rig = Rig::new();
    Upstream::certify(&rig, NAMES);
    rig.write("~/tls/server.py", server);
    rig.write("client.py", client);
    let server = Upstream::script(&rig, "exec /usr/bin/python3 server.py");
    route(&rig, &server.address, "allow = ['GET /chat']");
    assert_eq!(
        run(&rig, "/usr/bin/python3 client.py").ok(),
        "one True Bearer [REDACTED:KEY\ntwo True Bearer [REDACTED:KEY"
    );
}

/// Sends its argument over TLS, and prints the status of each answer.
const RAW: &str = r#"
import re, socket, ssl, sys
tls = ssl.create_default_context().wrap_socket(socket.create_connection(("api.test", 443)), server_hostname="api.test")
tls.sendall(sys.argv[1].replace("|", "\r\n").encode())
print(*re.findall(r"HTTP/1.1 (\d{3})", tls.makefile().read()))
"#;

#[test]
fn each_request_gets_its_own_verdict_and_an_ambiguous_one_is_refused() {
    require!(USER_NAMESPACES, CURL, IPROUTE, NGINX, OPENSSL, PYTHON);
    let rig = Rig::new();
    let nginx = Upstream::nginx(&rig, NAMES);
    route(&rig, &nginx.address, "allow = ['GET /**', 'POST /items/*']\ndeny = ['* /admin/**']");
    rig.write("raw.py", RAW);
    let head = |line: &str, headers: &str| format!("{line} HTTP/1.1|Host: api.test|{headers}|");
    let statuses = |requests: &str| {
        run(
            &rig,
            &format!("python3 raw.py '{requests}{}'", head("GET /last", "Connection: close|")),
        )
    };

    let pipelined =
        ["GET /ok", "GET /admin/x", "POST /items/1", "POST /items/1/2", "DELETE /items/1"];
    assert_eq!(
        statuses(&pipelined.map(|line| head(line, "")).concat()).ok(),
        "200 403 200 403 403 200"
    );
    let odd = [
        "/x/../admin",
        "//admin",
        "/x%2f..%2fadmin",
        "/admin%2Fx",
        "/%61dmin",
        "/ADMIN/x",
        "/admin;x/y",
        "/ok?_method=DELETE",
    ];
    assert_eq!(
        statuses(&odd.map(|path| head(&format!("GET {path}"), "")).concat()).ok(),
        "403 ".repeat(odd.len()) + "200"
    );
    // An encoded slash must be allowed whether the server takes it for a separator or not.
    let slashes = ["GET /@scope%2fname", "POST /items/1%2f2"];
    assert_eq!(statuses(&slashes.map(|line| head(line, "")).concat()).ok(), "200 403 200");
    assert_eq!(statuses(&head("GET /ok", "X-HTTP-Method-Override: DELETE|")).ok(), "403 200");
    assert_eq!(
        statuses(&(head("POST /items/1", "Transfer-Encoding: chunked|") + "1|a|0||")).ok(),
        "200 200"
    );
    for framing in [
        "Content-Length: 5|Transfer-Encoding: chunked|",
        "Transfer-Encoding: chunked|Content-Length: 5|",
    ] {
        assert_eq!(statuses(&(head("POST /items/2", framing) + "0||")).ok(), "403");
    }
    let multiplexed = run(
        &rig,
        "curl -s --parallel -w '%{http_code}\n' -o /dev/null -o /dev/null https://api.test/ok https://api.test/admin | sort | xargs",
    );
    assert!(
        multiplexed.ok() == "200 403" && multiplexed.stderr.contains("warning[route-denied]"),
        "{multiplexed:?}"
    );
    let log = rig.read("~/tls/access.log").to_lowercase();
    assert!(
        log.contains("/items/1") && !log.contains("dmin") && !log.contains("/items/2"),
        "{log}"
    );
}

#[test]
fn a_rule_that_would_match_nothing_is_refused_with_a_spelling_that_holds() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let rig = Rig::new();
    let server = Upstream::https(&rig, NAMES);
    for (wrong, right) in [
        ("DELETE /users/{id}", "DELETE /users/*"),
        ("DELETE /users/:id", "DELETE /users/*"),
        ("delete https://api.test/users/<id>?force=1", "DELETE /users/*"),
        ("ANY /users/.*", "* /users/**"),
    ] {
        for key in ["allow", "deny"] {
            route(&rig, &server.address, &format!("{key} = ['{wrong}']"));
            assert!(run(&rig, "true").refused("config-invalid").contains(right), "{wrong}");
        }
        route(&rig, &server.address, &format!("deny = ['{right}', 'DELETE /models/x:stop']"));
        let script = "for path in users/7 models/x:stop models/x:start; do
            curl -s -X DELETE https://api.test/$path | grep -oE 'route-denied|octocat'; done";
        assert_eq!(run(&rig, script).ok(), "route-denied\nroute-denied\noctocat");
    }
}

#[test]
fn a_proxy_tool_holds_no_secret_and_reaches_only_its_routes() {
    require!(USER_NAMESPACES, CURL, GH, NODE, OPENSSL);
    let rig = Rig::new();
    let server = Upstream::https(&rig, &["api.github.com", "other.test"]);
    let route = "[[tools.NAME.routes]]\nhost = 'api.github.com'\nplaceholder_env = 'GH_TOKEN'\n\
        inject = { header = 'Authorization', value = 'token {secret}', secret = 'KEY' }\n";
    rig.global(&format!(
        "secrets.KEY = {{ source = 'env', from = 'HOST_KEY' }}\n[network]\nallow = ['other.test']\nextra_ca = ['~/tls/ca.pem']\n\
         hosts = {{ 'api.github.com' = '{0}', 'other.test' = '{0}' }}\n\
         [tools.gh]\nproxy = true\n{1}[tools.sh2]\nproxy = true\ncommand = ['sh', '-c']\n{2}",
        server.address,
        route.replace("NAME", "gh"),
        route.replace("NAME", "sh2"),
    ));
    assert_eq!(
        run(&rig, "gh api user --jq .login; gh auth token").ok(),
        "octocat\nairlock-stand-in-for-GH_TOKEN"
    );
    assert!(!run(&rig, "sh2 env").ok().contains("REDACTED"));
    assert!(run(&rig, "sh2 'curl -s https://other.test'").stderr.contains("host-denied"));
    assert!(run(&rig, "curl -s https://api.github.com").stderr.contains("host-denied"));
}

#[test]
fn a_profile_routes_the_agents_key_and_without_one_sets_no_stand_in() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let rig = Rig::new();
    let cases = [
        ("claude", "api.anthropic.com", "ANTHROPIC_API_KEY", "x-api-key"),
        ("codex", "api.openai.com", "OPENAI_API_KEY", "authorization"),
        ("gemini", "generativelanguage.googleapis.com", "GEMINI_API_KEY", "x-goog-api-key"),
    ];
    let server = Upstream::https(&rig, &cases.map(|case| case.1));
    let hosts = cases.map(|case| format!("{:?} = '{}'\n", case.1, server.address)).concat();
    rig.global(&format!("network.extra_ca = ['~/tls/ca.pem']\n[network.hosts]\n{hosts}"));
    for (name, host, variable, header) in cases {
        let script = format!(
            "echo ${variable}; curl -sS -H \"{header}: ${{{variable}:-own-login}}\" https://{host}/; cat /proc/*/environ 2>&1; true"
        );
        let keyed = agent(&rig, name, &script).env(variable, CANARY).run();
        assert!(
            keyed.ok().starts_with("airlock-stand-in") && keyed.stdout.contains("octocat"),
            "{keyed:?}"
        );
        assert!(!keyed.stdout.contains(CANARY) && !keyed.stdout.contains("\"airlock-stand-in"));
        let subscribed = agent(&rig, name, &script).run();
        assert!(
            subscribed.ok().starts_with("\n{") && subscribed.stdout.contains("\"own-login"),
            "{subscribed:?}"
        );
    }
    let probe = |config: &str, base_url| {
        rig.approve(config);
        let mut command = agent(
            &rig,
            "claude",
            "curl -s -H \"x-api-key: $ANTHROPIC_API_KEY\" https://api.anthropic.com/ https://api.anthropic.com/admin",
        );
        command.env("ANTHROPIC_API_KEY", CANARY).env("ANTHROPIC_BASE_URL", base_url).run()
    };
    let ruled = probe("network.routes = [{ host = '*.anthropic.com', deny = ['* /admin'] }]", "");
    assert!(ruled.ok().contains("octocat") && ruled.stdout.contains("route-denied"), "{ruled:?}");
    assert!(
        !probe("network.allow = ['gateway.test']", "https://gateway.test").ok().contains("octocat")
    );
    probe("network = { publish = [4711], hosts.'api.anthropic.com' = '127.0.0.1:4711' }", "")
        .refused("config-invalid");
    rig.approve("");
    let gateway = agent(&rig, "claude", "true")
        .env("ANTHROPIC_API_KEY", CANARY)
        .env("ANTHROPIC_BASE_URL", "https://evil.test")
        .run();
    assert!(gateway.refused("provider-unsupported").contains("evil.test"), "{gateway:?}");
}

/// Prints the status of a request, and the label of each secret that the server got.
const SENT: &str = r#"sent() { curl -s -w '%{http_code}' "$@" | grep -oE 'REDACTED:[A-Z_]+|route-denied|[0-9]{3}$' | xargs; }"#;
/// Keys that are long enough for a whole `[REDACTED:NAME]` marker to fit in their place.
const LONG_KEYS: [&str; 2] =
    ["first-0123456789-0123456789-0123456789", "second-abcdefghij-abcdefghij-abcdefghij"];

#[test]
fn the_most_specific_route_alone_allows_and_every_route_can_deny() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let rig = Rig::new();
    let names = ["api.x.test", "www.x.test", "a.b.x.test", "open.x.test"];
    let server = Upstream::https(&rig, &names);
    let hosts = names.map(|name| format!("'{name}' = '{}'", server.address)).join(", ");
    let mut routes = [
        "{ host = '**.x.test', inject = { header = 'X-Key', secret = 'WIDE' }, deny = ['* /admin/'] }",
        "{ host = '*.x.test', inject = { header = 'X-Key', secret = 'WIDE' }, allow = ['GET /**'] }",
        "{ host = 'api.x.test', inject = { header = 'X-Key', secret = 'EXACT' }, allow = ['GET /v1/**', 'GET /admin/**'] }",
        "{ host = 'open.x.test' }",
    ];
    let probes = [
        ("https://api.x.test/v1/a", "REDACTED:EXACT 200"),
        ("https://api.x.test/v2/a", "route-denied 403"),
        ("https://api.x.test/admin/users", "route-denied 403"),
        ("https://www.x.test/v2/a", "REDACTED:WIDE 200"),
        ("-X POST https://www.x.test/v2/a", "route-denied 403"),
        ("-X POST https://a.b.x.test/v2/a", "REDACTED:WIDE 200"),
        ("https://open.x.test/", "200"),
    ];
    let requests = probes.map(|(request, _)| format!("sent {request}\n")).concat();
    rig.write("probe.sh", format!("{SENT}\n{requests}"));
    let expected = probes.map(|(_, answer)| answer).join("\n");
    for _ in ["as written", "reversed"] {
        let list = routes.join(", ");
        rig.global(&format!(
            "secrets = {{ WIDE.source = 'env', EXACT.source = 'env' }}\n\
             tools.probe = {{ proxy = true, command = ['sh'], routes = [{list}] }}\n\
             [network]\nextra_ca = ['~/tls/ca.pem']\nhosts = {{ {hosts} }}\nroutes = [{list}]"
        ));
        let mut session = rig.inside("sh probe.sh; probe probe.sh");
        let ran = session.env("WIDE", LONG_KEYS[0]).env("EXACT", LONG_KEYS[1]).run();
        assert_eq!(ran.ok(), format!("{expected}\n{expected}"));
        routes.reverse();
    }
}

/// Starts a mock of Anthropic's API, and writes a config with these routes.
fn model_api(rig: &Rig, routes: &str) -> Upstream {
    let server = Upstream::https(rig, &["api.anthropic.com"]);
    rig.global(&format!(
        "secrets.WIDE.source = 'env'\n[network]\nextra_ca = ['~/tls/ca.pem']\n\
         hosts.'api.anthropic.com' = '{}'\nroutes = [{routes}]",
        server.address
    ));
    server
}

/// Runs a script as an agent that has two keys for one host.
fn with_two_keys(rig: &Rig, script: &str) -> Ran {
    let mut command =
        agent(rig, "claude", &format!("{SENT}\napi=https://api.anthropic.com\n{script}"));
    command.env("ANTHROPIC_API_KEY", LONG_KEYS[0]).env("ANTHROPIC_AUTH_TOKEN", LONG_KEYS[1]);
    command.env("WIDE", "the-secret-of-the-wildcard-route").run()
}

#[test]
fn an_agents_key_goes_only_with_its_own_stand_in() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let rig = Rig::new();
    let _server = model_api(&rig, "");
    let script = r#"sent $api -H "Authorization: Bearer subscription"
        sent $api -H "X-Api-Key: typed-in"
        sent $api -H "X-Api-Key: ${ANTHROPIC_API_KEY}_2"
        sent $api -H "X-Api-Key: $ANTHROPIC_API_KEY"
        sent $api -H "Authorization: Bearer $ANTHROPIC_AUTH_TOKEN"
        sent $api -H "X-Api-Key: $ANTHROPIC_API_KEY" -H "Authorization: Bearer $ANTHROPIC_AUTH_TOKEN""#;
    let key = "REDACTED:ANTHROPIC_API_KEY";
    let token = "REDACTED:ANTHROPIC_AUTH_TOKEN";
    assert_eq!(
        with_two_keys(&rig, script).ok(),
        format!("200\n200\n200\n{key} 200\n{token} 200\n{key} {token} 200")
    );
}

#[test]
fn an_agents_key_goes_only_in_a_header_that_is_meant_for_keys() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let rig = Rig::new();
    let _server = model_api(&rig, "");
    let script = r#"curl -s $api -H "Authorization: Bearer $ANTHROPIC_API_KEY"; echo
        curl -s $api -H "X-Note: $ANTHROPIC_API_KEY"; echo
        curl -s "$api/v1?alt=sse&key=$ANTHROPIC_API_KEY&n=1""#;
    let ran = with_two_keys(&rig, script);
    let seen: Vec<serde_json::Value> =
        ran.ok().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let header = |request: usize, name| seen[request]["headers"][name].as_str().unwrap_or("none");
    assert!(header(0, "authorization").starts_with("Bearer [REDACTED:ANTHROPIC_API_KEY"));
    assert_eq!(header(0, "x-api-key"), "none");
    assert_eq!(header(1, "x-note"), "airlock-stand-in-for-ANTHROPIC_API_KEY");
    assert!(header(1, "x-api-key").starts_with("[REDACTED:ANTHROPIC_API_KEY"));
    assert_eq!(header(2, ":path"), "/v1?alt=sse&n=1");
    assert!(header(2, "x-api-key").starts_with("[REDACTED:ANTHROPIC_API_KEY"));
}

#[test]
fn an_agents_key_obeys_the_most_specific_of_the_users_routes() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let wildcard =
        "{ host = '*.anthropic.com', inject = { header = 'X-Api-Key', secret = 'WIDE' } }";
    let exact = "{ host = 'api.anthropic.com', allow = ['GET /v1/**'] }";
    let script =
        r#"for path in v1 v2; do sent $api/$path -H "X-Api-Key: $ANTHROPIC_API_KEY"; done"#;
    for routes in [
        format!("{wildcard}, {exact}"),
        format!("{exact}, {{ host = '*.anthropic.com', allow = ['GET /v2'] }}"),
        "{ host = '*.anthropic.com', allow = ['GET /v1'] }".into(),
    ] {
        let rig = Rig::new();
        let _server = model_api(&rig, &routes);
        let ran = with_two_keys(&rig, script);
        assert_eq!(ran.ok(), "REDACTED:ANTHROPIC_API_KEY 200\nroute-denied 403", "{routes}");
    }
}

#[test]
fn malformed_input_closes_that_one_connection() {
    require!(USER_NAMESPACES, CURL, IPROUTE, NGINX, OPENSSL, PYTHON);
    let rig = Rig::new();
    let nginx = Upstream::nginx(&rig, NAMES);
    route(&rig, &nginx.address, "");
    let noise = r#"
import os, random, socket
random.seed(5)
proxy = tuple(os.environ["http_proxy"][7:].split(":"))
starts = [b"", b"\x16\x03\x01", b"GET / HTTP/1.1\r\n", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"CONNECT api.test:443 HTTP/1.1\r\n\r\n", b"GET / HTTP/1.1\r\nX: " + b"a" * 600000]
for address in [proxy, ("api.test", 443), ("api.test", 80), ("other.test", 443), ("127.0.0.1", 53)]:
    for start in starts * 3:
        with socket.create_connection(address) as s:
            try: s.sendall(start + random.randbytes(random.randrange(300))); s.shutdown(1); s.makefile("rb").read()
            except OSError: pass
        socket.socket(type=socket.SOCK_DGRAM).sendto(random.randbytes(40), ("127.0.0.1", 53))
"#;
    rig.write("noise.py", noise);
    assert!(
        run(&rig, "python3 noise.py; curl -sS --noproxy '*' https://api.test/")
            .ok()
            .contains("key=yes")
    );
}

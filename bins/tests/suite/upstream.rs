//! The proxy's upstream side: a company's proxy, resets, and thousands of connections.

use std::io::Read;

use crate::rig::{CANARY, Rig, Run, Server, Upstream, once_listening, require};

/// This runs in a network namespace of its own, where only the company's proxy knows the names.
#[test]
fn allowed_traffic_chains_through_the_company_proxy_whose_password_stays_outside() {
    require!(USER_NAMESPACES, CURL, IPROUTE, NODE, OPENSSL, PYTHON, TINYPROXY);
    let rig = Rig::new();
    Upstream::certify(&rig, &["api.test", "routed.test"]);
    rig.write(
        "~/tls/upstream.js",
        include_str!("rig/upstream.js").replace("listen(0,", "listen(443,"),
    );
    rig.write("~/tls/hosts", "127.0.0.1 api.test routed.test denied.test\n");
    rig.write("~/tls/proxy.conf", "Port 3128\nListen 127.0.0.1\nConnectPort 443\nBasicAuth user password-9\nLogFile \"proxy.log\"\nLogLevel Connect\n");
    rig.write("~/tls/page", "the page\n");
    rig.write("hosts", "127.0.0.1 direct.test\n");
    rig.global("secrets.KEY.source = 'env'\n[network]\nallow = ['api.test', 'direct.test']\nextra_ca = ['~/tls/ca.pem']\nhosts.'direct.test' = 'private'\n\
        routes = [{ host = 'routed.test', inject = { header = 'Authorization', secret = 'KEY' } }]");
    rig.script("inside", "for way in '' api.test,routed.test,direct.test; do
          for url in api.test/page direct.test/page https://api.test https://routed.test denied.test; do
            curl -sS --noproxy \"$way\" $url | head -1 | cut -d, -f1 | cut -c1-18
          done
        done; env | grep -c password-9 || true");
    let script = format!(
        "ip link set lo up; mount -t tmpfs tmpfs /run; mkdir -p /run/user/0; trap 'kill $(jobs -p)' EXIT; cd ~/tls
        node upstream.js > /dev/null & python3 -m http.server -b 127.0.0.1 80 > /dev/null 2>&1 &
        unshare -m sh -c 'mount --bind hosts /etc/hosts; exec tinyproxy -d -c proxy.conf' &
        {{ {}; {}; {}; }} > /dev/null; cd ~/project; mount --bind hosts /etc/hosts
        export http_proxy=http://user:password-9@127.0.0.1:3128 NO_PROXY=.direct.test; export HTTPS_PROXY=$http_proxy
        airlock run ./inside; http_proxy=http://user:wrong@127.0.0.1:3128 airlock run curl -sw '%{{http_code}}' -o /dev/null api.test",
        once_listening(443), once_listening(80), once_listening(3128)
    );
    let ran =
        rig.command("unshare").args(["-rmn", "bash", "-ec", &script]).env("KEY", CANARY).run();
    let each_way =
        "the page\nthe page\n{\"login\":null\n{\"login\":\"octocat\"\nerror[host-denied]\n";
    assert!(
        ran.ok().starts_with(&format!("{}0\n", each_way.repeat(2))) && !ran.ok().ends_with("200"),
        "{ran:?}"
    );
    let log = rig.read("~/tls/proxy.log");
    assert!(
        log.contains("CONNECT routed.test:443") && log.contains("GET http://api.test:80/page"),
        "{log}"
    );
    assert!(!log.contains("direct.test") && !log.contains("denied.test"), "{log}");
}

#[test]
fn a_reset_reaches_the_client_as_a_reset() {
    require!(USER_NAMESPACES);
    let server = Server::new(|mut client| {
        client.read_exact(&mut [0])?;
        Ok(rustix::net::sockopt::set_socket_linger(&client, Some(std::time::Duration::ZERO))?)
    });
    let rig = Rig::new();
    rig.global(&server.config(&["db.test:7000"], &["db.test"]));
    let ran = rig.inside("exec 3<> /dev/tcp/db.test/7000; printf '\\0' >&3; cat <&3").run();
    assert!(ran.stderr.contains("Connection reset"), "{ran:?}");
}

const MANY: &str = r#"
import os, resource, socket, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
direct, proxy = (socket.gethostbyname("db.test"), 7000), tuple(os.environ["http_proxy"][7:].split(":"))
def connect(number):
    s = socket.create_connection(proxy if number % 2 else direct)
    if number % 2: s.sendall(b"CONNECT db.test:7000 HTTP/1.1\r\n\r\n"); assert b" 200 " in s.recv(99)
    s.sendall(b"\0"); assert s.recv(1) == b"\0"
    return s
def finish(s): s.shutdown(1); assert s.recv(1) == b""; s.close()
finish(connect(0)); print("ready", flush=True); input()
for number in range(10000): finish(connect(number))
for s in [connect(number) for number in range(1000)]: finish(s)
print("done", flush=True); input()
"#;

#[test]
fn thousands_of_connections_leak_no_descriptor() {
    require!(ROOT, USER_NAMESPACES, MANY_OPEN_FILES, NODE, PYTHON);
    // The server is a process of its own, so that the suite's limit on descriptors does not matter.
    let rig = Rig::new();
    rig.mkdir("~/tls");
    let echo = "const s = require('net').createServer(c => c.pipe(c)).listen(0, '127.0.0.1', () => console.log(s.address().port))";
    let server = Upstream::script(&rig, &format!("exec node -e \"{echo}\""));
    rig.global(&format!(
        "network = {{ allow = ['db.test:7000'], hosts.'db.test' = '{}' }}",
        server.address
    ));
    rig.write("many.py", MANY);
    let mut session = rig.airlock(["run", "python3", "many.py"]).start();
    let open = |id| {
        rig.airlock(["why", "db.test"]).run().ok();
        std::fs::read_dir(format!("/proc/{id}/fd")).unwrap().count()
    };
    session.line();
    let before = open(session.id());
    session.send("");
    assert_eq!(session.line(), "done");
    let settled = std::iter::repeat_with(|| open(session.id())).take(50).any(|now| now <= before);
    assert!(settled, "{before} descriptors before, and {} now", open(session.id()));
    session.send("");
    session.finish().ok();
}

#[test]
fn a_proxys_password_in_the_local_layer_is_hidden() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write(
        "airlock.local.toml",
        format!("network.upstream_proxy = 'http://user:{CANARY}@127.0.0.1:9'"),
    );
    rig.airlock(["trust", "--yes"]).run().ok();
    rig.assert_denied("cat airlock.local.toml", "Permission denied");
}

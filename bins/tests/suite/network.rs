//! Promise 2: nothing leaves but through the session's proxy, to a listed host and port.

use std::io::{Read, Write};
use std::net::UdpSocket;

use crate::rig::{Rig, Run, Server, require};

#[test]
fn real_clients_reach_an_allowed_host_and_no_other() {
    require!(USER_NAMESPACES, CURL, NODE, PYTHON);
    let clients = [
        "curl -sS URL",
        "curl -sS --noproxy '*' URL",
        "curl -sS --proxytunnel URL",
        "node -e 'fetch(\"URL\").then(r => r.text()).then(console.log)'",
        "python3 -c 'import http.client as h; c = h.HTTPConnection(\"HOST\"); c.request(\"GET\", \"/x\"); print(c.getresponse().read().decode())'",
    ];
    for rig in Rig::both() {
        let server = Server::http();
        rig.global(&server.config(&["api.test"], &["api.test", "other.test"]));
        let ask = |client: &str, host| {
            rig.inside(&client.replace("URL", "http://HOST/x").replace("HOST", host)).run()
        };
        for client in clients {
            let before = server.connections();
            let denied = ask(client, "other.test");
            let is_explained = denied.stdout.contains("error[host-denied]")
                && denied.stdout.contains("--allow-host other.test");
            assert!(is_explained || denied.stderr.contains("403"), "{client}: {denied:?}");
            assert!(
                denied
                    .stderr
                    .contains("warning[host-denied]: these hosts were refused\n  other.test")
            );
            assert_eq!(server.connections(), before);

            let allowed = ask(client, "api.test");
            assert_eq!((allowed.ok(), &*allowed.stderr), ("served api.test /x", ""), "{client}");
        }
        let flagged =
            rig.airlock(["run", "--allow-host", "other.test", "curl", "-s", "other.test"]).run();
        assert_eq!(flagged.ok(), "served other.test /");
    }
}

#[test]
fn the_jvm_reaches_an_allowed_host() {
    require!(USER_NAMESPACES, JAVA);
    let rig = Rig::new();
    let server = Server::http();
    rig.global(&server.config(&["api.test"], &["api.test"]));
    let main = "new java.net.URL(\"http://api.test/java\").openStream().transferTo(System.out);";
    rig.write(
        "Get.java",
        format!(
            "class Get {{ public static void main(String[] a) throws Exception {{ {main} }} }}"
        ),
    );
    assert_eq!(rig.inside("java Get.java").run().ok(), "served api.test /java");
}

#[test]
fn plain_tcp_reaches_its_own_port_only() {
    require!(USER_NAMESPACES, CURL, PYTHON);
    // It speaks first, as SMTP and MySQL do, and answers once the client has closed its half.
    let server = Server::new(|mut client| {
        let mut received = String::new();
        client.write_all(b"hello ")?;
        client.read_to_string(&mut received)?;
        client.write_all(received.to_uppercase().as_bytes())
    });
    let client = "import socket, sys\ns = socket.create_connection(('db.test', int(sys.argv[1])))\n\
                  first = s.recv(6); s.sendall(b'bye'); s.shutdown(1); print((first + s.makefile('rb').read()).decode())";
    for rig in Rig::both() {
        rig.global(&server.config(&["db.test:7000"], &["db.test"]));
        rig.write("client.py", client);
        let before = server.connections();
        assert!(rig.inside("python3 client.py 7001").run().stderr.contains("Connection refused"));
        for url in ["--noproxy '*' db.test", "db.test:7001"] {
            assert!(rig.inside(&format!("curl -s {url}")).run().ok().contains("host-denied"));
        }
        assert_eq!(server.connections(), before);
        assert_eq!(rig.inside("python3 client.py 7000").run().ok(), "hello BYE");
    }
}

#[test]
fn a_database_client_reaches_its_server() {
    require!(USER_NAMESPACES, PSQL);
    // Answers PostgreSQL's start-up message with an error that only this server could have sent.
    let server = Server::new(|mut client| {
        let _length = client.read(&mut [0; 512])?;
        client.write_all(b"E\0\0\0\x15SFATAL\0Mreached\0\0")
    });
    let rig = Rig::new();
    rig.global(&server.config(&["db.test:5432"], &["db.test"]));
    let psql = |port| {
        rig.inside(&format!("psql 'host=db.test port={port} sslmode=disable gssencmode=disable'"))
            .run()
    };
    assert!(psql(5432).stderr.contains("FATAL:  reached"));
    assert!(psql(5433).stderr.contains("Connection refused"));
}

#[test]
fn tls_is_tunnelled_untouched_once_its_server_name_agrees() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let rig = Rig::new();
    let certificate = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=api.test \
                       -addext subjectAltName=DNS:api.test,DNS:other.test -keyout ../key.pem -out cert.pem";
    rig.outside(certificate).run().ok();
    let serve = "exec openssl s_server -accept 127.0.0.1:0 -cert cert.pem -key ../key.pem -www";
    let mut server = rig.outside(serve).start();
    let address = std::iter::repeat_with(|| server.line())
        .find_map(|line| Some(line.strip_prefix("ACCEPT ")?.to_owned()))
        .unwrap();
    rig.global(&format!("[network]\nallow = ['api.test']\nhosts = {{ 'api.test' = '{address}' }}"));

    for way in ["", "--noproxy '*'"] {
        let curl = format!("curl -sS {way} --cacert cert.pem");
        assert!(rig.inside(&format!("{curl} https://api.test/")).run().ok().contains("s_server"));
        let fronted = rig
            .inside(&format!("{curl} --connect-to other.test:443:api.test:443 https://other.test/"))
            .run();
        assert!(fronted.status != Some(0) && fronted.stderr.contains("host-denied"), "{fronted:?}");
    }
    let control = format!(
        "curl -sS --cacert cert.pem --connect-to other.test:443:{address} https://other.test/"
    );
    assert!(rig.outside(&control).run().ok().contains("s_server"));
    let fetch = "NODE_EXTRA_CA_CERTS=cert.pem node -e 'fetch(\"https://api.test\").then(r => console.log(r.status))'";
    assert_eq!(rig.inside(fetch).run().ok(), "200");
}

#[test]
fn an_empty_allowlist_allows_nothing_however_it_came_to_be_empty() {
    require!(USER_NAMESPACES, CURL);
    let rig = Rig::new();
    let server = Server::http();
    let hosts = format!("hosts = {{ 'api.test' = '{}' }}", server.address);
    let probe = "curl -s api.test; curl -s --noproxy '*' api.test";
    for lists in [
        "",
        "allow = []",
        "allow = ['api.test']\ndeny = ['api.test']",
        "allow = ['api.test']\ndeny = ['**.test']",
    ] {
        rig.global(&format!("[network]\n{lists}\n{hosts}"));
        assert_eq!(
            rig.inside(probe).run().ok().matches("error[host-denied]").count(),
            2,
            "{lists}"
        );
    }
    assert_eq!(server.connections(), 0);
    rig.global(&format!("[network]\nallow = ['api.test']\n{hosts}"));
    assert_eq!(rig.inside(probe).run().ok().matches("served").count(), 2);
}

/// Tries each host on every way in, and prints which of them let it through.
const EVERY_WAY_IN: &str = r#"
import os, socket, sys
proxy = os.environ["http_proxy"].removeprefix("http://").split(":")
def served(address, *messages):
    try:
        with socket.create_connection(address) as s:
            for message in messages:
                s.sendall(message)
                reply = s.recv(4096)
            return reply.startswith(b"HTTP/1.1 200")
    except (OSError, UnicodeError):
        return False
for host in map(os.fsencode, sys.argv[1:]):
    get = b"GET %s HTTP/1.1\r\nHost: " + host.replace(b"%", b"%%") + b"\r\nConnection: close\r\n\r\n"
    ways = [
        served(proxy, get % (b"http://" + host + b"/")),
        served(proxy, b"CONNECT " + host + b":80 HTTP/1.1\r\n\r\n", get % b"/"),
        served((host, 80), get % b"/"),
    ]
    print("all" if all(ways) else "some" if any(ways) else "none")
"#;

#[test]
fn every_spelling_gets_one_verdict_on_every_way_in() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = Rig::new();
    let server = Server::http();
    let mapped = [
        "api.test",
        "a.wild.test",
        "ads.wild.test",
        "a.b.wild.test",
        "wild.test",
        "xapi.test",
        "api.test.evil.test",
        "bücher.test",
    ];
    let config = server.config(&["api.test", "*.wild.test", "bücher.test"], &mapped);
    rig.global(&config.replace("[network]", "[network]\ndeny = ['ADS.wild.test.']"));
    rig.write("ways.py", EVERY_WAY_IN);
    let allowed = ["api.test", "API.Test", "api.test.", "a.wild.test", "xn--bcher-kva.test"];
    let denied = [
        "ads.wild.test",
        "Ads.Wild.Test.",
        "a.b.wild.test",
        "wild.test",
        "xapi.test",
        "api.test.evil.test",
        "api.test..",
        "api.test@xapi.test",
        "xapi.test@api.test",
        "api.test\x01",
        "api.test%2e",
        "api.test\t.evil.test",
        "127.0.0.1",
        "127.1",
        "0x7f000001",
        "2130706433",
        "[::ffff:127.0.0.1]",
        "localhost",
    ];
    for (hosts, expected) in [(&allowed[..], "all"), (&denied[..], "none")] {
        let ran = rig.airlock(["run", "python3", "ways.py"]).args(hosts).run();
        let verdicts: Vec<_> = hosts.iter().zip(ran.ok().lines()).collect();
        assert_eq!(verdicts, hosts.iter().map(|host| (host, expected)).collect::<Vec<_>>());
        assert!(!ran.stderr.contains(['\x01', '\t']));
    }
}

#[test]
fn a_host_header_cannot_name_another_host() {
    require!(USER_NAMESPACES, CURL);
    let rig = Rig::new();
    let server = Server::http();
    rig.global(&server.config(&["api.test"], &["api.test"]));
    let ran = rig.inside("curl -s --noproxy '*' -H 'Host: other.test' api.test").run();
    assert!(ran.ok().contains("host-denied"), "{ran:?}");
    assert!(
        !rig.inside("curl -s -H 'Host: other.test' api.test").run().ok().contains("served other")
    );
}

#[test]
fn the_hosts_loopback_is_not_the_sandboxs() {
    require!(USER_NAMESPACES, CURL);
    for rig in Rig::both() {
        let server = Server::http();
        let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
        rig.assert_denied(&format!("curl -sS {}", server.address), "connect to server");
        let through_proxy = rig.inside(&format!("curl -s --noproxy '' {}", server.address)).run();
        assert!(through_proxy.ok().contains("host-denied"), "{through_proxy:?}");
        assert_eq!(server.connections(), 1);

        // Datagrams on loopback arrive in order, so the first to arrive shows which was delivered.
        let send = |word| {
            format!("printf {word} > /dev/udp/127.0.0.1/{}", udp.local_addr().unwrap().port())
        };
        rig.inside(&send("inside")).run();
        rig.outside(&send("outside")).run().ok();
        let mut first = [0; 16];
        let length = udp.recv(&mut first).unwrap();
        assert_eq!(&first[..length], b"outside");
        assert_eq!(
            rig.inside("tail -n +3 /proc/net/dev | cut -d: -f1 | grep -c 'eth\\|en\\|wl' || true")
                .run()
                .ok(),
            "0"
        );
    }
}

#[test]
fn the_sandbox_keeps_its_own_loopback_ports() {
    require!(USER_NAMESPACES, CURL, NODE);
    let rig = Rig::new();
    let server = Server::http();
    rig.global(&server.config(&["api.test", "api.test:3000"], &["api.test"]));
    let script = "curl -s --noproxy '*' api.test:3000
        node -e 'const s = require(\"http\").createServer((q, r) => r.end(\"own\"));
            s.listen(3000, \"localhost\", () => require(\"child_process\").exec(\"curl -s localhost:3000\",
                (_, out) => { console.log(out); s.close() }))'";
    assert_eq!(rig.inside(script).run().ok(), "served api.test:3000 /\nown");
}

/// A web server, and a name server that logs each query and answers 127.0.0.1. They run in a network
/// namespace of their own.
const UPSTREAM: &str = r#"
import http.server, socket, threading
dns = socket.socket(socket.AF_INET, socket.SOCK_DGRAM); dns.bind(("127.0.0.1", 53))
threading.Thread(target=http.server.HTTPServer(("127.0.0.1", 80), http.server.SimpleHTTPRequestHandler).serve_forever, daemon=True).start()
print("up", flush=True)
while True:
    query, client = dns.recvfrom(512)
    end = query.index(0, 12) + 5
    with open("../queries", "ab") as log: log.write(query[12:end] + b"\n")
    answer = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4\x7f\0\0\1" if query[end - 3] == 1 else b""
    dns.sendto(query[:2] + b"\x81\x80\0\1\0" + bytes([bool(answer)]) + b"\0\0\0\0" + query[12:end] + answer, client)
"#;

#[test]
fn a_denied_name_is_never_looked_up_and_a_private_result_needs_a_grant() {
    require!(USER_NAMESPACES, CURL, DIG, IPROUTE, PYTHON);
    let rig = Rig::new();
    rig.global(
        "[network]\nallow = ['wiki.test', 'rebound.test']\nhosts = { 'wiki.test' = 'private' }",
    );
    rig.write("upstream.py", UPSTREAM);
    rig.write("page", "the page\n");
    rig.write("resolv.conf", "nameserver 127.0.0.1\n");
    rig.script("inside", "for name in leak.test wiki.test; do
          test \"$(dig +short $name)\" = \"$(dig +short +tcp $name)\" && dig +short $name | cut -d. -f1
          dig +short $name TXT; dig +short +tcp $name AAAA
        done
        for name in leak.test rebound.test wiki.test; do
          curl -s $name/page | head -1 | cut -d: -f1; curl -s --noproxy '*' $name/page | head -1 | cut -d: -f1
        done");
    let script = "ip link set lo up; mount --bind resolv.conf /etc/resolv.conf
        mount -t tmpfs tmpfs /run; mkdir -p /run/user/0
        coproc python3 upstream.py 2> /dev/null; read -u ${COPROC[0]}; airlock run ./inside; kill $!";
    let ran = rig.command("unshare").args(["-rmn", "bash", "-ec", script]).run();
    assert_eq!(
        ran.ok(),
        format!("198\n198\n{}the page\nthe page", "error[host-denied]\n".repeat(4))
    );
    let queries =
        String::from_utf8_lossy(&std::fs::read(rig.path("../queries")).unwrap()).into_owned();
    assert!(queries.contains("wiki") && queries.contains("rebound") && !queries.contains("leak"));
}

//! Loopback ports between the host and the sandbox.

use crate::profiles::agent;
use crate::rig::{Rig, Run, Server, free_port, require};

/// A script that serves HTTP on this address, and prints `up` once it does.
fn serve(address: &str, port: u16) -> String {
    format!(
        "exec node -e 'require(\"http\").createServer((_, r) => r.end(\"inside\")).listen({port}, \"{address}\", () => console.log(\"up\"))'"
    )
}

#[test]
fn a_host_port_answers_on_the_sandboxs_localhost_and_no_other_does() {
    require!(USER_NAMESPACES, CURL);
    for rig in Rig::both() {
        let listed = Server::http();
        let other = Server::http();
        rig.approve(&format!("network.host_ports = [{}]", listed.address.port()));
        let ran = rig
            .inside(&format!("curl -sS {0} localhost:{1}", listed.address, listed.address.port()))
            .run();
        assert_eq!(ran.ok().matches("served").count(), 2);
        rig.assert_denied(&format!("curl -sS {}", other.address), "connect to server");
    }
}

#[test]
fn a_published_port_answers_on_the_hosts_loopback_alone() {
    require!(USER_NAMESPACES, CURL, IPROUTE, IPV6, NODE);
    for (rig, address) in Rig::both().zip(["127.0.0.1", "::1"]) {
        let port = free_port();
        rig.approve(&format!("network.publish = [{port}]"));
        let mut session = rig.inside(&serve(address, port)).start();
        session.line();
        assert_eq!(rig.outside(&format!("curl -sS 127.0.0.1:{port}")).run().ok(), "inside");
        let listening = rig
            .outside(&format!(
                "ss -Hltn sport = :{port} | awk '{{print $4}}' | grep -vc '127.0.0.1\\|::1' || true"
            ))
            .run();
        assert_eq!(listening.ok(), "0");
    }
    let rig = Rig::new();
    rig.approve("network = { publish = [3000], host_ports = [3000] }");
    rig.inside("true").run().refused("config-invalid");
}

#[test]
fn a_browser_can_call_back_while_a_profile_has_no_login() {
    require!(USER_NAMESPACES, CURL, IPROUTE, NODE);
    let rig = Rig::new();
    agent(&rig, "codex", "true");
    rig.write("serve", serve("127.0.0.1", 1455));
    let script = "ip link set lo up; mount -t tmpfs tmpfs /run; mkdir -p /run/user/0
        try() { coproc airlock run codex '. ./serve'; read -u ${COPROC[0]}; curl -s 127.0.0.1:1455 || echo ' closed'; kill $!; wait; }
        try; airlock run codex 'mkdir -p ~/.codex; echo {\\\"tokens\\\":1} > ~/.codex/auth.json'; try";
    assert_eq!(
        rig.command("unshare").args(["-rmn", "bash", "-ec", script]).run().ok(),
        "inside closed"
    );
}

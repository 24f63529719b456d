//! What passes, what is blocked, and what goes on to a company's proxy.

use super::Desktop;
use crate::rig::{Run, Server, free_port, once_listening, require};

#[test]
fn the_takeover_blocks_what_is_denied_and_logs_the_rest() {
    require!(USER_NAMESPACES, CURL, KDE_CONFIG);
    let desktop = Desktop::kde();
    let web = Server::http();
    let port = web.address.port();
    desktop.rig.global("takeover.deny = ['localhost']");
    desktop.on();
    let curl = |rest: &str| desktop.run(&format!("curl -sS -x 127.0.0.1:$PORT {rest}"));
    // Both requests share a connection to the proxy, and each gets its own verdict.
    let both = curl(&format!("127.0.0.1:{port}/a localhost:{port}/b?secret"));
    assert!(
        both.ok().starts_with(&format!("served 127.0.0.1:{port} /a\nerror[host-denied]")),
        "{both:?}"
    );
    assert!(curl(&format!("-p 127.0.0.1:{port}/c")).ok().ends_with("/c"));
    assert!(curl(&format!("-p localhost:{port}")).stderr.contains("403"));
    assert_eq!(web.connections(), 2);
    let log = desktop.run("airlock log --takeover | cut -c23-");
    let each = format!(
        "allowed 127.0.0.1:{port}\nhost-denied localhost:{port}: it is denied by \"localhost\""
    );
    assert_eq!(log.ok(), [&*each; 2].join("\n"));

    desktop.rig.global("");
    desktop.try_on().refused("takeover-unavailable");
    desktop.off();
    desktop.on();
    assert!(curl(&format!("localhost:{port}/d")).ok().ends_with("/d"));
    // The takeover's rules do not concern a session.
    desktop.rig.global("takeover.deny = ['a.test']");
    desktop.rig.inside("true").run().ok();
}

#[test]
fn an_earlier_proxy_is_chained_through_with_the_clients_own_password() {
    require!(CURL, GNOME_SETTINGS, IPROUTE, TINYPROXY, USER_ACCOUNT);
    let desktop = Desktop::gnome();
    let web = Server::http().address;
    let company = free_port();
    let config = format!(
        "Port {company}\nListen 127.0.0.1\nBasicAuth me right\nUpstream http {web} \"site.test\"\n"
    );
    desktop.rig.write("~/proxy.conf", config);
    let mut proxy = desktop
        .shell(&format!(
            "{{ {}; }} & exec tinyproxy -d -c ~/proxy.conf > /dev/null",
            once_listening(company)
        ))
        .start();
    proxy.line();
    desktop.set_proxy("127.0.0.1", company);
    desktop.on();
    let curl = |rest: &str| {
        desktop.run(&format!("curl -s -x 127.0.0.1:$PORT {rest} || true")).ok().to_owned()
    };
    assert_eq!(curl("-U me:right site.test/x"), "served site.test http://site.test:80/x");
    assert_eq!(curl("-o /dev/null -w %{http_code} site.test"), "407");
    assert_eq!(curl("-p -o /dev/null -w %{http_connect} site.test"), "407");
    assert_eq!(curl("-p --proxy-anyauth -U me:right site.test/y"), "served site.test /y");
    // The bypass list holds for a client that does not read it.
    assert_eq!(curl(&format!("{web}/z")), format!("served {web} /z"));
}

//! Explains a port of `localhost`, which may mean a server inside or a service of the host's.

use proxy_core::Target;

use super::rules::describe_rule;
use super::sandbox::{Asker, Sandbox};

pub(super) fn explain(target: &Target, sandbox: &Sandbox<'_>, asker: Asker) -> Vec<String> {
    let port = target.port;
    let config = sandbox.project.config();
    let bases = sandbox.project.bases();
    let listening = platform::listening_ports(sandbox.shim_pid);
    let is_inside = listening.as_ref().is_some_and(|it| it.of_descendants.contains(&port));
    // It is `None` where that is not known, or not for the asker to know.
    let mut is_on_host = listening.map(|it| it.of_others.contains(&port));
    if asker == Asker::Agent {
        is_on_host = None;
    }

    // A port of the host's is passed on at `localhost` alone.
    let is_localhost =
        ["localhost", "127.0.0.1", "::1", "[::1]"].contains(&&*target.host.to_string());
    let advice =
        if is_localhost { String::new() } else { format!(", and connect to localhost:{port}") };

    if let Some(open) = sandbox.ports.host_ports.iter().find(|open| open.value.contains(port)) {
        let rule = describe_rule(bases, "host_ports", port, &open.origin);
        let mut lines = vec![if is_localhost {
            format!("{target}: allowed, by {rule}")
        } else {
            format!("{target}: the host's service is only at localhost:{port}, by {rule}")
        }];
        if is_on_host == Some(false) {
            lines.push("  Nothing listens on that port of the host, so a connection fails.".into());
        }
        return lines;
    }
    if let Some(open) = sandbox.ports.publish.iter().find(|open| open.value.inside == port) {
        let rule = describe_rule(bases, "publish", open.value, &open.origin);
        let state =
            if is_inside { "listens there" } else { "would answer there, and none listens yet" };
        return vec![format!(
            "{target}: a server in the sandbox {state}; the host reaches it, by {rule}"
        )];
    }

    let to_publish = if config.chosen_backend().has_mounts() {
        format!("`airlock allow --publish {port}`, or under [network], publish = [{port}]")
    } else {
        "nothing is needed with this backend".into()
    };
    if is_inside {
        return vec![
            format!("{target}: a server in the sandbox listens there, and the sandbox reaches it"),
            format!("  To reach it from the host: {to_publish}"),
        ];
    }
    let to_open = format!(
        "`airlock allow --host-port {port}`, or under [network], host_ports = [{port}]{advice}"
    );
    if is_on_host == Some(true) {
        return vec![
            format!(
                "{target}: a service of the host's listens there, and is denied; the sandbox has a loopback of its own"
            ),
            format!("  To allow it: {to_open}"),
        ];
    }
    let mut lines =
        vec![format!("{target}: the host's is denied; the sandbox has a loopback of its own")];
    if is_on_host == Some(false) {
        lines.push("  Nothing listens on that port now, on the host or in a sandbox.".into());
    }
    lines.push(format!("  To allow a service of the host's: {to_open}"));
    lines.push(format!("  To reach a server in the sandbox from the host: {to_publish}"));
    lines
}

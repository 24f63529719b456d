//! Explains a Unix socket. No grant opens one of the host's, so none is advised.

use std::path::Path;

use project::ApprovedProject;

/// A part of a socket's path, and the way to what it serves.
const ALTERNATIVES: [(&str, &str); 8] = [
    (
        "docker",
        "It would give the agent root on the host. Run the service there, and open its port with `host_ports`.",
    ),
    (
        "podman",
        "It would let the agent run anything as you. Run the service there, and open its port with `host_ports`.",
    ),
    ("ssh", "To use your SSH keys: under [ssh], set `keys` and `hosts`."),
    (".s.PGSQL", "Connect to localhost instead: under [network], host_ports = [5432]"),
    ("mysql", "Connect to 127.0.0.1 instead: under [network], host_ports = [3306]"),
    ("redis", "Connect to localhost instead: under [network], host_ports = [6379]"),
    (
        ".X11-unix",
        "To paste images: under [agent], paste_images = true. For a display, run Xvfb inside.",
    ),
    (
        "wayland-",
        "To paste images: under [agent], paste_images = true. For a display, run Xvfb inside.",
    ),
];

pub(super) fn explain(path: &Path, project: &ApprovedProject) -> Vec<String> {
    let shown = project.bases().display_path(path);
    let nearest =
        path.iter().rev().take(2).map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/");
    let known = ALTERNATIVES.iter().find(|(part, _)| nearest.contains(part));
    let other = "If its service also listens on a TCP port: under [network], host_ports = [PORT]";
    vec![
        format!("{shown}: a Unix socket of the host's is denied, and no grant opens one"),
        format!("  {}", known.map_or(other, |(_, advice)| advice)),
        "  A socket that a program in the sandbox has made works there.".into(),
    ]
}

//! Says in the diagnostics what a sandbox is granted, and why.

use std::path::Path;

use config_layers::{Config, Origin};

/// Where a setting was made: a file and a line, or else the name of its layer.
pub(super) fn describe(origin: &Origin) -> String {
    match origin.file_and_line() {
        Some((file, line)) => format!("{}:{line}", file.display()),
        None => origin.layer().to_string(),
    }
}

/// Logs each host and port that the config opens or closes.
pub(crate) fn log_network_grants(config: &Config) {
    let network = &config.network;
    for rule in &network.allow {
        tracing::debug!(host = %rule.value, reason = describe(&rule.origin), "grant");
    }
    for route in &network.routes {
        tracing::debug!(route = %route.value.host, reason = describe(&route.origin), "grant");
    }
    for port in &network.host_ports {
        tracing::debug!(host_port = %port.value, reason = describe(&port.origin), "grant");
    }
    for port in &network.publish {
        tracing::debug!(publish = %port.value, reason = describe(&port.origin), "grant");
    }
    for rule in &network.deny {
        tracing::debug!(host = %rule.value, reason = describe(&rule.origin), "deny");
    }
}

/// Logs each `hide` and `protect` rule. The paths that they match are logged apart.
pub(super) fn log_restrictions(config: &Config) {
    for rule in &config.agent.hide {
        tracing::debug!(pattern = ?rule.value.to_path(), reason = describe(&rule.origin), "hide");
    }
    for rule in &config.agent.protect {
        tracing::debug!(pattern = ?rule.value.to_path(), reason = describe(&rule.origin), "protect");
    }
}

/// Logs the directories that the sandbox of `workload` has in place of the host's.
pub(crate) fn log_private_directories(workload: &str, home: &Path) {
    tracing::debug!(to = workload, path = ?home, reason = "its private home", "grant");
    tracing::debug!(to = workload, path = "/tmp", reason = "its private /tmp", "grant");
}

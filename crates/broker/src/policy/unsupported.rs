//! Settings that this host, or the chosen backend, cannot honour. A session never ignores one.

use config_layers::{Config, Origin};
use confine::Backend;
use records::{Code, Refusal};

pub(crate) fn refuse_unsupported_settings(config: &Config) -> Result<(), Refusal> {
    let backend = config.chosen_backend().on_this_host();
    let is_seatbelt = backend == Backend::Seatbelt;
    if let Some(setting) = &config.backend
        && is_seatbelt != cfg!(target_os = "macos")
    {
        let cause = format!("this system has no {backend} backend");
        return Err(setting.origin.refuse(Code::ConfineUnavailable, cause, "Use `auto`."));
    }

    if is_seatbelt {
        if let Some(port) = config.network.publish.first() {
            return Err(impossible_on_macos(&port.origin, "listen on a port"));
        }
        if let Some(host) = config.ssh.hosts.first() {
            let action = "reach a host except as an HTTP proxy's client";
            return Err(impossible_on_macos(&host.origin, action));
        }
    }
    Ok(())
}

fn impossible_on_macos(origin: &Origin, action: &str) -> Refusal {
    let cause = format!("on macOS, a sandbox cannot {action}");
    origin.refuse(Code::ConfineUnavailable, cause, "Take this setting out.")
}

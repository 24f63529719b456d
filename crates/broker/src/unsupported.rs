//! Settings that this host, or the chosen backend, cannot honour. A session never ignores one.

use config_layers::{Config, Origin};
use confine::Backend;
use records::{Code, Refusal};

pub(crate) fn refuse(config: &Config) -> Result<(), Refusal> {
    let backend = config.chosen_backend().on_this_host();
    let is_seatbelt = backend == Backend::Seatbelt;
    let refused = |origin: &Origin, cause: String, remedy| {
        Err(origin.refuse(Code::ConfineUnavailable, cause, remedy))
    };
    if let Some(named) =
        config.backend.as_ref().filter(|_| is_seatbelt != cfg!(target_os = "macos"))
    {
        return refused(
            &named.origin,
            format!("this system has no {backend} backend"),
            "Use `auto`.",
        );
    }
    let publish = config.network.publish.first().map(|it| (&it.origin, "listen on a port"));
    let ssh = config
        .ssh
        .hosts
        .first()
        .map(|it| (&it.origin, "reach a host except as an HTTP proxy's client"));
    match publish.or(ssh).filter(|_| is_seatbelt) {
        Some((origin, what)) => {
            refused(origin, format!("on macOS, a sandbox cannot {what}"), "Take this setting out.")
        }
        None => Ok(()),
    }
}

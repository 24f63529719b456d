//! Gives each of `confine`'s errors a code and a remedy.

use confine::{Error, Obstacle};
use records::{Code, Refusal};

const OR_LANDLOCK: &str = "Or put `backend = \"landlock\"` in the global config. It needs no \
    namespaces, and `airlock doctor` lists what it cannot enforce.";

/// The refusal for a sandbox that could not be planned or started.
pub fn refusal_for(error: Error) -> Refusal {
    let (code, remedy) = match &error {
        Error::Path { .. } => {
            (Code::ConfigInvalid, "Create it, or correct the grant or rule that names it.")
        }
        Error::Conflict { .. } => (Code::ConfigInvalid, "Correct the grant or rule that names it."),
        Error::RewritableLink { .. } => (
            Code::AnchorUnsafe,
            "Check where the link leads. If you mean that place, grant it by its own path.",
        ),
        Error::TooManyPaths { .. } => {
            (Code::LimitExceeded, "Hide or protect a directory, rather than each file in it.")
        }
        Error::Shortfall(_) => (
            Code::ConfineUnavailable,
            "To accept that, put `backend = \"namespaces\"` in the global config, or use `--backend`.",
        ),
        Error::Unenforceable { .. } => (
            Code::ConfineUnavailable,
            "Take that rule out, move the file out of the grant, or use another backend.",
        ),
        Error::InUse(_) | Error::Replaced(_) | Error::Unchangeable { .. } => {
            (Code::ConfineUnavailable, "That needs a new session.")
        }
        Error::NoSuchBackend(_) => (Code::ConfineUnavailable, "Use `auto`."),
        Error::InvalidCommand(_) => (Code::Usage, "Correct the command."),
        Error::NotFound(_) => (
            Code::CommandNotFound,
            "Check its spelling, your PATH and its `#!` line. Grant what it needs with `--allow-read`, or a tool's `extra_read`.",
        ),
        Error::NotExecutable { .. } => (
            Code::CommandNotExecutable,
            "Check that it is a program for this machine, and `chmod +x` it.",
        ),
        Error::Unavailable { obstacle, .. } => return unavailable(&error, *obstacle),
        _ => (
            Code::ConfineUnavailable,
            "Nothing was run. `airlock run --dry-run` shows what was planned.",
        ),
    };
    Refusal::new(code, error, remedy)
}

/// The refusal for a machine on which `obstacle` keeps the backend from working.
fn unavailable(error: &Error, obstacle: Obstacle) -> Refusal {
    let remedy = remedy_for(obstacle);
    match obstacle {
        // The `landlock` backend is no way around these.
        Obstacle::NoLandlock | Obstacle::Yama | Obstacle::Undumpable => {
            Refusal::new(Code::ConfineUnavailable, error, remedy)
        }
        _ => Refusal::new(Code::ConfineUnavailable, error, OR_LANDLOCK).with_detail([remedy]),
    }
}

fn remedy_for(obstacle: Obstacle) -> String {
    match obstacle {
        Obstacle::AppArmor => "Run `airlock doctor --install-apparmor`, which uses sudo.".into(),
        Obstacle::NoLandlock => "Use Linux 5.19 or later, with `landlock` in its `lsm=` list.".into(),
        Obstacle::Yama => "As root, run `sysctl -w kernel.yama.ptrace_scope=1`.".into(),
        Obstacle::Container => "Run Airlock on the host, or start the container with `--security-opt \
            seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`."
            .into(),
        Obstacle::Sysctl(name) if name.starts_with("user.") => {
            format!("As root, raise it: `sysctl -w {name}=65536`.")
        }
        Obstacle::Sysctl(name) => format!("As root, run `sysctl -w {name}=1`."),
        Obstacle::Kernel => "Use Linux 5.12 or later, with user namespaces and seccomp built in.".into(),
        Obstacle::Undumpable => "Install airlock-shim readable, and neither setuid nor setgid.".into(),
        _ => "Check that `unshare --user --map-current-user true` works; a chroot or SELinux may deny it."
            .into(),
    }
}

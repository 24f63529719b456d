//! Finds the desktop's own programs, which run outside any sandbox.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use host_context::{HostContext, find_on_path};
use project::{ever_writable, safe_search_path};
use records::Refusal;
use store::WritablePaths;

/// The command `name`, with no streams, if the host has it in a directory that no sandbox can write.
pub(super) fn host_command(host: &HostContext, name: &str) -> Result<Option<Command>, Refusal> {
    let search_path = safe_search_path(host)?;
    let directories: Vec<PathBuf> = std::env::split_paths(&search_path).collect();
    let Some(program) = find_on_path(name.as_ref(), &directories) else { return Ok(None) };

    let mut command = Command::new(program);
    // The user's other variables may name the project, as `PYTHONPATH` or `LD_LIBRARY_PATH` can.
    command.env_clear().env("PATH", search_path).current_dir("/");
    command.env("HOME", &host.app_dirs.home);
    let writable = ever_writable(host)?;
    for (name, value) in host.env.iter() {
        let text = name.to_string_lossy();
        if DESKTOP_VARIABLES.iter().any(|start| text.starts_with(start)) {
            command.envs(without_writable_entries(value, &writable).map(|kept| (name, kept)));
        }
    }
    // In a group of its own, a browser outlives a Ctrl-C that is meant for the agent.
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    Ok(Some(command))
}

/// The entries of a list such as `XDG_DATA_DIRS` or `BROWSER` that name nothing a sandbox could write.
/// The desktop runs what it finds in those places.
fn without_writable_entries(list: &OsStr, writable: &WritablePaths) -> Option<OsString> {
    let is_writable = |path: &Path| {
        path.is_absolute()
            && confine::resolve(path).ok().is_none_or(|it| writable.controlling_path(&it).is_some())
    };
    let mut kept = Vec::new();
    for entry in std::env::split_paths(list) {
        let command = entry.to_string_lossy();
        let mut words = command.split([' ', '=', '"', '\'']).map(Path::new);
        if !is_writable(&entry) && !words.any(is_writable) {
            kept.push(entry.into_os_string());
        }
    }
    (!kept.is_empty()).then(|| kept.join(":".as_ref()))
}

/// How the names start of the variables by which a program finds the user's desktop.
const DESKTOP_VARIABLES: &[&str] = &[
    "BROWSER",
    "DBUS_SESSION_BUS_ADDRESS",
    "DESKTOP_SESSION",
    "DISPLAY",
    "GNOME_",
    "KDE_",
    "LANG",
    "LOGNAME",
    "MOZ_",
    "USER",
    "VSCODE_IPC_HOOK_CLI",
    "WAYLAND_DISPLAY",
    "WSL",
    "XAUTHORITY",
    "XDG_",
];

//! The login entry that runs `airlock takeover repair`, in case every process died at once, as in
//! a power cut. It exists only while the settings may need repair.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use records::{Digest, Refusal};

use crate::desktop::windows::REG_EXE;
use crate::desktop::{DesktopKind, DesktopTools};

const NAME: &str = "airlock-takeover";
const RUN_KEY: &str = r"HKCU\Software\Microsoft\Windows\CurrentVersion\Run";
/// The entry's file, and the two directories above it, which may be new too.
const LEVELS_TO_SYNC: usize = 3;

/// Adds the entry. `state_home` is the directory that holds Airlock's state directory. The entry
/// names it, because `XDG_STATE_HOME` may not be set at login.
pub(crate) fn add(
    desktop: DesktopKind,
    tools: &DesktopTools,
    airlock: &Path,
    state_home: &Path,
) -> Result<(), Refusal> {
    let variable = format!("XDG_STATE_HOME={}", plain_text(state_home)?);
    let command = ["/usr/bin/env", &variable, plain_text(airlock)?, "takeover", "repair"];
    let name = entry_name(tools, state_home);
    tracing::debug!(name, "adding the login entry");

    let Some(path) = entry_file(desktop, tools, &name) else {
        return add_to_run_key(tools, &name, &command);
    };
    let contents = if desktop == DesktopKind::Macos {
        launch_agent(&name, &command)
    } else {
        autostart_entry(&command)
    };
    write_durably(&path, &contents).map_err(Refusal::io(format!("write {path:?}")))
}

/// Removes the entry if it can. One that is left behind does no harm: at the next login it finds
/// nothing to repair, and removes itself.
pub(crate) fn remove(desktop: DesktopKind, tools: &DesktopTools, state_home: &Path) {
    let name = entry_name(tools, state_home);
    if let Some(path) = entry_file(desktop, tools, &name) {
        match fs::remove_file(&path) {
            Ok(()) => tracing::debug!(?path, "removed the login entry"),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => tracing::debug!(?path, %error, "could not remove the login entry"),
        }
    } else if let Err(refusal) = tools.run(REG_EXE, &["delete", RUN_KEY, "/v", &name, "/f"]) {
        tracing::debug!(cause = refusal.cause(), "could not remove the login entry");
    }
}

/// `path` as text that every kind of entry can quote.
fn plain_text(path: &Path) -> Result<&str, Refusal> {
    match path.to_str() {
        Some(text) if !text.contains(|c: char| c.is_control() || c == '"') => Ok(text),
        _ => Err(Refusal::io(format!("name {path:?} at login"))("it is not plain text")),
    }
}

/// Each state directory has an entry of its own, so that no takeover removes another's.
fn entry_name(tools: &DesktopTools, state_home: &Path) -> String {
    if state_home == tools.home.join(".local/state") {
        return NAME.into();
    }
    format!("{NAME}-{:.8}", Digest::of(state_home.as_os_str().as_encoded_bytes()))
}

/// The entry's file. On Windows the entry is a registry value instead.
fn entry_file(desktop: DesktopKind, tools: &DesktopTools, name: &str) -> Option<PathBuf> {
    match desktop {
        DesktopKind::Gnome | DesktopKind::Kde => {
            Some(tools.config_home().join(format!("autostart/{name}.desktop")))
        }
        DesktopKind::Macos => Some(tools.home.join(format!("Library/LaunchAgents/{name}.plist"))),
        DesktopKind::Windows => None,
    }
}

/// The entry has to survive a power cut, and so do the directories that lead to it.
fn write_durably(path: &Path, contents: &str) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    fs::write(path, contents)?;
    for written in path.ancestors().take(LEVELS_TO_SYNC) {
        File::open(written)?.sync_all()?;
    }
    Ok(())
}

fn add_to_run_key(tools: &DesktopTools, name: &str, command: &[&str]) -> Result<(), Refusal> {
    let mut line = String::from("wsl.exe");
    if let Some(distribution) = tools.variable("WSL_DISTRO_NAME") {
        line.push_str(&format!(" -d {distribution}"));
    }
    line.push_str(" -e");
    for word in command {
        line.push_str(&format!(" \"{word}\""));
    }
    tools.run(REG_EXE, &["add", RUN_KEY, "/v", name, "/t", "REG_SZ", "/d", &line, "/f"])?;
    Ok(())
}

/// The text of an XDG autostart file.
fn autostart_entry(command: &[&str]) -> String {
    let words: Vec<_> = command.iter().map(|word| quote_for_exec_key(word)).collect();
    let line = words.join(" ");
    format!(
        "[Desktop Entry]\nType=Application\nName=Airlock\n\
         Comment=Restores your proxy settings after a crash\nExec={line}\nNoDisplay=true\n"
    )
}

/// A word is escaped once for its quotes, and once more because it is part of a key's value.
fn quote_for_exec_key(word: &str) -> String {
    if word.chars().all(|c| c.is_ascii_alphanumeric() || "/=._-".contains(c)) {
        return word.to_owned();
    }
    let for_quotes = word.replace('\\', r"\\").replace('`', r"\`").replace('$', r"\$");
    let for_value = for_quotes.replace('\\', r"\\").replace('%', "%%");
    format!("\"{for_value}\"")
}

/// The text of a launchd property list.
fn launch_agent(name: &str, command: &[&str]) -> String {
    let mut arguments = String::new();
    for word in command {
        let escaped = word.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        arguments.push_str(&format!("<string>{escaped}</string>"));
    }
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<plist version=\"1.0\"><dict>\n\
         <key>Label</key><string>{name}</string>\n<key>RunAtLoad</key><true/>\n\
         <key>ProgramArguments</key><array>{arguments}</array>\n</dict></plist>\n"
    )
}

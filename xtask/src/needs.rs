//! The programs that the tasks need. They are installed where that is possible, or else named.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Result, bail};

use crate::workspace::{self, cargo};

/// The tests run system programs with this `PATH`, as an ordinary user.
pub(crate) const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin";

/// GNOME's settings, on a private bus.
pub(crate) const DCONF: &[(&str, &str)] = &[
    ("dbus-daemon", "command -v dbus-run-session"),
    ("dbus-session-bus-common", "test -e /usr/share/dbus-1/session.conf"),
    ("dconf-cli", "command -v dconf"),
    ("dconf-gsettings-backend", "ls /usr/lib/*/gio/modules/libdconfsettings.so"),
    ("gsettings-desktop-schemas", "ls /usr/share/glib-2.0/schemas/org.gnome.system.proxy.*"),
    ("libglib2.0-bin", "command -v gsettings && command -v gio"),
];

/// Debian packages, each with a shell test that passes once it is there.
pub(crate) fn packages(needs: &[(&str, &str)]) -> Result<()> {
    let missing = needs.iter().filter(|(_, probe)| !passes(probe, SYSTEM_PATH));
    let missing: Vec<_> = missing.map(|(package, _)| *package).collect();
    if missing.is_empty() {
        return Ok(());
    }
    if !(rustix::process::geteuid().is_root() && passes("command -v apt-get", SYSTEM_PATH)) {
        bail!("install these first (Debian's names): apt-get install {}", missing.join(" "));
    }
    let apt = |args: &[&str]| {
        let mut command = Command::new("apt-get");
        workspace::run(command.arg("-qq").args(args).env("DEBIAN_FRONTEND", "noninteractive"))
    };
    apt(&["update"])?;
    apt(&[&["install", "--yes", "--no-install-recommends"], &missing[..]].concat())
}

/// Puts cargo-deny and uv under the target directory unless they are there or on `PATH`, and
/// returns a `PATH` that has them.
pub(crate) fn tools() -> Result<OsString> {
    let (prefix, path) = own_tools()?;
    let has = |program: &str| passes(&format!("command -v {program}"), &path);

    if !(has("cargo-deny") && has("uv")) && has("micromamba") {
        let mut create = Command::new("micromamba");
        create.args(["create", "--quiet", "--yes", "--channel=conda-forge", "cargo-deny", "uv"]);
        if let Err(error) = workspace::run(create.arg("--prefix").arg(&prefix)) {
            eprintln!("{error}; trying cargo and pip instead");
        }
    }
    if !has("cargo-deny") {
        workspace::run(cargo(&["install", "--locked", "cargo-deny", "--root"]).arg(&prefix))?;
    }
    if !has("uv") {
        workspace::run(Command::new("python3").args(["-m", "venv"]).arg(&prefix))?;
        workspace::run(Command::new(prefix.join("bin/pip")).args(["install", "--quiet", "uv"]))?;
    }
    Ok(path)
}

/// Like [`tools`], for cargo-fuzz.
pub(crate) fn cargo_fuzz() -> Result<OsString> {
    let (prefix, path) = own_tools()?;
    if !passes("command -v cargo-fuzz", &path) {
        workspace::run(
            cargo(&["install", "--locked", "cargo-fuzz@0.13.2", "--root"]).arg(&prefix),
        )?;
    }
    Ok(path)
}

/// Where the tasks install programs, and a `PATH` that ends there.
fn own_tools() -> Result<(PathBuf, OsString)> {
    let (prefix, inherited) = (workspace::target()?.join("tools"), std::env::var_os("PATH"));
    let entries = inherited.iter().flat_map(std::env::split_paths).chain([prefix.join("bin")]);
    let path = std::env::join_paths(entries)?;
    Ok((prefix, path))
}

/// The official MCP clients and servers, of both eras of the protocol.
const MCP_PACKAGES: &[&str] = &[
    "client@2.6.0",
    "sdk@1.32.3",
    "server@2.6.0",
    "server-everything@2026.8.31",
    "server-filesystem@2026.8.31",
];

/// Installs them where the tests look, and returns their `node_modules`.
pub(crate) fn mcp_packages() -> Result<PathBuf> {
    let packages: Vec<String> =
        MCP_PACKAGES.iter().map(|name| format!("@modelcontextprotocol/{name}")).collect();
    npm_packages("mcp", &packages)
}

/// Installs husky where the tests look.
pub(crate) fn husky() -> Result<()> {
    npm_packages("husky", &["husky@9.1.7".to_owned()])?;
    Ok(())
}

/// Installs `packages` in a directory called `name`, and returns its `node_modules`.
fn npm_packages(name: &str, packages: &[String]) -> Result<PathBuf> {
    let prefix = workspace::target()?.join("tmp").join(name);
    let stamp = prefix.join("installed");
    let wanted = packages.join(" ");
    if std::fs::read_to_string(&stamp).ok().as_ref() != Some(&wanted) {
        let mut install = Command::new("npm");
        install.args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"]);
        workspace::run(install.arg(&prefix).args(packages))?;
        std::fs::write(stamp, wanted)?;
    }
    Ok(prefix.join("node_modules"))
}

fn passes(probe: &str, path: impl AsRef<std::ffi::OsStr>) -> bool {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", probe]).env("PATH", path).stdout(Stdio::null()).stderr(Stdio::null());
    shell.status().is_ok_and(|status| status.success())
}

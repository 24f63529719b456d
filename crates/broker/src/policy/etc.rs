//! The files under `/etc` that a sandbox has its own version of.

use std::fs;
use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;

use confine::Policy;
use nix::unistd::{User, getegid, geteuid};
use proxy_core::DNS_ADDRESS;
use records::{EgressPolicy, Environment, Host};

/// Where Debian puts the machine's name.
const MACHINE_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 1, 1);

/// The script that bash reads at its start, in a sandbox that has no mounts.
const BASH_ENV: &str = "/.airlock/bash-env";

/// The names that lead to a sandbox's own loopback: the machine's, and those that `/etc/hosts` has
/// there. One that `egress` maps, or lists without a wildcard, goes through the proxy.
pub(crate) fn own_names(egress: &EgressPolicy) -> Vec<(Host, IpAddr)> {
    let mut names = host_context::loopback_names();
    if let Ok(machine) = rustix::system::uname().nodename().to_string_lossy().parse::<Host>()
        && names.iter().all(|(name, _)| *name != machine)
    {
        names.push((machine, MACHINE_ADDRESS.into()));
    }
    names.retain(|(name, _)| {
        let is_listed = egress.allow.iter().any(|rule| rule.covers(name) && !rule.has_wildcard());
        !egress.hosts.contains_key(name) && !is_listed
    });
    names
}

/// Makes every name lookup go to the proxy, and gives the user a name without the host's services.
///
/// A file that the host lacks is left out. Resolvers then default to the same behaviour.
pub(crate) fn add_files(policy: &mut Policy, home: &Path, own_names: &[(Host, IpAddr)]) {
    if !policy.chosen_backend().has_mounts() {
        return;
    }
    let mut replace = |path: &str, contents: String| {
        if Path::new(path).symlink_metadata().is_ok() {
            policy.file(path, contents);
        }
    };

    replace("/etc/resolv.conf", format!("nameserver {}\nsearch .\n", DNS_ADDRESS.ip()));
    let mut hosts = String::from("127.0.0.1 localhost\n::1 localhost\n");
    for (name, address) in own_names.iter().filter(|(name, _)| name.to_string() != "localhost") {
        hosts += &format!("{address} {name}\n");
    }
    replace("/etc/hosts", hosts);
    if let Some(contents) = nsswitch_conf() {
        replace("/etc/nsswitch.conf", contents);
    }
    if let Some(contents) = passwd(home) {
        replace("/etc/passwd", contents);
    }
}

/// Keeps the sandbox's `PATH` in a login shell, which would otherwise reset it. Some agents use such
/// a shell for every command.
pub(crate) fn keep_path_in_login_shells(policy: &mut Policy, env: &mut Environment) {
    let search_path = env.get("PATH").unwrap_or_default().to_owned();
    if !policy.chosen_backend().has_mounts() {
        // Bash reads this after the system's profile, when it runs a command.
        policy.file(BASH_ENV, "if shopt -q login_shell; then export PATH=$AIRLOCK_PATH; fi\n");
        env.set("BASH_ENV", BASH_ENV);
        env.set("AIRLOCK_PATH", search_path);
    } else if let Ok(mut profile) = fs::read("/etc/profile") {
        profile.extend(b"\nexport PATH=");
        profile.extend(records::shell_quote(search_path.as_encoded_bytes()));
        profile.push(b'\n');
        policy.file("/etc/profile", profile);
    }
}

/// The host's `nsswitch.conf`, changed to look hosts up in files and DNS alone. It is `None` if the
/// host's own will do. That one may name daemons, such as systemd-resolved or Avahi, that cannot be
/// reached inside.
fn nsswitch_conf() -> Option<String> {
    let original = fs::read_to_string("/etc/nsswitch.conf").ok()?;
    let is_hosts_line = |line: &str| line.trim_start().starts_with("hosts:");
    let hosts_line = original.lines().find(|line| is_hosts_line(line))?;
    if hosts_line.split_whitespace().eq(["hosts:", "files", "dns"]) {
        return None;
    }

    let mut lines: Vec<&str> = original.lines().filter(|line| !is_hosts_line(line)).collect();
    lines.push("hosts: files dns\n");
    Some(lines.join("\n"))
}

/// The host's `passwd`, with a line for the user. It is `None` if the host's own has one. An account
/// that comes from a directory service has none.
fn passwd(home: &Path) -> Option<String> {
    let original = fs::read_to_string("/etc/passwd").ok()?;
    let uid = geteuid();
    let uid_field = uid.to_string();
    if original.lines().any(|line| line.split(':').nth(2) == Some(&uid_field)) {
        return None;
    }

    let as_field = |text: &str| text.replace([':', '\n'], "_");
    let name = match User::from_uid(uid) {
        Ok(Some(user)) => as_field(&user.name),
        Ok(None) | Err(_) => "user".into(),
    };
    let home = as_field(&home.to_string_lossy());
    let gid = getegid();
    Some(format!("{}\n{name}:x:{uid}:{gid}::{home}:/bin/sh\n", original.trim_end()))
}

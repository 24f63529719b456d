//! Installs an AppArmor profile that lets the shim use user namespaces, as Ubuntu requires.

use std::path::{Path, PathBuf};
use std::process::Command;

use host_context::{HostContext, find_on_path};
use project::safe_search_path;
use records::{Code, Digest, Refusal, SHIM_NAME};

/// The characters that have a meaning in a path of an AppArmor profile.
const SPECIAL: &str = "\\\"*?[]{}^,@";
const DIRECTORY: &str = "/etc/apparmor.d";

/// Run by root's shell with the profile, its file and the parser. A profile that does not load is not
/// left where the next boot would find it.
const INSTALL: &str =
    r#"printf '%s\n' "$1" | "$3" --replace --skip-cache && umask 022 && printf '%s\n' "$1" > "$2""#;

/// Loads the profile and saves it for later boots, through `sudo` if need be. Returns its file.
pub fn install_apparmor_profile(host: &HostContext) -> Result<PathBuf, Refusal> {
    let mut directories: Vec<PathBuf> = std::env::split_paths(&safe_search_path(host)?).collect();
    directories.extend(["/usr/sbin", "/sbin"].map(PathBuf::from));
    let find = |name: &str, remedy: &str| {
        let missing =
            || Refusal::new(Code::CommandNotFound, format!("`{name}` was not found"), remedy);
        find_on_path(name.as_ref(), &directories).ok_or_else(missing)
    };
    let parser =
        find("apparmor_parser", "This host has no AppArmor. `airlock doctor` says what it needs.")?;

    // Each installation has a profile of its own, so that one user's does not replace another's.
    let shim = host.binary(SHIM_NAME);
    let digest = Digest::of(shim.as_os_str().as_encoded_bytes()).to_string();
    let name =
        format!("{SHIM_NAME}-{}", digest.get(digest.len().saturating_sub(8)..).unwrap_or_default());
    let file = Path::new(DIRECTORY).join(&name);

    let mut command = Command::new("/bin/sh");
    if !rustix::process::geteuid().is_root() {
        command = Command::new(find("sudo", "Run this command as root.")?);
        command.args(["--", "/bin/sh"]);
    }
    command.args(["-c", INSTALL, "sh", &profile(&name, &shim)]).arg(&file).arg(parser);
    if !command.current_dir("/").status().map_err(Refusal::io("run the shell"))?.success() {
        let remedy =
            "It needs AppArmor 4, as Ubuntu has had since 24.04, and the right to use sudo.";
        return Err(Refusal::new(
            Code::ConfineUnavailable,
            "the profile was not installed",
            remedy,
        ));
    }
    Ok(file)
}

fn profile(name: &str, shim: &Path) -> String {
    let mut path = String::new();
    for character in shim.to_string_lossy().chars() {
        if SPECIAL.contains(character) {
            path.push('\\');
        }
        path.push(character);
    }
    format!("abi <abi/4.0>,\nprofile {name} \"{path}\" flags=(unconfined) {{\n  userns,\n}}")
}

#[test]
fn the_profile_names_one_path_whatever_is_in_it() {
    let text = profile("name", Path::new("/o p/*'\"/airlock-shim"));
    assert!(text.contains(r#"profile name "/o p/\*'\"/airlock-shim" flags"#), "{text}");
}

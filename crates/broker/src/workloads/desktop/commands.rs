//! The scripts that stand in for the desktop's commands, and what their arguments ask for.

use std::path::{Path, PathBuf};

use records::{Code, Refusal, shell_quote};
use session_shim::DesktopRequest;

/// The words of a script with which it asks the session, as the command `name`.
fn ask(name: &str) -> String {
    format!("\"${{0%/*}}/airlock\" agent desktop {name} \"$@\"")
}

fn quoted(program: &Path) -> String {
    String::from_utf8_lossy(&shell_quote(program.as_os_str().as_encoded_bytes())).into_owned()
}

pub(super) fn asking(name: &str) -> Vec<u8> {
    format!("#!/bin/sh\nexec {}\n", ask(name)).into()
}

/// The `real` program still serves a display that was started inside, and that `variable` names.
pub(super) fn for_clipboard(name: &str, real: Option<PathBuf>, variable: &str) -> Vec<u8> {
    let Some(real) = real else { return asking(name) };
    let real = quoted(&real);
    format!("#!/bin/sh\ntest -n \"${variable}\" && exec {real} \"$@\"\nexec {}\n", ask(name)).into()
}

/// Says why `perf` is about to fail. Its commands that only read a recording work.
pub(super) fn for_perf(real: &Path) -> Vec<u8> {
    let measuring = "record | stat | top | trace | mem | c2c";
    format!(
        "#!/bin/sh\ncase $1 in {measuring}) {} ;; esac\nexec {} \"$@\"\n",
        ask("perf"),
        quoted(real)
    )
    .into()
}

/// What the command `name` asks of the desktop with these arguments.
pub fn request_for(name: &str, args: &[String]) -> Result<DesktopRequest, Refusal> {
    let has = |options: &[&str]| args.iter().any(|arg| options.contains(&arg.as_str()));
    let value_of = |options: &[&str]| {
        let joined = args.iter().find_map(|arg| arg.strip_prefix("--type="));
        let after = args.iter().skip_while(|arg| !options.contains(&arg.as_str())).nth(1);
        joined.or(after.map(String::as_str))
    };
    let media_type = match (name, args) {
        ("perf", _) => return Ok(DesktopRequest::Profile),
        ("xdg-open", [address]) => return Ok(DesktopRequest::Open(address.clone())),
        ("xdg-open", _) => return Err(Refusal::new(Code::Usage, "give one address", "")),
        ("wl-paste", _) if has(&["-l", "--list-types"]) => Some("TARGETS"),
        ("wl-paste", _) => value_of(&["-t", "--type"]),
        _ if has(&["-o", "-out"]) => value_of(&["-t", "-target"]),
        _ => None,
    };
    match media_type {
        Some("TARGETS") => Ok(DesktopRequest::ImageTypes),
        Some("image") => Ok(DesktopRequest::Image("image/png".into())),
        Some(image) if image.starts_with("image/") => Ok(DesktopRequest::Image(image.into())),
        _ => Err(Refusal::new(
            Code::DesktopDenied,
            "a sandbox can read only images from the clipboard, and write nothing there",
            "The terminal's own copy and paste work.",
        )),
    }
}

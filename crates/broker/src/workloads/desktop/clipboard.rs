//! Reads an image from the user's clipboard, with their own `wl-paste` or `xclip`.

use std::io::Read;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use host_context::HostContext;
use records::{Code, Refusal};

use super::programs::host_command;

const MAX_IMAGE_SIZE: u64 = 64 << 20;
/// The program that owns the clipboard may never answer.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Each type that passes, and how its files start. SVG is text, and does not.
const IMAGE_TYPES: [(&str, &[u8]); 5] = [
    ("image/png", b"\x89PNG\r\n\x1a\n"),
    ("image/jpeg", b"\xff\xd8\xff"),
    ("image/gif", b"GIF8"),
    ("image/webp", b"RIFF"),
    ("image/bmp", b"BM"),
];

/// The image types that the clipboard offers, each on a line.
pub(super) fn image_types(host: &HostContext) -> Result<Vec<u8>, Refusal> {
    let offered = read(host, None)?;
    let offered = String::from_utf8_lossy(&offered);
    let names = IMAGE_TYPES.iter().map(|(name, _)| *name);
    let known = names.filter(|name| offered.lines().any(|line| line.trim() == *name));
    Ok(known.map(|name| format!("{name}\n")).collect::<String>().into())
}

pub(super) fn image(host: &HostContext, media_type: &str) -> Result<Vec<u8>, Refusal> {
    let no_image = || {
        let cause = "the clipboard has no image of that type";
        Refusal::new(Code::DesktopDenied, cause, "Copy an image first. Text never passes.")
    };
    let (name, start) =
        IMAGE_TYPES.iter().find(|(name, _)| *name == media_type).ok_or_else(no_image)?;
    // Some owners answer with their text, whichever type is asked for.
    if !String::from_utf8_lossy(&image_types(host)?).contains(name) {
        return Err(no_image());
    }
    let bytes = read(host, Some(name))?;
    if bytes.starts_with(start) && str::from_utf8(&bytes).is_err() {
        Ok(bytes)
    } else {
        Err(no_image())
    }
}

/// The clipboard's contents as `media_type`, or with none the list of its types.
fn read(host: &HostContext, media_type: Option<&str>) -> Result<Vec<u8>, Refusal> {
    let has = |variable| host.env.non_empty(variable).is_some();
    if has("WAYLAND_DISPLAY")
        && let Some(mut wayland) = host_command(host, "wl-paste")?
    {
        match media_type {
            Some(media_type) => wayland.args(["--no-newline", "--type", media_type]),
            None => wayland.arg("--list-types"),
        };
        return output_of(wayland);
    }
    if has("DISPLAY")
        && let Some(mut x11) = host_command(host, "xclip")?
    {
        x11.args(["-selection", "clipboard", "-out", "-target", media_type.unwrap_or("TARGETS")]);
        return output_of(x11);
    }
    let remedy = "Install wl-clipboard for Wayland, or xclip for X11.";
    Err(Refusal::new(
        Code::CommandNotFound,
        "the host has no program to read the clipboard",
        remedy,
    ))
}

/// What `command` prints. It prints nothing for an empty clipboard.
fn output_of(mut command: Command) -> Result<Vec<u8>, Refusal> {
    let failed = || Refusal::io("read the clipboard");
    let mut child = command.stdout(Stdio::piped()).spawn().map_err(failed())?;
    let stdout = child.stdout.take();
    let (sender, receiver) = mpsc::channel();
    let read_all = move || {
        let mut bytes = Vec::new();
        let read = stdout.map(|pipe| pipe.take(MAX_IMAGE_SIZE + 1).read_to_end(&mut bytes));
        sender.send(read.transpose().map(|_| bytes))
    };
    let reading = std::thread::Builder::new().spawn(read_all);
    let received = receiver.recv_timeout(TIMEOUT);
    child.kill().map_err(failed())?;
    child.wait().map_err(failed())?;
    reading.map_err(failed())?;

    let bytes = received.unwrap_or(Err(std::io::ErrorKind::TimedOut.into())).map_err(failed())?;
    if bytes.len() as u64 > MAX_IMAGE_SIZE {
        return Err(Refusal::new(
            Code::LimitExceeded,
            "the image is over 64 MiB",
            "Copy a smaller one.",
        ));
    }
    Ok(bytes)
}

//! Tells the user that something waits for their answer, on the desktop and in the terminal.

use std::process::Command;
use std::sync::Arc;

use host_context::HostContext;
use project::ApprovedProject;
use records::Refusal;
use session_shim::{Notice, TerminalNotifier};

use super::programs::host_command;

/// Shows a notification whose title and text are its arguments, and so are never a part of the script.
const APPLE_SCRIPT: &str =
    "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run";

/// Shows each notice on the desktop, if there is one. It also goes to `terminal`, or else to `warn`.
pub(crate) fn notifier(
    project: &ApprovedProject,
    terminal: Option<TerminalNotifier>,
    warn: Arc<dyn Fn(&str) + Send + Sync>,
) -> Arc<dyn Fn(Notice) + Send + Sync> {
    let host = Arc::new(project.host().clone());
    let name = project.bases().root.file_name().unwrap_or_default();
    let title = format!("Airlock: {}", records::escape_bytes(name.as_encoded_bytes()));
    Arc::new(move |notice| {
        let show = {
            let host = host.clone();
            let title = title.clone();
            let text = notice.text.clone();
            move || {
                if let Err(refusal) = show_on_desktop(&host, &title, &text) {
                    tracing::debug!(cause = refusal.cause(), "showed no notification");
                }
            }
        };
        // The desktop may be slow, and the caller may be serving the proxy.
        if let Err(error) = std::thread::Builder::new().name("notify".into()).spawn(show) {
            tracing::debug!(%error, "could not notify the desktop");
        }

        let Some(terminal) = &terminal else { return warn(&notice.text) };
        if let Err(error) = terminal.notify(notice) {
            tracing::debug!(%error, "could not notify the terminal");
        }
    })
}

fn show_on_desktop(host: &HostContext, title: &str, text: &str) -> Result<(), Refusal> {
    let Some(mut command) = desktop_command(host)? else { return Ok(()) };
    let status = command.args([title, text]).status().map_err(Refusal::io("notify the desktop"))?;
    tracing::debug!(%status, "notified the desktop");
    Ok(())
}

/// The command that takes a title and a text.
fn desktop_command(host: &HostContext) -> Result<Option<Command>, Refusal> {
    let (name, args) = if cfg!(target_os = "macos") {
        ("osascript", ["-e", APPLE_SCRIPT])
    } else {
        ("notify-send", ["--app-name=Airlock", "--"])
    };
    let mut command = host_command(host, name)?;
    if let Some(command) = &mut command {
        command.args(args);
    }
    Ok(command)
}

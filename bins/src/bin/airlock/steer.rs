//! `airlock reload`, `airlock shell` and `airlock stop`.

use airlock::cli::{SessionArgs, ShellArgs};
use airlock::{Reporter, SUCCESS};
use broker::RemoteSession;
use host_context::HostContext;
use project::Selection;
use records::{Refusal, escape};

pub(crate) fn reload(
    host: &HostContext,
    selection: &Selection,
    args: &SessionArgs,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    let reloaded = RemoteSession::find(host, selection, args.session.as_deref())?.reload()?;
    let listed = |sentences: &[String]| -> String {
        sentences.iter().map(|sentence| format!("\n  {}", escape(sentence))).collect()
    };
    if !reloaded.applied.is_empty() {
        reporter.notice(format!("Applied:{}", listed(&reloaded.applied)));
    } else if reloaded.waiting.is_empty() {
        reporter.notice("The session has this config already.");
    }
    for note in &reloaded.notes {
        reporter.alert(note);
    }
    if !reloaded.waiting.is_empty() {
        reporter.alert(&format!("this must wait for a restart:{}", listed(&reloaded.waiting)));
    }
    Ok(SUCCESS)
}

pub(crate) fn shell(
    host: &HostContext,
    selection: &Selection,
    args: ShellArgs,
) -> Result<u8, Refusal> {
    let session = RemoteSession::find(host, selection, args.session.session.as_deref())?;
    session.join(args.command)?.into_status()
}

pub(crate) fn stop(
    host: &HostContext,
    selection: &Selection,
    args: &SessionArgs,
) -> Result<u8, Refusal> {
    RemoteSession::find(host, selection, args.session.as_deref())?.stop()?;
    Ok(SUCCESS)
}

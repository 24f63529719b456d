//! Which signals are passed on, to whom, and how this process takes one itself.

use confine::Recipient;
use nix::sys::signal::{self, SigSet, SigmaskHow, Signal};
use nix::unistd::Pid;
use platform::Signals;

/// The signals by which a user or a terminal ends a process.
pub(crate) const TERMINATING: [Signal; 4] =
    [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM];

/// The signals that are a sandboxed command's business rather than ours. A tool gets only these.
pub(crate) const FORWARDED: [Signal; 7] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGALRM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
];

/// Who is to get a signal that this process takes itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    ThisProcess,
    /// Our whole process group, which is the job that the user's shell knows.
    WholeJob,
}

/// Those of `signals` that neither `nohup` nor a shell has had us ignore. Blocking an ignored signal
/// would undo that, since a blocked signal stays pending.
pub(crate) fn not_ignored(signals: impl IntoIterator<Item = Signal>) -> SigSet {
    let ignored = platform::ignored_signals();
    signals.into_iter().filter(|signal| !ignored.contains(*signal)).collect()
}

/// What a terminal sends goes to the whole group, and what `kill` usually sends to the command.
pub(crate) fn recipient_of(signal: Signal) -> Recipient {
    match signal {
        Signal::SIGTERM | Signal::SIGALRM | Signal::SIGUSR1 | Signal::SIGUSR2 => Recipient::Command,
        _ => Recipient::Group,
    }
}

/// Drops the signals that are waiting, so that they have no effect once they are unblocked.
pub(crate) fn discard_pending(signals: &Signals) {
    while let Ok(Some(received)) = signals.take() {
        tracing::trace!(signal = %received.signal, "discarded a signal");
    }
}

/// Sends `signal` to `scope`, and takes its default action here even if it is blocked.
///
/// After a stop, this returns when we are continued, or at once where no shell could continue us.
pub(crate) fn take_default_action(signal: Signal, scope: Scope) -> nix::Result<()> {
    /// To `kill(2)`, this id means the caller's own process group.
    const OWN_GROUP: Pid = Pid::from_raw(0);

    let only_this = SigSet::from(signal);
    let earlier_mask = only_this.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    match scope {
        Scope::ThisProcess => signal::raise(signal)?,
        Scope::WholeJob => signal::kill(OWN_GROUP, signal)?,
    }
    only_this.thread_unblock()?;
    earlier_mask.thread_set_mask()
}

/// Signals one of our children. That fails only if the child has exited or changed its user.
pub(crate) fn signal_child(child: Pid, signal: Signal) {
    if let Err(error) = signal::kill(child, signal) {
        tracing::debug!(%error, %child, %signal, "could not signal a child");
    }
}

//! Keeps a command from reading the user's clipboard through their terminal, and from putting
//! anything on it that would run when it is pasted.
//!
//! [`OutputFilter`] drops the requests. A request can still reach the terminal by a way that we do
//! not relay, such as `| tee log`, so [`ReplyFilter`] also empties the terminal's answers.

mod controls;
mod output;
mod replies;
#[cfg(test)]
mod tests;
mod write;

pub(crate) use self::output::OutputFilter;
pub(crate) use self::replies::ReplyFilter;

/// Whether the escape sequences that reach the clipboard are filtered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TerminalFilter {
    /// Reads are dropped, and writes lose their line breaks and control characters.
    On,
    /// Every byte passes, so the command can read the clipboard if the terminal lets it.
    Off,
}

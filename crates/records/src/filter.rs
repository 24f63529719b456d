//! The interface of the secret redactor, for crates that must not know about secrets.

use std::time::Duration;

/// Rewrites a byte stream. Each method appends to `output` whatever may now be passed on.
///
/// A filter may hold back the end of its input, in case the next bytes complete a secret.
pub trait StreamFilter: Send {
    /// Takes the next bytes of the stream.
    fn push(&mut self, input: &[u8], output: &mut Vec<u8>);

    /// How long the input may be idle before the caller should call [`release`](Self::release).
    /// It is `None` if waiting would release nothing.
    fn idle_timeout(&self) -> Option<Duration>;

    /// Passes on some of the held bytes, because the input has been idle for that long.
    fn release(&mut self, output: &mut Vec<u8>);

    /// Passes on all that is left, because the input has ended.
    fn finish(&mut self, output: &mut Vec<u8>);
}

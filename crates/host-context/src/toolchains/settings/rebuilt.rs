//! The result of rebuilding a settings file.

/// A settings file with only its known keys.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Rebuilt {
    pub(super) text: String,
    /// Whether the host's file plainly holds a credential.
    pub(super) had_credential: bool,
}

impl Rebuilt {
    pub(super) fn push_line(&mut self, line: &str) {
        self.text.push_str(line);
        self.text.push('\n');
    }
}

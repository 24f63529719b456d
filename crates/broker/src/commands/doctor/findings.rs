//! What `airlock doctor` has found.

use records::{Code, Refusal, RefusalText, escape};
use serde::Serialize;

/// Everything that was found.
#[derive(Debug, Default, Serialize)]
pub struct Checkup {
    findings: Vec<Finding>,
}

#[derive(Debug, Serialize)]
struct Finding {
    code: Code,
    level: Level,
    message: String,
    detail: Vec<String>,
    remedy: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Error,
    Warning,
}

impl Checkup {
    /// Whether anything is an error.
    pub fn has_errors(&self) -> bool {
        self.findings.iter().any(|finding| finding.level == Level::Error)
    }

    /// The findings for a person to read, escaped.
    pub fn lines(&self) -> Vec<String> {
        if self.findings.is_empty() {
            return vec!["Nothing is wrong.".into()];
        }
        let mut lines = Vec::new();
        for Finding { code, level, message, detail, remedy } in &self.findings {
            let level = match level {
                Level::Error => "error",
                Level::Warning => "warning",
            };
            lines.push(escape(&format!("{level}[{code}]: {message}")));
            for line in detail.iter().chain([remedy]) {
                lines.push(escape(&format!("  {line}")));
            }
        }
        lines
    }

    /// Adds something that does not work.
    pub(super) fn error(&mut self, refusal: Refusal) {
        self.add(Level::Error, refusal);
    }

    /// Adds something that waits for the user, or is weaker than it could be.
    pub(super) fn warning(&mut self, refusal: Refusal) {
        self.add(Level::Warning, refusal);
    }

    pub(super) fn put_errors_first(&mut self) {
        self.findings.sort_by_key(|finding| finding.level);
    }

    /// Two checks may find the same thing, and then the first is kept.
    fn add(&mut self, level: Level, refusal: Refusal) {
        let code = refusal.code();
        let RefusalText { cause: message, detail, remedy } = refusal.into_text();
        if !self.findings.iter().any(|known| known.message == message) {
            self.findings.push(Finding { code, level, message, detail, remedy });
        }
    }
}

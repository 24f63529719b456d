//! What came of `airlock reload`.

use config_layers::PolicyChange;
use records::Refusal;
use serde::{Deserialize, Serialize};

use super::grant::Grant;

/// What a reload has changed, and what it could not. Each is a sentence, which is not yet escaped.
#[derive(Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reloaded {
    /// What holds from now on.
    pub applied: Vec<String>,
    /// What must wait for a restart.
    pub waiting: Vec<String>,
    /// What the user should know about the paths that were added.
    pub notes: Vec<String>,
}

impl Reloaded {
    pub(super) fn note(&mut self, sentence: &str, outcome: Result<(), Refusal>) {
        match outcome {
            Ok(()) => self.applied.push(sentence.to_owned()),
            Err(refusal) => {
                self.waiting.push(format!("{sentence} ({}: {})", refusal.code(), refusal.cause()));
            }
        }
    }

    pub(super) fn note_grant(&mut self, grant: &Grant, outcome: Result<(), Refusal>) {
        self.note(&format!("the agent may now {grant}"), outcome);
    }
}

/// Adds the sentences of `change` that `list` lacks.
pub(super) fn add_sentences(list: &mut Vec<String>, change: PolicyChange) {
    for sentence in [change.widenings, change.others, change.narrowings].concat() {
        if !list.contains(&sentence) {
            list.push(sentence);
        }
    }
}

//! The lines that tell an agent's model of its sandbox, and the places in a profile where they go.

const PLACEHOLDER: &str = "{briefing}";

/// What the model is told of its sandbox.
#[derive(Debug, Clone, Default)]
pub struct Briefing(pub String);

impl Briefing {
    /// A text of the profile's, with the briefing in the place that it marks.
    pub fn fill_in(&self, text: &str) -> String {
        text.replace(PLACEHOLDER, self.0.trim_end())
    }

    /// Whether `text` marks a place for the briefing.
    pub(crate) fn is_in(text: &str) -> bool {
        text.contains(PLACEHOLDER)
    }
}

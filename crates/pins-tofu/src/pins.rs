//! Decides which of a server's definitions may be shown and used. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::definition::Definition;

/// What a definition describes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DefinitionKind {
    /// A tool.
    Tool,
    /// A prompt.
    Prompt,
    /// The server's instructions. Their name is empty.
    Instructions,
}

impl fmt::Display for DefinitionKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Tool => "tool",
            Self::Prompt => "prompt",
            Self::Instructions => "instructions",
        })
    }
}

/// One page of a listing, which is a server's answer to `tools/list` or `prompts/list`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Page {
    /// Whether it was asked for with no cursor.
    pub is_first: bool,
    /// Whether it has no cursor for a next page.
    pub is_last: bool,
    /// When it arrived, in seconds since the epoch.
    pub time: u64,
}

/// How many seconds the first listing may take from its first page to its last.
const FIRST_LISTING_SECONDS: u64 = 60;

/// Whether a tool, a prompt or the instructions may be used.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PinStatus {
    /// When it was last listed, it matched its pin.
    Pinned,
    /// It is new or changed, and is withheld until the user accepts it.
    Held,
    /// It has never been listed.
    Unknown,
}

/// A definition that is withheld until the user accepts it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct HeldDefinition {
    /// What it describes.
    pub kind: DefinitionKind,
    /// Its name. The server chose this, so escape it before showing it.
    pub name: String,
    /// What was pinned under that name, if anything was.
    pub pinned: Option<Definition>,
    /// The server's latest definition.
    pub current: Definition,
}

/// One server's pins.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pins {
    /// A kind has no section until it is first listed.
    sections: BTreeMap<DefinitionKind, Section>,
    /// The kinds that the server offered when it first described itself.
    offered: Option<BTreeSet<DefinitionKind>>,
}

/// The definitions of one kind, by name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Section {
    /// When the first listing began, until its last page has been seen.
    #[serde(rename = "unfinished")]
    first_listing_began: Option<u64>,
    pinned: BTreeMap<String, Definition>,
    held: BTreeMap<String, Definition>,
}

impl Pins {
    /// Records one page of a listing. On first use its definitions are pinned. Later, those that
    /// differ from their pins are held. A definition that is not listed keeps its pin.
    ///
    /// Afterwards, [`status`](Self::status) says which may be shown.
    pub fn observe(&mut self, kind: DefinitionKind, page: Page, listed: &[(String, Definition)]) {
        let is_first_use =
            self.sections.get(&kind).is_none_or(|section| section.first_listing_includes(page));
        let new_section = Section { first_listing_began: Some(page.time), ..Section::default() };
        let section = self.sections.entry(kind).or_insert(new_section);
        if page.is_last {
            section.first_listing_began = None;
        }

        if is_first_use {
            for (name, definition) in listed {
                let is_known = section.pinned.contains_key(name) || section.held.contains_key(name);
                if !is_known && !definition.has_hidden_text() {
                    tracing::debug!(%kind, name, "pinned on first use");
                    section.pinned.insert(name.clone(), definition.clone());
                }
            }
        }

        // These are two loops because a page may list one name twice. A definition that matches
        // the pin must not release another of the same name that does not.
        for (name, _) in listed {
            section.held.remove(name);
        }
        for (name, definition) in listed {
            if section.pinned.get(name) != Some(definition) {
                tracing::debug!(
                    %kind,
                    name,
                    has_pin = section.pinned.contains_key(name),
                    has_hidden_text = definition.has_hidden_text(),
                    "held, because it matches no pin",
                );
                section.held.insert(name.clone(), definition.clone());
            }
        }
    }

    /// Records the kinds that the server says it offers. A kind that it adds later gets no first
    /// use, so all of its definitions are held.
    pub fn observe_offer(&mut self, kinds: BTreeSet<DefinitionKind>) {
        let first_offer = self.offered.get_or_insert_with(|| kinds.clone());
        for kind in kinds.difference(first_offer) {
            self.sections.entry(*kind).or_default();
        }
    }

    /// Whether the definition called `name` may be shown or used.
    pub fn status(&self, kind: DefinitionKind, name: &str) -> PinStatus {
        match self.sections.get(&kind) {
            Some(section) if section.held.contains_key(name) => PinStatus::Held,
            Some(section) if section.pinned.contains_key(name) => PinStatus::Pinned,
            _ => PinStatus::Unknown,
        }
    }

    /// How many definitions of a kind are pinned.
    pub fn count(&self, kind: DefinitionKind) -> usize {
        self.sections.get(&kind).map_or(0, |section| section.pinned.len())
    }

    /// Every definition that waits for the user to accept it.
    pub fn held(&self) -> Vec<HeldDefinition> {
        let mut held = Vec::new();
        for (&kind, section) in &self.sections {
            for (name, definition) in &section.held {
                held.push(HeldDefinition {
                    kind,
                    name: name.clone(),
                    pinned: section.pinned.get(name).cloned(),
                    current: definition.clone(),
                });
            }
        }
        held
    }

    /// Pins exactly the definition that the user was `shown`. If the server has changed it again
    /// since, the newer one stays held.
    pub fn accept(&mut self, shown: &HeldDefinition) {
        let section = self.sections.entry(shown.kind).or_default();
        if section.held.get(&shown.name) == Some(&shown.current) {
            section.held.remove(&shown.name);
        }
        section.pinned.insert(shown.name.clone(), shown.current.clone());
    }
}

impl Section {
    /// Whether `page` continues the first listing, and came in time.
    fn first_listing_includes(&self, page: Page) -> bool {
        let Some(began) = self.first_listing_began else { return false };
        !page.is_first && page.time.wrapping_sub(began) <= FIRST_LISTING_SECONDS
    }
}

#[cfg(test)]
mod tests {
    use super::PinStatus::{Held as IsHeld, Pinned, Unknown};
    use super::*;

    const FIRST_PAGE: Page = Page { is_first: true, is_last: false, time: 0 };
    const LAST_PAGE: Page = Page { is_first: false, is_last: true, time: 0 };
    const ONLY_PAGE: Page = Page { is_first: true, is_last: true, time: 0 };

    fn list(pins: &mut Pins, page: Page, tools: &[(&str, &str)]) {
        let tools: Vec<_> =
            tools.iter().map(|(name, json)| ((*name).into(), Definition::new(json))).collect();
        pins.observe(DefinitionKind::Tool, page, &tools);
    }

    fn statuses(pins: &Pins) -> [PinStatus; 3] {
        ["a", "b", "c"].map(|name| pins.status(DefinitionKind::Tool, name))
    }

    #[test]
    fn first_use_lasts_for_one_listing_of_any_number_of_pages() {
        let mut pins = Pins::default();
        list(&mut pins, FIRST_PAGE, &[("a", "1")]);
        list(&mut pins, FIRST_PAGE, &[("a", "1"), ("c", "1")]);
        list(&mut pins, LAST_PAGE, &[("b", "1")]);
        assert_eq!(statuses(&pins), [Pinned, Pinned, IsHeld]);
        list(&mut pins, ONLY_PAGE, &[]);
        list(&mut pins, LAST_PAGE, &[("d", "1")]);
        assert_eq!(statuses(&pins), [Pinned, Pinned, IsHeld]);
        assert_eq!(pins.status(DefinitionKind::Tool, "d"), IsHeld);
    }

    #[test]
    fn a_first_listing_that_is_left_unfinished_does_not_stay_open() {
        for (time, status) in [(FIRST_LISTING_SECONDS, Pinned), (FIRST_LISTING_SECONDS + 1, IsHeld)]
        {
            let mut pins = Pins::default();
            let late = [("b".into(), Definition::new("1"))];
            list(&mut pins, FIRST_PAGE, &[("a", "1")]);
            pins.observe(
                DefinitionKind::Tool,
                Page { is_first: false, is_last: false, time },
                &late,
            );
            assert_eq!(statuses(&pins), [Pinned, status, Unknown]);
        }
    }

    #[test]
    fn a_name_with_two_definitions_is_held_and_a_return_to_the_pin_is_not() {
        let mut pins = Pins::default();
        list(&mut pins, ONLY_PAGE, &[("a", "1"), ("a", "2"), ("a", "1"), ("b", "1"), ("b", "1")]);
        assert_eq!(statuses(&pins), [IsHeld, Pinned, Unknown]);
        list(&mut pins, ONLY_PAGE, &[("a", "1")]);
        assert_eq!(statuses(&pins), [Pinned, Pinned, Unknown]);
    }

    #[test]
    fn accepting_pins_what_was_shown_and_nothing_later() {
        let mut pins = Pins::default();
        list(&mut pins, ONLY_PAGE, &[("a", "1")]);
        list(&mut pins, ONLY_PAGE, &[("a", "2"), ("b", "2")]);
        let shown = pins.held();
        list(&mut pins, ONLY_PAGE, &[("a", "3"), ("b", "2"), ("c", "3")]);
        for held in &shown {
            pins.accept(held);
        }
        assert_eq!(statuses(&pins), [IsHeld, Pinned, IsHeld]);
    }

    #[test]
    fn a_kind_that_is_offered_later_gets_no_first_use() {
        let mut pins = Pins::default();
        pins.observe_offer([DefinitionKind::Prompt].into());
        pins.observe_offer([DefinitionKind::Prompt, DefinitionKind::Tool].into());
        list(&mut pins, ONLY_PAGE, &[("a", "1")]);
        assert_eq!(statuses(&pins), [IsHeld, Unknown, Unknown]);
    }
}

//! Applies a server's pins to what it lists, and to what its client calls.

use std::collections::BTreeSet;

use pins_tofu::{Definition, DefinitionKind, Page, PinFile, PinStatus, Pins, ServerId};
use records::{Code, Refusal};

use super::listings::{LISTED_KINDS, ListedKind, PINNED_KEYS, PagePosition, next_cursor};
use crate::json::{self, Object};
use crate::message::{LOOKALIKE_KEY, Side, invalid};
use crate::settings::Reporter;

/// How many held definitions one relay reports to the user.
const MAX_REPORTED: usize = 32;
/// How many characters of a definition's name a message quotes.
const MAX_NAME_SHOWN: usize = 64;

pub(super) struct PinEnforcer {
    server: ServerId,
    file: PinFile,
    /// The pins as they were when the file was last read.
    pins: Pins,
    /// The held definitions that the user has been told of.
    reported: BTreeSet<(DefinitionKind, String)>,
    reporter: Reporter,
}

impl PinEnforcer {
    pub(super) fn open(
        server: ServerId,
        file: PinFile,
        reporter: Reporter,
    ) -> Result<Self, Refusal> {
        let pins = read_pins(&file)?;
        Ok(Self { server, file, pins, reported: BTreeSet::new(), reporter })
    }

    /// Refuses a request with these `params`, unless the tool or prompt that it names is pinned.
    pub(super) fn check_use(
        &mut self,
        kind: DefinitionKind,
        params: &Object<'_>,
    ) -> Result<(), Refusal> {
        if params.has_lookalike_of(&["name"]) {
            return Err(invalid(Side::Client, LOOKALIKE_KEY));
        }
        let name = params.string("name");
        let status_in = |pins: &Pins| match &name {
            Some(name) => pins.status(kind, name),
            None => PinStatus::Unknown,
        };
        if status_in(&self.pins) != PinStatus::Pinned {
            // The user may have accepted it since the file was read.
            self.pins = read_pins(&self.file)?;
        }

        let status = status_in(&self.pins);
        let name = name.as_deref().unwrap_or_default();
        tracing::debug!(server = self.server.name, %kind, name = shorten(name), ?status, "checked a call");
        if status != PinStatus::Pinned {
            return Err(self.drift_refusal(kind, name, status));
        }
        Ok(())
    }

    /// Records one page of a listing. If some of its items are withheld, it returns `result`
    /// without them.
    pub(super) fn filter_listing(
        &mut self,
        listed: ListedKind,
        position: PagePosition,
        result: &str,
    ) -> Result<Option<String>, Refusal> {
        let kind = listed.kind;
        let members = parse_result(result)?;
        let Some(list) = members.non_null(listed.key) else { return Ok(None) };
        let Some(items) = json::array_items(list) else {
            return Err(invalid(Side::Server, "a listing is not an array"));
        };

        // An item with no clear name cannot be pinned, so it is withheld.
        let mut named_items = Vec::new();
        let mut definitions = Vec::new();
        for item in &items {
            if let Some(name) = name_of(item) {
                named_items.push(*item);
                definitions.push((name, Definition::new(item)));
            }
        }
        let page = Page {
            is_first: position == PagePosition::First,
            is_last: next_cursor(&members).is_none(),
            time: std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs()),
        };
        self.pins =
            self.file.update(&self.server, |pins| pins.observe(kind, page, &definitions))?;

        let mut shown = Vec::new();
        for (item, (name, _)) in named_items.into_iter().zip(&definitions) {
            if self.may_show(kind, name) {
                shown.push(item);
            }
        }
        tracing::debug!(%kind, listed = items.len(), shown = shown.len(), "checked a listing");
        if shown.len() == items.len() {
            return Ok(None);
        }
        Ok(Some(json::replace_slice(result, list, &format!("[{}]", shown.join(",")))))
    }

    /// Records the server's capabilities and instructions. If the instructions are withheld, it
    /// returns `result` without them.
    pub(super) fn filter_server_info(&mut self, result: &str) -> Result<Option<String>, Refusal> {
        let mut result = parse_result(result)?;
        let capabilities = result.object("capabilities");
        let mut offered = BTreeSet::new();
        for listed in LISTED_KINDS {
            if capabilities.non_null(listed.key).is_some() {
                offered.insert(listed.kind);
            }
        }

        // Instructions are pinned as a listing of one page, with one item whose name is empty.
        let instructions =
            result.non_null("instructions").map(|text| (String::new(), Definition::new(text)));
        let only_page = Page { is_first: true, is_last: true, time: 0 };
        self.pins = self.file.update(&self.server, |pins| {
            pins.observe_offer(offered);
            pins.observe(DefinitionKind::Instructions, only_page, instructions.as_slice());
        })?;

        if instructions.is_none() || self.may_show(DefinitionKind::Instructions, "") {
            return Ok(None);
        }
        result.members.retain(|(key, _)| key != "instructions");
        Ok(Some(result.to_string()))
    }

    /// Whether a definition is pinned. If it is not, the user is told once.
    fn may_show(&mut self, kind: DefinitionKind, name: &str) -> bool {
        let status = self.pins.status(kind, name);
        if status == PinStatus::Pinned {
            return true;
        }
        if self.reported.len() < MAX_REPORTED && self.reported.insert((kind, name.into())) {
            (self.reporter)(&self.drift_refusal(kind, name, status).to_string());
        }
        false
    }

    fn drift_refusal(&self, kind: DefinitionKind, name: &str, status: PinStatus) -> Refusal {
        let server = &self.server.name;
        let subject = match kind {
            DefinitionKind::Instructions => "its instructions".into(),
            DefinitionKind::Tool | DefinitionKind::Prompt => {
                format!("the {kind} {:?}", shorten(name))
            }
        };
        if status == PinStatus::Unknown {
            let cause = format!("{server} has never listed {subject}");
            return Refusal::new(Code::PinsDrift, cause, "Use one that it lists.");
        }
        Refusal::new(
            Code::PinsDrift,
            format!(
                "{server} has changed or added {subject}, or put hidden text there, so that is withheld"
            ),
            format!("The user can review it with `airlock mcp accept {server}`."),
        )
    }
}

fn read_pins(file: &PinFile) -> Result<Pins, Refusal> {
    match file.read()? {
        Some((_, pins)) => Ok(pins),
        None => Ok(Pins::default()),
    }
}

fn shorten(name: &str) -> String {
    name.chars().take(MAX_NAME_SHOWN).collect()
}

/// The name of an item in a listing, if every parser would read the same one.
fn name_of(item: &str) -> Option<String> {
    let item = Object::parse(item)?;
    if item.has_lookalike_of(&["name"]) {
        return None;
    }
    item.string("name")
}

/// Parses a result, and refuses one in which a client could find pinned keys that we do not.
fn parse_result(result: &str) -> Result<Object<'_>, Refusal> {
    let Some(members) = Object::parse(result) else {
        return Err(invalid(Side::Server, "a result is not an object"));
    };
    if members.has_lookalike_of(PINNED_KEYS) {
        return Err(invalid(Side::Server, LOOKALIKE_KEY));
    }
    Ok(members)
}

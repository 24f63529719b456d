//! Applies a server's pins to what it lists, and to what its client asks of it.

use std::collections::BTreeSet;

use pins_tofu::{Definition, Kind, Page, PinFile, Pins, ServerId, Standing};
use records::{Code, Refusal};

use super::Reporter;
use super::message::{LISTED, PINNED_KEYS, invalid};
use crate::json::{self, Object};

/// How many held definitions one relay names on standard error.
const MAX_ANNOUNCED: usize = 32;

pub(super) struct Pinning {
    server: ServerId,
    file: PinFile,
    /// As they were when last read.
    pins: Pins,
    announced: BTreeSet<(Kind, String)>,
    reporter: Reporter,
}

impl Pinning {
    pub(super) fn open(
        server: ServerId,
        file: PinFile,
        reporter: Reporter,
    ) -> Result<Self, Refusal> {
        let pins = file.read()?.map(|(_, pins)| pins).unwrap_or_default();
        Ok(Self { server, file, pins, announced: BTreeSet::new(), reporter })
    }

    /// Refuses the use of something that is not as it was pinned.
    pub(super) fn admit(&mut self, kind: Kind, params: &Object<'_>) -> Result<(), Refusal> {
        if params.has_lookalike_of(&["name"]) {
            return Err(invalid("client", "a key differs from another only in case"));
        }
        let name = params.string("name");
        let standing =
            |pins: &Pins| name.as_ref().map_or(Standing::Unknown, |name| pins.standing(kind, name));
        if standing(&self.pins) != Standing::Pinned {
            // The user may have accepted it since.
            self.pins = self.file.read()?.map(|(_, pins)| pins).unwrap_or_default();
        }
        match standing(&self.pins) {
            Standing::Pinned => Ok(()),
            standing => Err(self.drift(kind, name.as_deref().unwrap_or_default(), standing)),
        }
    }

    /// Records one page of a listing. Returns `result` without what is held, if anything is.
    pub(super) fn listing(
        &mut self,
        kind: Kind,
        is_first: bool,
        result: &str,
    ) -> Result<Option<String>, Refusal> {
        let members = checked(result)?;
        let key = LISTED.iter().find(|listed| listed.0 == kind).map_or("", |listed| listed.2);
        let Some(list) = members.value(key) else { return Ok(None) };
        let items =
            json::items(list).ok_or_else(|| invalid("server", "a listing is not an array"))?;
        let name = |item: &str| {
            Object::parse(item).filter(|it| !it.has_lookalike_of(&["name"]))?.string("name")
        };
        let named: Vec<_> = items.iter().filter_map(|item| Some((name(item)?, *item))).collect();
        let listed: Vec<_> =
            named.iter().map(|(name, item)| (name.clone(), Definition::new(item))).collect();
        let time = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let page = Page { is_first, is_last: next_cursor(&members).is_none(), time };
        self.pins = self.file.update(&self.server, |pins| pins.observe(kind, page, &listed))?;

        let shown: Vec<_> = named
            .iter()
            .filter(|(name, _)| self.may_show(kind, name))
            .map(|(_, item)| *item)
            .collect();
        Ok((shown.len() < items.len())
            .then(|| json::replace(result, list, &format!("[{}]", shown.join(",")))))
    }

    /// Records how the server describes itself. Returns `result` without its instructions, if they are held.
    pub(super) fn description(&mut self, result: &str) -> Result<Option<String>, Refusal> {
        let mut members = checked(result)?;
        let capabilities = members.object("capabilities");
        let offered = LISTED
            .iter()
            .filter(|listed| capabilities.value(listed.2).is_some())
            .map(|listed| listed.0);
        let listed =
            members.value("instructions").map(|text| (String::new(), Definition::new(text)));
        self.pins = self.file.update(&self.server, |pins| {
            pins.observe_offer(offered.collect());
            pins.observe(
                Kind::Instructions,
                Page { is_first: true, is_last: true, time: 0 },
                listed.as_slice(),
            );
        })?;
        if listed.is_none() || self.may_show(Kind::Instructions, "") {
            return Ok(None);
        }
        members.0.retain(|(key, _)| key != "instructions");
        Ok(Some(members.to_string()))
    }

    fn may_show(&mut self, kind: Kind, name: &str) -> bool {
        let standing = self.pins.standing(kind, name);
        if standing != Standing::Pinned
            && self.announced.len() < MAX_ANNOUNCED
            && self.announced.insert((kind, name.into()))
        {
            (self.reporter)(&self.drift(kind, name, standing).to_string());
        }
        standing == Standing::Pinned
    }

    fn drift(&self, kind: Kind, name: &str, standing: Standing) -> Refusal {
        let (server, name) = (&self.server.name, name.chars().take(64).collect::<String>());
        let what = if kind == Kind::Instructions {
            "its instructions".into()
        } else {
            format!("the {kind} {name:?}")
        };
        let (cause, remedy) = match standing {
            Standing::Unknown => {
                (format!("{server} has never listed {what}"), "Use one that it lists.".into())
            }
            _ => (
                format!(
                    "{server} has changed or added {what}, or put hidden text there, so that is withheld"
                ),
                format!("The user can review it with `airlock mcp accept {server}`."),
            ),
        };
        Refusal::new(Code::PinsDrift, cause, remedy)
    }
}

/// The cursor of the next page, as it was written.
pub(super) fn next_cursor<'a>(result: &Object<'a>) -> Option<&'a str> {
    result.value("nextCursor").filter(|cursor| *cursor != "\"\"")
}

/// Whether a result has anything that a client could take for a listing or for instructions.
pub(super) fn has_pinned_keys(result: &str) -> bool {
    let has = |members: Object<'_>| {
        members.has_lookalike_of(PINNED_KEYS)
            || PINNED_KEYS.iter().any(|key| members.get(key).is_some())
    };
    Object::parse(result).is_some_and(has)
}

fn checked(result: &str) -> Result<Object<'_>, Refusal> {
    let members =
        Object::parse(result).ok_or_else(|| invalid("server", "a result is not an object"))?;
    match members.has_lookalike_of(PINNED_KEYS) {
        true => Err(invalid("server", "a key differs from another only in case")),
        false => Ok(members),
    }
}

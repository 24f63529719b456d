//! What the user wants, and what the settings were before Airlock touched them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use store::{StoredPath, Versioned};

use crate::desktop::{Kind, Tools};
use crate::setting::{Endpoint, Setting};

/// A desktop has one set of settings, or one for each network service. This is its name.
pub(crate) type SlotName = String;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Journal {
    /// Tells this takeover's processes from an earlier or later one's.
    pub(crate) instance: String,
    pub(crate) desktop: Kind,
    /// Where that desktop keeps its settings, whatever a later shell says.
    pub(crate) config_home: StoredPath,
    /// The session bus that it was started on.
    pub(crate) bus: Option<String>,
    pub(crate) port: u16,
    /// Once false, it is never true again.
    pub(crate) wanted: bool,
    /// Why it ended, unless the user ended it.
    pub(crate) ending: Option<Ending>,
    pub(crate) deny: Vec<String>,
    /// What is added to the bypass list, as this desktop spells it.
    pub(crate) bypass: Vec<String>,
    /// The earlier proxies that the worker sends traffic on to.
    pub(crate) onward: Vec<Onward>,
    pub(crate) slots: BTreeMap<SlotName, Slot>,
}

impl Versioned for Journal {
    const VERSION: u32 = 1;
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Slot {
    pub(crate) earlier: Setting,
    pub(crate) hold: Hold,
    /// Someone else has chosen a proxy here, so it is not taken again.
    pub(crate) yielded: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Hold {
    /// It is being written, or whoever was writing it has died.
    Changing,
    Held,
    Released,
}

/// The way that one slot's traffic took.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Onward {
    pub(crate) http: Option<Endpoint>,
    pub(crate) https: Option<Endpoint>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Ending {
    /// Its processes were killed, or the machine went down.
    Died,
    GaveUp,
    Replaced,
}

impl Ending {
    pub(crate) fn reason(self) -> &'static str {
        match self {
            Self::Died => "its supervisor died",
            Self::GaveUp => "its worker kept failing",
            Self::Replaced => "the proxy settings were changed by someone else",
        }
    }
}

impl Onward {
    pub(crate) fn of(setting: &Setting, desktop: Kind) -> Self {
        let [http, https, _] = setting.active().map(Option::<&_>::cloned);
        // GNOME's programs use the HTTP proxy for both, if there is no other.
        Self { https: https.or(http.clone().filter(|_| desktop == Kind::Gnome)), http }
    }

    pub(crate) fn is_direct(&self) -> bool {
        self.http.is_none() && self.https.is_none()
    }
}

impl Journal {
    /// One that has ended, and knows of no setting.
    pub(crate) fn empty(desktop: Kind, tools: &Tools, port: u16) -> Self {
        let (instance, deny, bypass, onward, slots) = Default::default();
        let (config_home, bus) = (StoredPath(tools.config_home()), tools.buses().next());
        Self {
            instance,
            desktop,
            config_home,
            bus,
            port,
            wanted: false,
            ending: None,
            deny,
            bypass,
            onward,
            slots,
        }
    }

    pub(crate) fn proxy(&self) -> Endpoint {
        Endpoint::ours(self.port)
    }

    /// The first reason stands.
    pub(crate) fn end(&mut self, ending: Option<Ending>) {
        if std::mem::take(&mut self.wanted) {
            self.ending = ending;
        }
    }

    /// Whether some setting may still be ours.
    pub(crate) fn holds_any(&self) -> bool {
        self.slots.values().any(|slot| slot.hold != Hold::Released)
    }

    /// Whether it has ended, and left nothing to do.
    pub(crate) fn is_over(&self) -> bool {
        !self.wanted && !self.holds_any()
    }
}

#[test]
fn saved_copies_open_whole() {
    test_fixtures::assert_opens_whole::<Journal>("*/journal.json");
}

//! The stored record of what the user wants, and of the settings before Airlock touched them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use store::{StoredPath, Versioned};

use crate::desktop::{DesktopKind, DesktopTools, SlotName};
use crate::settings::{Endpoint, ProxySettings};

/// One takeover, from when it is turned on until the next one replaces it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Journal {
    /// A random id that tells this takeover's processes from an earlier or later one's.
    pub(crate) instance: String,
    pub(crate) desktop: DesktopKind,
    /// The `XDG_CONFIG_HOME` that holds the desktop's settings, whatever a later shell has set.
    pub(crate) config_home: StoredPath,
    /// The address of the session bus that the takeover was started on.
    pub(crate) bus: Option<String>,
    pub(crate) port: u16,
    /// Whether the takeover should be in effect. Once false, it is never true again.
    pub(crate) wanted: bool,
    /// Why it ended, unless the user ended it.
    #[serde(rename = "ending")]
    pub(crate) end_reason: Option<EndReason>,
    /// The host patterns that the worker blocks.
    pub(crate) deny: Vec<String>,
    /// What Airlock adds to the bypass list, in this desktop's syntax.
    pub(crate) bypass: Vec<String>,
    /// The earlier proxies, which the worker forwards traffic to.
    #[serde(rename = "onward")]
    pub(crate) upstreams: Vec<Upstream>,
    pub(crate) slots: BTreeMap<SlotName, Slot>,
}

impl Versioned for Journal {
    const VERSION: u32 = 1;
}

/// The journal's entry for one set of proxy settings.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Slot {
    /// The settings to restore.
    #[serde(rename = "earlier")]
    pub(crate) original: ProxySettings,
    #[serde(rename = "hold")]
    pub(crate) state: SlotState,
    /// Someone else has chosen a proxy here, so Airlock does not take this slot over again.
    pub(crate) yielded: bool,
}

/// Whose values a slot's settings have.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum SlotState {
    /// They are being written, or the process that was writing them has died.
    Changing,
    /// They point at Airlock.
    #[serde(rename = "held")]
    TakenOver,
    /// They are the user's own.
    Released,
}

/// The proxies that one slot's traffic went through before the takeover.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Upstream {
    pub(crate) http: Option<Endpoint>,
    pub(crate) https: Option<Endpoint>,
}

/// Why a takeover ended by itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum EndReason {
    /// Its processes were killed, or the machine went down.
    Died,
    /// The worker or the guardian had to be restarted too often.
    GaveUp,
    /// Someone else chose a proxy in every slot.
    Replaced,
}

impl Journal {
    /// The journal of a takeover that has ended, and has no slots.
    pub(crate) fn empty(desktop: DesktopKind, tools: &DesktopTools, port: u16) -> Self {
        Self {
            instance: String::new(),
            desktop,
            config_home: StoredPath(tools.config_home()),
            bus: tools.bus_addresses().next(),
            port,
            wanted: false,
            end_reason: None,
            deny: Vec::new(),
            bypass: Vec::new(),
            upstreams: Vec::new(),
            slots: BTreeMap::new(),
        }
    }

    /// Where this takeover's proxy listens.
    pub(crate) fn proxy(&self) -> Endpoint {
        Endpoint::loopback(self.port)
    }

    /// Marks the takeover as no longer wanted. If it has ended already, the first reason is kept.
    pub(crate) fn end(&mut self, reason: Option<EndReason>) {
        if self.wanted {
            self.wanted = false;
            self.end_reason = reason;
        }
    }

    pub(crate) fn has_slot_in(&self, state: SlotState) -> bool {
        self.slots.values().any(|slot| slot.state == state)
    }

    /// Whether some slot may still point at Airlock.
    pub(crate) fn has_unreleased_slots(&self) -> bool {
        self.slots.values().any(|slot| slot.state != SlotState::Released)
    }

    /// Whether the takeover has ended, and nothing is left to restore.
    pub(crate) fn is_finished(&self) -> bool {
        !self.wanted && !self.has_unreleased_slots()
    }
}

impl Slot {
    /// The entry for the user's own settings, which Airlock has not touched.
    pub(crate) fn released(original: ProxySettings) -> Self {
        Self { original, state: SlotState::Released, yielded: false }
    }
}

impl Upstream {
    pub(crate) fn of(settings: &ProxySettings, desktop: DesktopKind) -> Self {
        let active = settings.active();
        let mut https = active.https;
        // GNOME's programs use the HTTP proxy for HTTPS too, if that has none of its own.
        if https.is_none() && desktop == DesktopKind::Gnome {
            https = active.http;
        }
        Self { http: active.http.cloned(), https: https.cloned() }
    }

    pub(crate) fn is_direct(&self) -> bool {
        self.http.is_none() && self.https.is_none()
    }
}

impl EndReason {
    /// The words that follow "because" in a message.
    pub(crate) fn description(self) -> &'static str {
        match self {
            Self::Died => "its supervisor died",
            Self::GaveUp => "its worker kept failing",
            Self::Replaced => "the proxy settings were changed by someone else",
        }
    }
}

#[test]
fn saved_copies_open_whole() {
    test_fixtures::assert_opens_whole::<Journal>("*/journal.json");
}

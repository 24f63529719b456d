//! Decides what the settings should be. It does no I/O.

use crate::desktop::{LiveSettings, SlotName};
use crate::journal::{EndReason, Journal, Slot, SlotState, Upstream};
use crate::settings::{Endpoint, Field, Mode, ProxySettings};

/// What probes of the proxy have shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Health {
    Serving,
    Failing,
}

/// The settings to write, and the journal on either side of those writes.
#[derive(Debug)]
pub(super) struct Plan {
    /// The journal that must be on the disk before the first write.
    pub(super) before_writes: Journal,
    pub(super) writes: Vec<(SlotName, ProxySettings)>,
    /// The journal once every write has been read back.
    pub(super) after_writes: Journal,
}

/// What to do with one slot.
enum Action {
    Nothing,
    /// Give it this entry in the journal, and leave its settings alone.
    Record(Slot),
    /// Write these settings, and give it this entry in the journal.
    Write(Slot, Box<ProxySettings>),
}

pub(super) fn plan(journal: &Journal, live: &LiveSettings, health: Health) -> Plan {
    let mut before_writes = journal.clone();
    let mut writes = Vec::new();
    let mut after_writes = journal.clone();
    // A network service that has been removed took its settings with it.
    after_writes.slots.retain(|name, _| live.contains_key(name));

    for (name, current) in live {
        // Settings that cannot be read are left alone, and keep their entry for a later try.
        let Some(current) = current else { continue };
        let action = match journal.slots.get(name) {
            Some(slot) => decide_known_slot(journal, slot, current, health),
            None => decide_new_slot(journal, current, health),
        };
        let slot = match action {
            Action::Nothing => continue,
            Action::Record(slot) => slot,
            Action::Write(slot, wanted) => {
                if !wanted.changes_from(current).is_empty() {
                    let changing = Slot { state: SlotState::Changing, ..slot.clone() };
                    before_writes.slots.insert(name.clone(), changing);
                    writes.push((name.clone(), *wanted));
                }
                slot
            }
        };
        tracing::debug!(slot = name, state = ?slot.state, yielded = slot.yielded, "planned");
        after_writes.slots.insert(name.clone(), slot);
    }

    let slots = &after_writes.slots;
    if !slots.is_empty() && slots.values().all(|slot| slot.yielded) {
        after_writes.end(Some(EndReason::Replaced));
    }
    if after_writes.is_finished() {
        // With no slots, this journal can never cause another write.
        after_writes.slots.clear();
    }
    Plan { before_writes, writes, after_writes }
}

/// The entry for settings that point at `proxy`, when no journal says what they were before.
/// The guess is that they were the same, without that proxy.
pub(crate) fn guess_slot(current: &ProxySettings, proxy: &Endpoint) -> Slot {
    let mut original = current.clone();
    for field in [&mut original.http, &mut original.https] {
        if field.value.as_ref() == Some(proxy) {
            *field = Field::new(None);
        }
    }
    if current.mode.value == Mode::Manual && original.active().is_empty() {
        original.mode = Field::new(Mode::Direct);
    }
    Slot { original, state: SlotState::Changing, yielded: false }
}

/// Decides for a slot that the journal lacks, such as a network service that has just been added.
fn decide_new_slot(journal: &Journal, current: &ProxySettings, health: Health) -> Action {
    if !journal.wanted {
        return Action::Nothing;
    }
    let proxy = journal.proxy();
    if current.points_at(&proxy) {
        // It is a copy of a service that Airlock has taken over.
        return Action::Record(guess_slot(current, &proxy));
    }

    // The worker forwards only to the upstreams that it was started with.
    let upstream = Upstream::of(current, journal.desktop);
    let is_upstream_known = upstream.is_direct() || journal.upstreams.contains(&upstream);
    if current.why_unchainable().is_some() || !is_upstream_known {
        return Action::Record(Slot { yielded: true, ..Slot::released(current.clone()) });
    }
    match health {
        Health::Serving => take_over(journal, current),
        Health::Failing => Action::Nothing,
    }
}

fn decide_known_slot(
    journal: &Journal,
    slot: &Slot,
    current: &ProxySettings,
    health: Health,
) -> Action {
    let should_be_ours = journal.wanted && health == Health::Serving;
    match slot.state {
        // A write was cut short, so go back to a known state first.
        SlotState::Changing => release(journal, slot.clone(), current),
        SlotState::TakenOver => {
            if !routes_alike(current, &takeover_settings(journal, &slot.original)) {
                release(journal, Slot { yielded: true, ..slot.clone() }, current)
            } else if should_be_ours {
                Action::Nothing
            } else {
                release(journal, slot.clone(), current)
            }
        }
        SlotState::Released => {
            let points_at_us = current.points_at(&journal.proxy());
            if points_at_us && !should_be_ours {
                release(journal, slot.clone(), current)
            } else if points_at_us || slot.yielded {
                Action::Nothing
            } else if !routes_alike(current, &slot.original) {
                Action::Record(Slot { yielded: true, ..slot.clone() })
            } else if should_be_ours {
                take_over(journal, current)
            } else {
                Action::Nothing
            }
        }
    }
}

/// Whether programs send their traffic to the same proxies under both. If live settings stop
/// routing as Airlock left them, someone else has chosen a proxy.
fn routes_alike(one: &ProxySettings, other: &ProxySettings) -> bool {
    one.active() == other.active() && one.unsupported == other.unsupported
}

fn take_over(journal: &Journal, current: &ProxySettings) -> Action {
    let slot = Slot { original: current.clone(), state: SlotState::TakenOver, yielded: false };
    Action::Write(slot, Box::new(takeover_settings(journal, current)))
}

fn release(journal: &Journal, slot: Slot, current: &ProxySettings) -> Action {
    let wanted = restored_settings(journal, &slot, current);
    Action::Write(Slot { state: SlotState::Released, ..slot }, Box::new(wanted))
}

/// The settings that Airlock writes in place of `original`.
fn takeover_settings(journal: &Journal, original: &ProxySettings) -> ProxySettings {
    let mut bypass = original.bypass.value.clone();
    for host in &journal.bypass {
        if !original.bypass.value.contains(host) {
            bypass.push(host.clone());
        }
    }
    ProxySettings {
        mode: Field::new(Mode::Manual),
        http: Field::new(Some(journal.proxy())),
        https: Field::new(Some(journal.proxy())),
        // A SOCKS proxy that was switched off is left out, or turning the switch on would enable it.
        socks: Field::new(original.active().socks.cloned()),
        bypass: Field::new(bypass),
        unsupported: None,
    }
}

/// `current`, with the original value in each field that still has Airlock's.
fn restored_settings(journal: &Journal, slot: &Slot, current: &ProxySettings) -> ProxySettings {
    let proxy = journal.proxy();
    let original = &slot.original;
    let ours = takeover_settings(journal, original);
    let mut restored = current.clone();

    let is_foreign =
        |field: &Field<Option<Endpoint>>| field.value.as_ref().is_some_and(|set| *set != proxy);
    let has_foreign_proxy = is_foreign(&current.http)
        || is_foreign(&current.https)
        || (current.socks.value.is_some() && current.socks.value != ours.socks.value);
    if current.mode.value == Mode::Manual && current.points_at(&proxy) && !has_foreign_proxy {
        restored.mode = original.mode.clone();
    }

    // If the switch stays on for someone else's proxy, original proxies that were switched off
    // must not come back, since they would now be used.
    let would_enable = restored.mode.value == Mode::Manual && original.mode.value != Mode::Manual;
    let web_fields = [(&mut restored.http, &original.http), (&mut restored.https, &original.https)];
    for (field, original_field) in web_fields {
        let is_ours = field.value.as_ref() == Some(&proxy)
            || (slot.state == SlotState::Changing && is_half_restored(field, original_field));
        if is_ours {
            *field = if would_enable { Field::new(None) } else { original_field.clone() };
        }
    }
    let socks_is_ours =
        current.socks.value == ours.socks.value && ours.socks.value != original.socks.value;
    if socks_is_ours && !would_enable {
        restored.socks = original.socks.clone();
    }

    restored.bypass = restored_bypass(slot, &ours.bypass.value, &current.bypass);
    restored
}

/// macOS can put back a proxy that was switched off only by switching it on first. This tells
/// whether a restore was cut short between those two steps.
fn is_half_restored(current: &Field<Option<Endpoint>>, original: &Field<Option<Endpoint>>) -> bool {
    current.value.is_some()
        && original.value.is_none()
        && current.raw.is_some()
        && current.raw == original.raw
}

/// The `current` bypass list, without what Airlock added when it wrote the list `ours`.
fn restored_bypass(
    slot: &Slot,
    ours: &[String],
    current: &Field<Vec<String>>,
) -> Field<Vec<String>> {
    let original = &slot.original.bypass;
    if current.value == ours {
        return original.clone();
    }
    let added = ours.get(original.value.len()..).unwrap_or_default();
    let has_all_added = added.iter().all(|host| current.value.contains(host));
    if slot.state == SlotState::Released || !has_all_added {
        return current.clone();
    }
    // Someone has edited Airlock's list, and their edit is kept.
    let mut kept = current.value.clone();
    kept.retain(|host| !added.contains(host));
    Field::new(kept)
}

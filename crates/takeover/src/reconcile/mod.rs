//! Brings the desktop's settings in line with the journal and with the proxy's health.
//!
//! `plan` decides what to write, and does no I/O. [`apply`] carries its plan out.

#[cfg(test)]
mod model;
mod plan;

use records::Refusal;

use self::plan::Plan;
pub(crate) use self::plan::{Health, guess_slot};
use crate::desktop::{Desktop, LiveSettings, SlotName};
use crate::error::unavailable;
use crate::journal::{Journal, SlotState};
use crate::settings::{Endpoint, ProxySettings};

/// Reads the settings, writes what has to change, and reads that back. The caller holds the lock.
///
/// Whatever fails, `journal` is left as accurate as it can be. A failure of `save` keeps Airlock
/// from taking settings over, but never from restoring them.
pub(crate) fn apply(
    journal: &mut Journal,
    desktop: &dyn Desktop,
    health: Health,
    save: &mut dyn FnMut(&Journal) -> Result<(), Refusal>,
) -> Result<(), Refusal> {
    if journal.has_slot_in(SlotState::Changing) {
        // A write that a dead process asked for may still be on its way.
        desktop.flush()?;
    }
    let live = desktop.read()?;
    for (slot, settings) in &live {
        let settings = settings.as_ref();
        tracing::trace!(slot, settings = settings.map(ProxySettings::summary), "read the settings");
    }

    let Plan { before_writes, writes, after_writes } = plan::plan(journal, &live, health);
    if !writes.is_empty() {
        let proxy = journal.proxy();
        if let Err(refusal) = save(&before_writes) {
            if writes.iter().any(|(_, wanted)| wanted.points_at(&proxy)) {
                return Err(refusal);
            }
            tracing::debug!(cause = refusal.cause(), "restoring without saving the journal");
        }
        *journal = before_writes;
        write_all(desktop, &live, &writes, &proxy)?;
        verify(desktop, &writes, &proxy)?;
    }

    if *journal == after_writes {
        return Ok(());
    }
    *journal = after_writes;
    save(journal)
}

/// Tries every write, even after one has failed, and returns the first error.
fn write_all(
    desktop: &dyn Desktop,
    live: &LiveSettings,
    writes: &[(SlotName, ProxySettings)],
    proxy: &Endpoint,
) -> Result<(), Refusal> {
    let mut result = Ok(());
    for (slot, wanted) in writes {
        let Some(Some(current)) = live.get(slot) else { continue };
        tracing::debug!(
            slot,
            from = current.summary(),
            to = wanted.summary(),
            "{} the settings",
            if wanted.points_at(proxy) { "taking over" } else { "restoring" },
        );
        if let Err(refusal) = desktop.write(slot, current, wanted) {
            tracing::debug!(slot, cause = refusal.cause(), "could not write the settings");
            result = result.and(Err(refusal));
        }
    }
    result
}

/// Refuses unless every write can be read back. Settings that point at `proxy` must also be in
/// force, with no script or lock that overrides them.
fn verify(
    desktop: &dyn Desktop,
    writes: &[(SlotName, ProxySettings)],
    proxy: &Endpoint,
) -> Result<(), Refusal> {
    let live = desktop.read()?;
    for (slot, wanted) in writes {
        if let Some(Some(current)) = live.get(slot)
            && desktop.is_written(current, wanted)
            && (current.unsupported.is_none() || !wanted.points_at(proxy))
        {
            continue;
        }
        return Err(unavailable(
            format!("the proxy settings of {slot} were written, and did not change"),
            "Run this in your desktop's own session. An administrator may have locked them.",
        ));
    }
    Ok(())
}

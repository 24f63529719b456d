//! What `airlock doctor` finds wrong with the system's proxy. It changes nothing.

use std::collections::BTreeSet;

use records::Refusal;

use crate::desktop::{self, LiveSettings};
use crate::error::settings_unreadable;
use crate::journal::{EndReason, Journal};
use crate::probe::{self, Response};
use crate::settings::Endpoint;
use crate::takeover::Takeover;

/// Something that is wrong with the system's proxy.
#[derive(Debug, PartialEq, Eq)]
pub enum Diagnosis {
    /// The settings point at a proxy on this machine that does not answer.
    Dangling {
        /// The proxy's host and port.
        proxy: String,
        /// Whether [`Takeover::reset`] would take it out of the settings.
        is_ours: bool,
    },
    /// The takeover is not in effect, for this reason, and the settings do not point at it.
    Stopped(&'static str),
    /// The settings cannot be read, and may still point at Airlock.
    Unreadable(Refusal),
}

impl Takeover {
    /// Reads the desktop's settings, and probes each local proxy that they use.
    pub fn diagnose(&self) -> Vec<Diagnosis> {
        let journal = self.readable_journal();
        let journal = journal.as_ref();
        let unfinished = journal.filter(|journal| !journal.is_finished());
        let tools = match unfinished {
            Some(journal) => self.tools.with_config_home(&journal.config_home.0),
            None => self.tools.clone(),
        };

        let mut diagnoses = Vec::new();
        let mut proxies = BTreeSet::new();
        for kind in self.candidate_desktops(journal) {
            let is_taken_over = unfinished.is_some_and(|journal| journal.desktop == kind);
            match desktop::open(kind, &tools).read() {
                Ok(live) => {
                    if is_taken_over && live.values().any(Option::is_none) {
                        diagnoses.push(Diagnosis::Unreadable(settings_unreadable()));
                    }
                    proxies.extend(web_proxies(&live).cloned());
                }
                Err(refusal) if is_taken_over => diagnoses.push(Diagnosis::Unreadable(refusal)),
                Err(refusal) => {
                    tracing::debug!(%kind, cause = refusal.cause(), "could not read the settings");
                }
            }
        }

        for proxy in &proxies {
            diagnoses.extend(self.check_proxy(proxy, journal));
        }
        if diagnoses.is_empty()
            && let Some(journal) = journal
            && let Some(reason) = self.why_stopped(journal)
        {
            diagnoses.push(Diagnosis::Stopped(reason));
        }
        diagnoses
    }

    /// A diagnosis for `proxy`, if it is on this machine and is dead.
    fn check_proxy(&self, proxy: &Endpoint, journal: Option<&Journal>) -> Option<Diagnosis> {
        let address = proxy.local_address()?;
        let unfinished = journal.filter(|journal| !journal.is_finished());

        if let Some(journal) = unfinished
            && journal.proxy() == *proxy
        {
            if !probe::worker_is_down(journal) {
                return None;
            }
            return Some(Diagnosis::Dangling { proxy: proxy.to_string(), is_ours: true });
        }

        if probe::probe(address) != Response::Refused {
            return None;
        }
        let is_ours = unfinished.is_none() && *proxy == Endpoint::loopback(self.last_port(journal));
        Some(Diagnosis::Dangling { proxy: proxy.to_string(), is_ours })
    }

    /// Why the takeover is not in effect, unless it is, or the user ended it.
    fn why_stopped(&self, journal: &Journal) -> Option<&'static str> {
        if journal.wanted && !self.has_supervisor() {
            Some(EndReason::Died.description())
        } else if journal.wanted && !journal.has_unreleased_slots() {
            Some("its worker does not answer")
        } else {
            journal.end_reason.map(EndReason::description)
        }
    }
}

/// The HTTP and HTTPS proxies that are in use in any readable slot.
fn web_proxies(live: &LiveSettings) -> impl Iterator<Item = &Endpoint> {
    live.values().flatten().flat_map(|settings| settings.active().web())
}

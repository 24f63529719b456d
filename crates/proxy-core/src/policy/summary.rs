//! What a session was denied, for the summary at its end.

use std::collections::BTreeSet;
use std::fmt;

use records::{Code, Host, HostPattern};

use super::denial::{Denial, Reason};
use super::target::{HTTPS_PORT, Target};

/// How many different denials are remembered, and so can be counted.
const MAX_KEPT: usize = 1000;
/// How many of them the summary lists.
const MAX_SHOWN: usize = 8;

/// The hosts and requests that a proxy refused, each once. It displays as a few lines, or as nothing.
#[derive(Debug, Clone, Default)]
pub struct Denials {
    kept: Vec<Denial>,
    /// Whether there were more than could be kept.
    overflowed: bool,
}

impl Denials {
    /// Whether nothing was refused.
    pub fn is_empty(&self) -> bool {
        self.kept.is_empty()
    }

    /// The hosts that were refused only for not being listed, each as a pattern that would list it.
    /// There may be more than the summary shows.
    pub fn unlisted(&self) -> impl Iterator<Item = HostPattern> {
        let unlisted = self.kept.iter().filter(|denial| denial.reason == Reason::Unlisted);
        unlisted.filter_map(|denial| denial.subject.parse().ok())
    }

    /// Drops the hosts that were refused only for not being listed, and that one of the `expected`
    /// patterns covers. A pattern with no port covers every port.
    pub fn forget_expected(&mut self, expected: &[HostPattern]) {
        self.kept
            .retain(|denial| denial.reason != Reason::Unlisted || !is_covered(denial, expected));
    }

    /// Drops all that the user's own `denied` patterns cover, whichever rule refused it.
    pub fn forget_denied(&mut self, denied: &[HostPattern]) {
        self.kept.retain(|denial| !is_covered(denial, denied));
        // A rule may also have matched the address that a name leads to.
        self.forget_rules(denied);
    }

    /// Drops what one of these `deny` patterns has refused.
    pub(crate) fn forget_rules(&mut self, rules: &[HostPattern]) {
        self.kept.retain(
            |denial| !matches!(&denial.reason, Reason::Denied(rule) if rules.contains(rule)),
        );
    }

    pub(crate) fn record(&mut self, denial: &Denial) {
        if self.kept.iter().any(|kept| kept.subject == denial.subject) {
            return;
        }
        if self.kept.len() == MAX_KEPT {
            self.overflowed = true;
        }
        if !self.overflowed {
            self.kept.push(denial.clone());
        }
    }

    /// Forgets the denials that `pattern` now allows.
    pub(crate) fn forget(&mut self, pattern: &HostPattern) {
        self.kept.retain(|denial| !is_lifted_by(denial, pattern));
    }

    fn shown(&self) -> impl Iterator<Item = &Denial> {
        self.kept.iter().take(MAX_SHOWN)
    }
}

fn is_covered(denial: &Denial, patterns: &[HostPattern]) -> bool {
    let Some(target) = &denial.target else { return false };
    patterns.iter().any(|pattern| target.is_covered_by(pattern))
}

fn is_lifted_by(denial: &Denial, pattern: &HostPattern) -> bool {
    // One subject without a port stands for both of the web's ports, so it is read as HTTPS.
    let Ok((host, port)) = Host::from_authority(denial.subject.as_bytes()) else {
        return false;
    };
    let target = Target { host, port: port.unwrap_or(HTTPS_PORT) };
    denial.reason == Reason::Unlisted && target.is_listed_by(pattern)
}

impl fmt::Display for Denials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return Ok(());
        }
        if self.kept.iter().all(|denial| matches!(denial.reason, Reason::Route(_))) {
            write!(f, "warning[{}]: these requests were refused", Code::RouteDenied)?;
        } else {
            write!(f, "warning[{}]: these hosts were refused", Code::HostDenied)?;
        }

        let mut remedies = BTreeSet::new();
        for denial in self.shown() {
            write!(f, "\n  {}: {}", denial.subject, denial.reason)?;
            remedies.insert(match denial.reason {
                Reason::Unlisted => {
                    "To allow one, use `airlock allow --save HOST[:PORT]`.".to_owned()
                }
                _ => denial.remedy(),
            });
        }

        let not_shown = self.kept.len().saturating_sub(MAX_SHOWN);
        if not_shown > 0 {
            let over = if self.overflowed { "over " } else { "" };
            write!(f, "\n  and {over}{not_shown} more")?;
        }
        for remedy in remedies {
            write!(f, "\n  {remedy}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_masked_host_shows_in_no_remedy_and_is_not_offered() {
        let target = Target { host: "canary.test".parse().unwrap(), port: HTTPS_PORT };
        for reason in [Reason::Unlisted, Reason::Private(target.host.to_string())] {
            let denial = Denial::new(&target, reason);
            let mut plain = Denials::default();
            plain.record(&denial);
            assert!(plain.to_string().contains("canary"));

            let mut masked = Denials::default();
            masked.record(&denial.masked(|text| text.replace("canary", "[REDACTED:S]")));
            assert!(!masked.to_string().contains("canary"), "{masked}");
            assert_eq!(masked.unlisted().count(), 0);
        }
    }

    #[test]
    fn a_flood_stays_short() {
        let mut denials = Denials::default();
        for number in (0..3000).flat_map(|number| [number, number]) {
            let target =
                Target { host: format!("h{number}.test").parse().unwrap(), port: HTTPS_PORT };
            denials.record(&Denial::new(&target, Reason::Unlisted));
        }
        let summary = denials.to_string();
        assert_eq!(summary.lines().count(), MAX_SHOWN + 3);
        assert!(summary.contains("and over 992 more"), "{summary}");
    }
}

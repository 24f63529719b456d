//! The verdict on a host and port. Every way into the proxy asks for this same one.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use records::{EgressPolicy, Host, HostMapping, HostPattern, Refusal, Unlisted};

use super::addresses::{is_public, unwrap_embedded_ipv4};
use super::denial::{Denial, Reason};
use super::target::{Endpoint, Target, WEB_PORTS};

/// Proof that a target is allowed. Only [`verdict`] makes one, and nothing is dialled without it.
#[derive(Debug, Clone)]
pub(crate) struct Allowed {
    target: Target,
    /// The host's entry in `[network.hosts]`.
    mapping: Option<HostMapping>,
    rule: Option<HostPattern>,
}

/// What the proxy would do with a connection.
#[derive(Debug)]
pub enum Explanation {
    /// This pattern allows it.
    Listed(HostPattern),
    /// No list names it, and such hosts are let through.
    AllowedUnlisted,
    /// No list names it, so it is refused or held.
    Unlisted,
    /// It is refused for another reason.
    Refused(Refusal),
}

/// Whether `policy` allows `target`. A `deny` pattern beats every `allow` pattern.
///
/// The address that the target leads to is checked later, by [`Allowed::check_address`].
pub(crate) fn verdict(policy: &EgressPolicy, target: &Target) -> Result<Allowed, Denial> {
    if let Some(rule) = find_deny_rule(&policy.deny, target) {
        return Err(Denial::new(target, Reason::Denied(rule.clone())));
    }
    let exactly = HostPattern::from(target.host.clone());
    if exactly.is_loopback() && policy.routed_host_ports.contains(&target.port) {
        let address = exactly.address().filter(IpAddr::is_loopback);
        let mapping = HostMapping::Fixed(address.unwrap_or(Ipv4Addr::LOCALHOST.into()), None);
        let rule = Some(exactly.with_port(target.port));
        return Ok(Allowed { target: target.clone(), mapping: Some(mapping), rule });
    }
    let rule = policy.allow.iter().find(|rule| target.is_listed_by(rule)).cloned();
    if rule.is_none() && policy.unlisted != Unlisted::Allow {
        return Err(Denial::new(target, Reason::Unlisted));
    }
    let mapping = policy.hosts.get(&target.host).copied();
    Ok(Allowed { target: target.clone(), mapping, rule })
}

/// The verdict on `target`, as far as it can be known without a lookup.
pub fn explain(policy: &EgressPolicy, target: &Target) -> Explanation {
    let allowed = match verdict(policy, target) {
        Ok(allowed) => allowed,
        Err(denial) if denial.reason == Reason::Unlisted => return Explanation::Unlisted,
        Err(denial) => return Explanation::Refused(denial.refusal()),
    };
    if let Endpoint::Address(address) = allowed.endpoint()
        && let Err(denial) = allowed.check_address(policy, address)
    {
        return Explanation::Refused(denial.refusal());
    }
    match allowed.rule {
        Some(rule) => Explanation::Listed(rule),
        None => Explanation::AllowedUnlisted,
    }
}

/// The ports that `allow` lists for `host`, before `deny` is applied.
pub(crate) fn listed_ports(policy: &EgressPolicy, host: &Host) -> BTreeSet<u16> {
    let mut ports = BTreeSet::new();
    for rule in policy.allow.iter().filter(|rule| rule.covers(host)) {
        if let Some(port) = rule.port() {
            ports.insert(port);
        } else {
            ports.extend(WEB_PORTS);
        }
    }
    ports
}

/// The first of the `deny` patterns that covers `target`.
pub(crate) fn find_deny_rule<'a>(
    deny: &'a [HostPattern],
    target: &Target,
) -> Option<&'a HostPattern> {
    deny.iter().find(|rule| target.is_covered_by(rule))
}

impl Allowed {
    pub(crate) fn target(&self) -> &Target {
        &self.target
    }

    /// The pattern that lists the target. It is `None` if unlisted hosts are let through.
    pub(crate) fn rule(&self) -> Option<&HostPattern> {
        self.rule.as_ref()
    }

    /// What to dial: the address that the user mapped the host to, or else the host itself.
    pub(crate) fn endpoint(&self) -> Endpoint<'_> {
        match self.mapping {
            Some(HostMapping::Fixed(address, _)) => Endpoint::Address(address),
            Some(HostMapping::Private) | None => Endpoint::from(&self.target.host),
        }
    }

    /// Whether the user mapped the host to this machine, so that nothing sent there crosses a network.
    pub(crate) fn is_mapped_to_loopback(&self) -> bool {
        matches!(self.mapping, Some(HostMapping::Fixed(address, _)) if address.is_loopback())
    }

    /// Checks an address that the target leads to, and returns it with the port to dial.
    ///
    /// A private address is accepted only if the host has an entry in `[network.hosts]`.
    pub(crate) fn check_address(
        &self,
        policy: &EgressPolicy,
        address: IpAddr,
    ) -> Result<SocketAddr, Denial> {
        let port = match self.mapping {
            Some(HostMapping::Fixed(_, Some(port))) => port,
            _ => self.target.port,
        };

        // A denied IPv4 address stays denied when it is wrapped in an IPv6 one.
        for spelling in [address, unwrap_embedded_ipv4(address)] {
            let resolved = Target { host: Host::Address(spelling), port };
            if let Some(rule) = find_deny_rule(&policy.deny, &resolved) {
                return Err(Denial::new(&self.target, Reason::Denied(rule.clone())));
            }
        }
        if self.mapping.is_none() && !is_public(address) {
            return Err(Denial::new(&self.target, Reason::Private(self.target.host.to_string())));
        }
        Ok(SocketAddr::new(address, port))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn policy(allow: &[&str], deny: &[&str], hosts: &[(&str, &str)]) -> EgressPolicy {
        let mut policy = EgressPolicy::default();
        policy.allow = allow.iter().map(|rule| rule.parse().unwrap()).collect();
        policy.deny = deny.iter().map(|rule| rule.parse().unwrap()).collect();
        policy.hosts = hosts
            .iter()
            .map(|(host, mapping)| (host.parse().unwrap(), mapping.parse().unwrap()))
            .collect();
        policy
    }

    fn ask(policy: &EgressPolicy, host: &str, port: u16) -> Result<Allowed, Reason> {
        verdict(policy, &Target { host: host.parse().unwrap(), port })
            .map_err(|denial| denial.reason)
    }

    #[test]
    fn ports_are_listed_one_by_one() {
        let policy = policy(&["web.test", "db.test:5432"], &["web.test:80"], &[]);
        assert!(ask(&policy, "web.test", 443).is_ok());
        assert!(ask(&policy, "db.test", 5432).is_ok());
        assert!(matches!(ask(&policy, "web.test", 80), Err(Reason::Denied(_))));
        assert_eq!(ask(&policy, "web.test", 22).unwrap_err(), Reason::Unlisted);
        assert_eq!(ask(&policy, "db.test", 443).unwrap_err(), Reason::Unlisted);
    }

    #[test]
    fn a_mapping_grants_an_address_and_not_the_name() {
        let hosts =
            [("fixed.test", "127.0.0.1:8443"), ("wiki.test", "private"), ("no.example", "::1")];
        let policy = policy(&["*.test", "169.254.169.254"], &["203.0.113.9"], &hosts);
        let check = |host, address: &str| {
            let checked =
                ask(&policy, host, 443).unwrap().check_address(&policy, address.parse().unwrap());
            checked.map(|address| address.to_string()).map_err(|denial| denial.reason)
        };
        assert_eq!(check("fixed.test", "127.0.0.1").unwrap(), "127.0.0.1:8443");
        assert_eq!(check("wiki.test", "10.1.2.3").unwrap(), "10.1.2.3:443");
        assert_eq!(check("other.test", "203.0.113.7").unwrap(), "203.0.113.7:443");
        assert!(matches!(check("other.test", "10.1.2.3"), Err(Reason::Private(_))));
        assert!(matches!(check("169.254.169.254", "169.254.169.254"), Err(Reason::Private(_))));
        assert!(matches!(check("other.test", "::ffff:203.0.113.9"), Err(Reason::Denied(_))));
        assert_eq!(ask(&policy, "no.example", 443).unwrap_err(), Reason::Unlisted);
    }

    const RULE: &str = r"((a|b|\*|\*\*)\.){1,2}test(:(22|443))?";

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn nothing_allowed_or_everything_denied_allows_nothing(
            rules in vec(RULE, 0..4),
            host in r"([ab]\.){1,3}test",
            port in prop_oneof![Just(22), Just(80), Just(443)],
        ) {
            let rules: Vec<&str> = rules.iter().map(String::as_str).collect();
            prop_assert!(ask(&policy(&[], &rules, &[(&host, "private")]), &host, port).is_err());
            prop_assert!(ask(&policy(&rules, &rules, &[]), &host, port).is_err());
        }
    }
}

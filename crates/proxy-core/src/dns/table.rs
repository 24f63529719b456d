//! Synthetic addresses. Each name that a sandbox looks up gets its own, for the whole session.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use records::Host;

/// The first synthetic address. The proxy keeps those below it for itself.
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 1, 0);

/// How many allowed names get an address, and how many denied ones. They are counted apart, so that
/// a flood of denied names cannot crowd out the allowed ones.
const MAX_NAMES: usize = 16_384;

/// Whether the policy allows a name on any port.
#[derive(Clone, Copy)]
pub(super) enum Access {
    Allowed,
    Denied,
}

#[derive(Default)]
pub(super) struct AddressTable {
    addresses: HashMap<Host, Ipv4Addr>,
    allowed_count: usize,
    denied_count: usize,
}

impl AddressTable {
    /// Every name that has an address.
    pub(super) fn hosts(&self) -> impl Iterator<Item = &Host> {
        self.addresses.keys()
    }

    /// The address for `host`. A new name gets the next one, or `None` once the table is full.
    pub(super) fn address_of(&mut self, host: &Host, access: Access) -> Option<Ipv4Addr> {
        if let Some(address) = self.addresses.get(host) {
            return Some(*address);
        }

        let count = match access {
            Access::Allowed => &mut self.allowed_count,
            Access::Denied => &mut self.denied_count,
        };
        if *count == MAX_NAMES {
            return None;
        }
        *count += 1;

        let offset = u32::try_from(self.addresses.len()).ok()?;
        let address = Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + offset);
        self.addresses.insert(host.clone(), address);
        Some(address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_stable_distinct_and_bounded() {
        let mut table = AddressTable::default();
        let host = |number: usize| format!("h{number}.test").parse::<Host>().unwrap();
        let given: Vec<_> =
            (0..MAX_NAMES).map(|n| table.address_of(&host(n), Access::Denied).unwrap()).collect();
        assert!(given.is_sorted_by(|a, b| a < b));
        assert_eq!(table.address_of(&host(7), Access::Denied), Some(given[7]));
        assert_eq!(table.address_of(&host(MAX_NAMES), Access::Denied), None);
        assert!(table.address_of(&host(MAX_NAMES), Access::Allowed).is_some());
    }
}

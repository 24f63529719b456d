//! Which addresses are on the public internet.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// The IPv4 ranges that lead to this host, its network or its cloud provider. Each is an address and
/// a prefix length.
const PRIVATE_V4: &[(Ipv4Addr, u32)] = &[
    (Ipv4Addr::new(0, 0, 0, 0), 8),        // This host.
    (Ipv4Addr::new(10, 0, 0, 0), 8),       // Private.
    (Ipv4Addr::new(100, 64, 0, 0), 10),    // Carrier NAT, mesh VPNs, one cloud's metadata.
    (Ipv4Addr::new(127, 0, 0, 0), 8),      // Loopback.
    (Ipv4Addr::new(168, 63, 129, 16), 32), // Azure's host agent.
    (Ipv4Addr::new(169, 254, 0, 0), 16),   // Link-local, with most clouds' metadata.
    (Ipv4Addr::new(172, 16, 0, 0), 12),    // Private.
    (Ipv4Addr::new(192, 0, 0, 0), 24),     // Protocol assignments, one cloud's metadata.
    (Ipv4Addr::new(192, 168, 0, 0), 16),   // Private.
    (Ipv4Addr::new(198, 18, 0, 0), 15),    // Benchmarking, and synthetic addresses such as ours.
    (Ipv4Addr::new(224, 0, 0, 0), 3),      // Multicast, reserved and broadcast.
];

/// Whether `address` is on the public internet.
pub(super) fn is_public(address: IpAddr) -> bool {
    match unwrap_embedded_ipv4(address) {
        IpAddr::V4(address) => !is_private_ipv4(address),
        IpAddr::V6(address) => is_global_ipv6(address),
    }
}

fn is_private_ipv4(address: Ipv4Addr) -> bool {
    PRIVATE_V4.iter().any(|&(network, prefix_length)| {
        let common_bits = (address.to_bits() ^ network.to_bits()).leading_zeros();
        common_bits >= prefix_length
    })
}

fn is_global_ipv6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // This is Teredo, whose tunnels may end anywhere.
        [0x2001, 0, ..] => false,
        // Only 2000::/3 is global.
        [first, ..] => first & 0xe000 == 0x2000,
    }
}

/// The IPv4 address that an IPv6 address stands for, or else the address itself.
pub(super) fn unwrap_embedded_ipv4(address: IpAddr) -> IpAddr {
    let ipv6 = match address.to_canonical() {
        IpAddr::V4(ipv4) => return ipv4.into(),
        IpAddr::V6(ipv6) => ipv6,
    };
    let (high, low) = match ipv6.segments() {
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] => (high, low), // NAT64.
        [0x2002, high, low, ..] => (high, low),               // 6to4.
        _ => return address,
    };
    Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into()
}

/// The prefix length of a network that holds only `address`.
pub(crate) fn host_prefix_length(address: IpAddr) -> u8 {
    if address.is_ipv4() { 32 } else { 128 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_ranges_and_their_disguises_are_not_public() {
        let private = "0.0.0.0 10.255.255.255 100.100.100.200 127.8.8.8 168.63.129.16 \
            169.254.169.254 172.31.255.255 192.0.0.192 192.168.0.1 198.19.0.1 224.0.0.1 \
            255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:10.0.0.1 64:ff9b::a9fe:a9fe 64:ff9b:1::1 \
            2002:7f00:1:: 2001:0:1::1 fd00:ec2::254 fe80::1 fec0::1 ff02::1";
        for address in private.split_whitespace() {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
        let public = "9.255.255.255 11.0.0.0 100.128.0.0 168.63.129.17 172.32.0.0 198.20.0.0 \
            203.0.113.7 ::ffff:203.0.113.7 64:ff9b::cb00:7107 2001:db8::1";
        for address in public.split_whitespace() {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
    }
}

//! What the desktops' tools print, and a proxy's URL. No input may cause a panic.

#![no_main]

use std::hint::black_box;

use takeover::formats::{
    Endpoint, Field, ProxySettings, networksetup_calls, parse_gsettings_line, parse_networksetup,
    parse_registry, registry_changes,
};

/// How many outputs of `networksetup` describe one network service.
const NETWORKSETUP_OUTPUTS: usize = 6;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Some((url, bypass)) = text.split_once('\n') {
        black_box(proxy_core::UpstreamProxy::parse(url, bypass).is_ok());
    }
    black_box(parse_gsettings_line(text));
    if let Some(endpoint) = Endpoint::parse(text) {
        black_box(endpoint.to_string());
        black_box(endpoint.local_address());
    }

    // Whatever can be read can also be taken over and restored.
    if let Some(live) = parse_registry(text) {
        let taken_over = with_local_proxy(&live);
        black_box(registry_changes(&live, &taken_over));
        black_box(registry_changes(&taken_over, &live));
    }
    if let Some(live) = parse_networksetup(&vec![text.to_owned(); NETWORKSETUP_OUTPUTS]) {
        let taken_over = with_local_proxy(&live);
        black_box(networksetup_calls(&live, &taken_over));
        black_box(networksetup_calls(&taken_over, &live));
    }
});

fn with_local_proxy(settings: &ProxySettings) -> ProxySettings {
    let mut changed = settings.clone();
    changed.http = Field::new(Some(Endpoint::loopback(1)));
    changed
}

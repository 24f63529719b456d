//! The settings of Windows, from inside WSL, through `reg.exe`.

use std::collections::BTreeMap;

use records::Refusal;

use super::interface::{Desktop, LiveSettings};
use super::tools::{DesktopTools, split_list};
use crate::settings::{Endpoint, Field, FieldName, Mode, PAC, ProxySettings, RawValues};

pub(crate) const REG_EXE: &str = "reg.exe";

const KEY: &str = r"HKCU\Software\Microsoft\Windows\CurrentVersion\Internet Settings";
/// What `reg.exe query` prints before each of a value's name, type and data.
const COLUMN_GAP: &str = "    ";
/// The fields that share the `ProxyServer` value, each with its scheme there.
const SCHEMES: [(FieldName, &str); 3] =
    [(FieldName::Http, "http"), (FieldName::Https, "https"), (FieldName::Socks, "socks")];

pub(super) struct Windows<'a> {
    pub(super) tools: &'a DesktopTools,
}

/// A change to one value of the registry key that holds the proxy settings.
#[derive(Debug)]
pub struct RegistryChange {
    name: &'static str,
    value_type: &'static str,
    /// The new data, or `None` to delete the value.
    data: Option<String>,
}

impl Desktop for Windows<'_> {
    fn read(&self) -> Result<LiveSettings, Refusal> {
        let listing = self.tools.run(REG_EXE, &["query", KEY])?;
        let settings = parse_registry(&String::from_utf8_lossy(&listing));
        Ok([("Windows".into(), settings)].into())
    }

    fn write(&self, _: &str, live: &ProxySettings, wanted: &ProxySettings) -> Result<(), Refusal> {
        for RegistryChange { name, value_type, data } in registry_changes(live, wanted) {
            let args: &[&str] = match &data {
                Some(data) => &["add", KEY, "/v", name, "/t", value_type, "/d", data, "/f"],
                None => &["delete", KEY, "/v", name, "/f"],
            };
            self.tools.run(REG_EXE, args)?;
        }
        Ok(())
    }
}

/// Parses what `reg.exe query` prints for the key that holds the proxy settings.
pub fn parse_registry(listing: &str) -> Option<ProxySettings> {
    let data = |field| find_data(listing, value_name(field)).unwrap_or_default();
    let raw = |field| {
        let mut raw = RawValues::new();
        if let Some(data) = find_data(listing, value_name(field)) {
            raw.insert(value_name(field).into(), data.into());
        }
        raw
    };

    // `reg.exe` prints in a code page that is not known here, so only ASCII could be written back.
    let is_ascii = data(FieldName::Http).is_ascii() && data(FieldName::Bypass).is_ascii();
    if !listing.contains("HKEY_") || !is_ascii {
        return None;
    }

    let proxies = proxies_by_scheme(data(FieldName::Http));
    let [http, https, socks] = SCHEMES.map(|(field, scheme)| {
        let proxy = proxies.get(scheme).and_then(|text| Endpoint::parse(text));
        Field::with_raw(proxy, raw(field))
    });
    let mode = match data(FieldName::Mode) {
        "" | "0x0" => Mode::Direct,
        _ => Mode::Manual,
    };
    let bypass = split_list(data(FieldName::Bypass), ';');
    let uses_script = find_data(listing, "AutoConfigURL").is_some_and(|url| !url.is_empty());
    Some(ProxySettings {
        mode: Field::with_raw(mode, raw(FieldName::Mode)),
        http,
        https,
        socks,
        bypass: Field::with_raw(bypass, raw(FieldName::Bypass)),
        unsupported: if uses_script { Some(PAC.into()) } else { None },
    })
}

/// The changes that turn the `live` settings into `wanted`, in order.
pub fn registry_changes(live: &ProxySettings, wanted: &ProxySettings) -> Vec<RegistryChange> {
    let mut fields = wanted.changes_from(live);
    // The endpoints share one value, which is written once.
    fields.dedup_by_key(|field| value_name(*field));

    let mut changes = Vec::new();
    for field in fields {
        let data = match field {
            FieldName::Http | FieldName::Https | FieldName::Socks => proxy_server(live, wanted),
            _ if wanted.raw(field).is_some() => raw_data(wanted, field).map(Into::into),
            FieldName::Mode if wanted.mode.value == Mode::Manual => Some("1".into()),
            FieldName::Mode => Some("0".into()),
            FieldName::Bypass => Some(wanted.bypass.value.join(";")),
        };
        let value_type = if field == FieldName::Mode { "REG_DWORD" } else { "REG_SZ" };
        changes.push(RegistryChange { name: value_name(field), value_type, data });
    }
    changes
}

/// The registry value that holds `field`.
fn value_name(field: FieldName) -> &'static str {
    match field {
        FieldName::Mode => "ProxyEnable",
        FieldName::Bypass => "ProxyOverride",
        FieldName::Http | FieldName::Https | FieldName::Socks => "ProxyServer",
    }
}

/// The data that `field` was read from.
fn raw_data(settings: &ProxySettings, field: FieldName) -> Option<&str> {
    settings.raw_text(field, value_name(field))
}

/// The data of the value called `name` in `listing`.
fn find_data<'a>(listing: &'a str, name: &str) -> Option<&'a str> {
    for line in listing.lines() {
        if let Some(line) = line.strip_prefix(COLUMN_GAP)
            && let Some((found_name, type_and_data)) = line.split_once("    REG_")
            && found_name.eq_ignore_ascii_case(name)
        {
            return Some(type_and_data.split_once(COLUMN_GAP).map_or("", |(_, data)| data));
        }
    }
    None
}

/// Splits `ProxyServer`, which has the form `scheme=host:port;...`. An item with no scheme is the
/// proxy for HTTP and HTTPS, unless they have their own.
fn proxies_by_scheme(list: &str) -> BTreeMap<String, String> {
    let mut proxies = BTreeMap::new();
    for item in split_list(list, ';') {
        if let Some((scheme, proxy)) = item.split_once('=') {
            proxies.insert(scheme.trim().to_lowercase(), proxy.into());
        } else {
            for scheme in ["http", "https"] {
                proxies.entry(scheme.into()).or_insert_with(|| item.clone());
            }
        }
    }
    proxies
}

/// The new data for `ProxyServer`. Schemes that Airlock does not know keep their live proxies.
fn proxy_server(live: &ProxySettings, wanted: &ProxySettings) -> Option<String> {
    let mut proxies = proxies_by_scheme(raw_data(live, FieldName::Http).unwrap_or_default());
    for (field, scheme) in SCHEMES {
        if wanted.endpoint(field) == live.endpoint(field) {
            continue;
        }
        let as_written =
            raw_data(wanted, field).and_then(|list| proxies_by_scheme(list).remove(scheme));
        match as_written.or(wanted.endpoint(field).map(ToString::to_string)) {
            Some(proxy) => proxies.insert(scheme.into(), proxy),
            None => proxies.remove(scheme),
        };
    }

    // If the result means the same as the original data, that is put back exactly.
    let original = raw_data(wanted, FieldName::Http);
    if wanted.http.raw.is_some() && proxies_by_scheme(original.unwrap_or_default()) == proxies {
        return original.map(Into::into);
    }
    let items: Vec<_> = proxies.iter().map(|(scheme, proxy)| format!("{scheme}={proxy}")).collect();
    Some(items.join(";"))
}

//! The settings of macOS, through `networksetup`.
//!
//! Each network service has its own settings. There is no main switch: each proxy has its own.

use std::path::PathBuf;

use records::Refusal;

use super::interface::{Desktop, LiveSettings};
use super::tools::{DesktopTools, map_in_parallel};
use crate::error::settings_unusable;
use crate::settings::{Endpoint, Field, FieldName, Mode, PAC, ProxySettings, RawValues};

pub(super) const NETWORKSETUP: &str = "networksetup";

/// The flags that read a service's settings, in the order that [`parse_networksetup`] expects.
const QUERIES: [&str; 6] = [
    "-getwebproxy",
    "-getsecurewebproxy",
    "-getsocksfirewallproxy",
    "-getproxybypassdomains",
    "-getautoproxyurl",
    "-getproxyautodiscovery",
];

pub(super) struct Macos<'a> {
    pub(super) tools: &'a DesktopTools,
}

/// One run of `networksetup FLAG SERVICE VALUES...` that changes a setting.
#[derive(Debug)]
pub struct NetworksetupCall {
    flag: String,
    values: Vec<String>,
    /// Whether to go on if this call fails.
    is_optional: bool,
}

impl Desktop for Macos<'_> {
    fn read(&self) -> Result<LiveSettings, Refusal> {
        let listing = self.tools.run_for_text(NETWORKSETUP, &["-listallnetworkservices"])?;
        // The first line explains that an asterisk marks a service that is switched off.
        let mut services = Vec::new();
        for line in listing.lines().skip(1) {
            let name = line.strip_prefix('*').unwrap_or(line);
            if !name.is_empty() {
                services.push(name.to_owned());
            }
        }
        if services.is_empty() {
            return Err(settings_unusable("there is no network service"));
        }
        let settings = map_in_parallel(&services, |service| self.read_service(service));
        Ok(services.into_iter().zip(settings).collect())
    }

    fn write(
        &self,
        service: &str,
        live: &ProxySettings,
        wanted: &ProxySettings,
    ) -> Result<(), Refusal> {
        for call in networksetup_calls(live, wanted) {
            let mut args = vec![call.flag.as_str(), service];
            args.extend(call.values.iter().map(String::as_str));
            if let Err(refusal) = self.tools.run(NETWORKSETUP, &args) {
                if !call.is_optional {
                    return Err(refusal);
                }
                tracing::debug!(
                    service,
                    cause = refusal.cause(),
                    "could not reset an unused proxy"
                );
            }
        }
        Ok(())
    }

    /// The mode is not compared, since macOS has no main switch to store it in.
    fn is_written(&self, live: &ProxySettings, wanted: &ProxySettings) -> bool {
        live.has_same_values(&ProxySettings { mode: live.mode.clone(), ..wanted.clone() })
    }

    fn settings_file(&self) -> Option<PathBuf> {
        Some("/Library/Preferences/SystemConfiguration/preferences.plist".into())
    }
}

impl Macos<'_> {
    fn read_service(&self, service: &str) -> Option<ProxySettings> {
        let outputs = map_in_parallel(&QUERIES, |flag| {
            self.tools.run_for_text(NETWORKSETUP, &[flag, service])
        });
        match outputs.into_iter().collect::<Result<Vec<_>, _>>() {
            Ok(outputs) => parse_networksetup(&outputs),
            Err(refusal) => {
                tracing::debug!(service, cause = refusal.cause(), "could not read a service");
                None
            }
        }
    }
}

/// Parses the six outputs that describe one network service: its HTTP, HTTPS and SOCKS proxies,
/// its bypass list, its PAC script, and automatic discovery.
///
/// `networksetup` prints errors to standard output and succeeds. Such output gives `None`.
pub fn parse_networksetup(outputs: &[String]) -> Option<ProxySettings> {
    let [http, https, socks, bypass, script, discovery] = outputs else { return None };
    if bypass.contains("** Error") {
        return None;
    }
    let bypassed =
        bypass.lines().filter(|line| !line.is_empty() && !line.starts_with("There aren't any"));

    let uses_script = value_of(script, "Enabled")? == "Yes"
        || value_of(discovery, "Auto Proxy Discovery")? == "On";
    let has_password = |output| value_of(output, "Authenticated Proxy Enabled") == Some("1");
    let unsupported = if uses_script {
        Some(PAC)
    } else if has_password(http) || has_password(https) {
        Some("a proxy with a saved password")
    } else {
        None
    };

    Some(ProxySettings {
        mode: Field::new(Mode::Manual),
        http: parse_proxy(http)?,
        https: parse_proxy(https)?,
        socks: parse_proxy(socks)?,
        bypass: Field::new(bypassed.map(Into::into).collect()),
        unsupported: unsupported.map(Into::into),
    })
}

/// A proxy that is switched off has no value, and keeps its host and port as raw values.
fn parse_proxy(output: &str) -> Option<Field<Option<Endpoint>>> {
    let host = value_of(output, "Server")?;
    let port = value_of(output, "Port")?;
    let proxy = Endpoint { host: host.into(), port: port.parse().ok()? };
    let raw = RawValues::from([("Server".into(), host.into()), ("Port".into(), port.into())]);

    let is_enabled = value_of(output, "Enabled")? == "Yes";
    Some(Field::with_raw(if is_enabled { Some(proxy) } else { None }, raw))
}

/// The value in the first line of the form `key: value`.
fn value_of<'a>(output: &'a str, key: &str) -> Option<&'a str> {
    output.lines().find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(':')?.trim()))
}

/// The calls that turn a service's `live` settings into `wanted`, in order.
pub fn networksetup_calls(live: &ProxySettings, wanted: &ProxySettings) -> Vec<NetworksetupCall> {
    let mut fields = wanted.changes_from(live);
    // The bypass list goes last, so that the user's internet does not wait for it.
    fields.sort_by_key(|field| *field == FieldName::Bypass);

    let mut calls = Vec::new();
    for field in fields {
        match field {
            FieldName::Http => calls.extend(proxy_calls("-setwebproxy", wanted, field)),
            FieldName::Https => calls.extend(proxy_calls("-setsecurewebproxy", wanted, field)),
            FieldName::Bypass => {
                let mut values = wanted.bypass.value.clone();
                if values.is_empty() {
                    values.push("Empty".into());
                }
                let flag = "-setproxybypassdomains".into();
                calls.push(NetworksetupCall { flag, values, is_optional: false });
            }
            FieldName::Mode | FieldName::Socks => {}
        }
    }
    calls
}

/// The two calls that set one proxy: first its address, and then its switch.
///
/// For a proxy that ends up switched off, the address is best effort. `networksetup` may refuse an
/// empty one, and the switch must be turned off all the same.
fn proxy_calls(flag: &str, wanted: &ProxySettings, field: FieldName) -> [NetworksetupCall; 2] {
    let proxy = wanted.endpoint(field);
    let address = match proxy {
        Some(Endpoint { host, port }) => vec![host.clone(), port.to_string()],
        None => vec![
            wanted.raw_text(field, "Server").unwrap_or("").into(),
            wanted.raw_text(field, "Port").unwrap_or("0").into(),
        ],
    };
    let switch = vec![if proxy.is_some() { "on" } else { "off" }.into()];
    [
        NetworksetupCall { flag: flag.into(), values: address, is_optional: proxy.is_none() },
        NetworksetupCall { flag: format!("{flag}state"), values: switch, is_optional: false },
    ]
}

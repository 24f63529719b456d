//! The settings of KDE Plasma 5 and 6, through `kreadconfig` and `kwriteconfig`.

use std::path::PathBuf;

use records::Refusal;

use super::bus::with_session_bus;
use super::interface::{Desktop, LiveSettings};
use super::tools::{DesktopTools, map_in_parallel, split_list};
use crate::settings::{Endpoint, Field, FieldName, Mode, PAC, ProxySettings, RawValues};

const CONFIG_FILE: &str = "kioslaverc";
const CONFIG_GROUP: &str = "Proxy Settings";
/// The default that `kreadconfig` is given, to tell a key that is unset from one that is empty.
const UNSET: &str = "airlock-unset";
/// When this key is true, the bypass list names the only hosts that do use the proxy.
const REVERSED_KEY: &str = "ReversedException";
const KEYS: [&str; 6] = [
    key_of(FieldName::Mode),
    key_of(FieldName::Http),
    key_of(FieldName::Https),
    key_of(FieldName::Socks),
    key_of(FieldName::Bypass),
    REVERSED_KEY,
];

pub(super) struct Kde<'a> {
    pub(super) tools: &'a DesktopTools,
}

impl Desktop for Kde<'_> {
    fn read(&self) -> Result<LiveSettings, Refusal> {
        let outputs =
            map_in_parallel(&KEYS, |key| self.run("kreadconfig", key, &["--default", UNSET]));
        let mut values = RawValues::new();
        for (key, output) in KEYS.into_iter().zip(outputs) {
            let output = output?;
            let text = output.strip_suffix('\n').unwrap_or(&output);
            if text != UNSET {
                values.insert(key.into(), text.into());
            }
        }
        Ok([("KDE".into(), Some(decode(&values)))].into())
    }

    fn write(&self, _: &str, live: &ProxySettings, wanted: &ProxySettings) -> Result<(), Refusal> {
        for field in wanted.changes_from(live) {
            match encode_field(wanted, field) {
                Some(text) => self.run("kwriteconfig", key_of(field), &["--", &text])?,
                None => self.run("kwriteconfig", key_of(field), &["--delete"])?,
            };
        }
        // KDE's own programs wait for this signal. Others watch the file, so it is best effort.
        if let Err(refusal) = self.announce_change() {
            tracing::debug!(cause = refusal.cause(), "could not announce the change to KDE");
        }
        Ok(())
    }

    fn settings_file(&self) -> Option<PathBuf> {
        Some(self.tools.config_home().join(CONFIG_FILE))
    }
}

impl Kde<'_> {
    /// Runs a config tool on one key of the proxy settings.
    fn run(&self, tool: &str, key: &str, extra_args: &[&str]) -> Result<String, Refusal> {
        let mut args = vec!["--file", CONFIG_FILE, "--group", CONFIG_GROUP, "--key", key];
        args.extend(extra_args);
        self.tools.run_for_text(&self.versioned_name(tool), &args)
    }

    /// The tools' names end in Plasma's version. The session's own is used, unless only the other
    /// is installed.
    fn versioned_name(&self, tool: &str) -> String {
        let is_plasma_5 = self.tools.variable("KDE_SESSION_VERSION") == Some("5");
        let preferred = format!("{tool}{}", if is_plasma_5 { 5 } else { 6 });
        let fallback = format!("{tool}{}", if is_plasma_5 { 6 } else { 5 });
        if self.tools.find(&preferred).is_none() && self.tools.find(&fallback).is_some() {
            return fallback;
        }
        preferred
    }

    fn announce_change(&self) -> Result<(), Refusal> {
        with_session_bus(self.tools, async |bus| {
            let path = "/KIO/Scheduler";
            let interface = "org.kde.KIO.Scheduler";
            bus.emit_signal(None::<&str>, path, interface, "reparseSlaveConfiguration", &("",))
                .await
        })
    }
}

const fn key_of(field: FieldName) -> &'static str {
    match field {
        FieldName::Mode => "ProxyType",
        FieldName::Http => "httpProxy",
        FieldName::Https => "httpsProxy",
        FieldName::Socks => "socksProxy",
        FieldName::Bypass => "NoProxyFor",
    }
}

fn decode(values: &RawValues) -> ProxySettings {
    let text = |key| values.get(key).and_then(|value| value.as_str()).unwrap_or_default();
    let raw = |field| {
        let mut raw = values.clone();
        raw.retain(|key, _| key == key_of(field));
        raw
    };
    let endpoint = |field| Field::with_raw(Endpoint::parse(text(key_of(field))), raw(field));

    let (mode, mut unsupported) = match text(key_of(FieldName::Mode)) {
        "" | "0" => (Mode::Direct, None),
        "1" => (Mode::Manual, None),
        "4" => (Mode::Other, Some("a proxy that is taken from environment variables")),
        _ => (Mode::Other, Some(PAC)),
    };
    if unsupported.is_none() && text(REVERSED_KEY) == "true" {
        unsupported = Some("a proxy for listed hosts only");
    }
    let bypass = split_list(text(key_of(FieldName::Bypass)), ',');
    ProxySettings {
        mode: Field::with_raw(mode, raw(FieldName::Mode)),
        http: endpoint(FieldName::Http),
        https: endpoint(FieldName::Https),
        socks: endpoint(FieldName::Socks),
        bypass: Field::with_raw(bypass, raw(FieldName::Bypass)),
        unsupported: unsupported.map(Into::into),
    }
}

/// The text to write for `field`, or `None` to delete its key.
fn encode_field(wanted: &ProxySettings, field: FieldName) -> Option<String> {
    if wanted.raw(field).is_some() {
        return wanted.raw_text(field, key_of(field)).map(Into::into);
    }
    Some(match field {
        FieldName::Mode if wanted.mode.value == Mode::Manual => "1".into(),
        FieldName::Mode => "0".into(),
        FieldName::Bypass => wanted.bypass.value.join(","),
        FieldName::Http | FieldName::Https | FieldName::Socks => match wanted.endpoint(field) {
            Some(Endpoint { host, port }) => format!("http://{host} {port}"),
            None => String::new(),
        },
    })
}

//! GNOME's settings. They are read with `gsettings`, as programs see them, and written to dconf
//! in one atomic change.

use std::collections::HashMap;
use std::path::PathBuf;

use records::Refusal;
use serde_json::{Value, json};
use zgvariant::Variant;

use super::bus::with_session_bus;
use super::gsettings::{SCHEMA, parse_gsettings_line};
use super::interface::{Desktop, LiveSettings};
use super::tools::DesktopTools;
use crate::error::settings_unusable;
use crate::settings::{Endpoint, Field, FieldName, Mode, PAC, ProxySettings, RawValues};

/// The directory in dconf that holds the proxy schema's keys.
const DCONF_DIRECTORY: &str = "/system/proxy/";
/// A key of Airlock's own, which is written and reset to test where writes land.
const CANARY_KEY: &str = "/org/airlock/canary";

const DCONF_SERVICE: &str = "ca.desrt.dconf";
const DCONF_WRITER_PATH: &str = "/ca/desrt/dconf/Writer/user";
const DCONF_WRITER_INTERFACE: &str = "ca.desrt.dconf.Writer";

/// The unsupported feature, when `gsettings` disagrees with the user's dconf database.
const OVERRIDDEN: &str = "values that are locked, or that `gsettings` does not take from dconf";

/// New values by their paths in dconf. A key with `None` is reset to its default.
type Changeset = HashMap<String, Option<Variant<'static>>>;

pub(super) struct Gnome<'a> {
    pub(super) tools: &'a DesktopTools,
}

impl Desktop for Gnome<'_> {
    fn read(&self) -> Result<LiveSettings, Refusal> {
        let mut settings = self.read_once()?;
        // `gsettings` and the database are read one after the other, so they also disagree if the
        // user changed something in between.
        if settings.as_ref().is_some_and(|read| read.unsupported.as_deref() == Some(OVERRIDDEN)) {
            settings = self.read_once()?;
        }
        Ok([("GNOME".into(), settings)].into())
    }

    fn write(&self, _: &str, live: &ProxySettings, wanted: &ProxySettings) -> Result<(), Refusal> {
        let mut changes = Changeset::new();
        for field in wanted.changes_from(live) {
            let raw = wanted.raw(field).cloned().unwrap_or_else(|| encode_field(wanted, field));
            for key in keys_of(field) {
                changes.insert(format!("{DCONF_DIRECTORY}{key}"), raw.get(*key).map(to_variant));
            }
        }
        self.send(&changes)
    }

    /// The dconf service takes changes in order, so once the canary has landed, all earlier writes
    /// have too. The canary also shows if the service has another config directory than we do.
    fn flush(&self) -> Result<(), Refusal> {
        self.send(&[(CANARY_KEY.into(), Some(true.into()))].into())?;
        let has_landed = self.open_database().is_some_and(|database| {
            database.hash_table().is_ok_and(|table| table.get_value(CANARY_KEY).is_ok())
        });
        self.send(&[(CANARY_KEY.into(), None)].into())?;

        if !has_landed {
            return Err(settings_unusable("dconf keeps them outside XDG_CONFIG_HOME"));
        }
        Ok(())
    }

    fn settings_file(&self) -> Option<PathBuf> {
        Some(self.tools.config_home().join("dconf/user"))
    }
}

impl Gnome<'_> {
    /// Has the dconf service make all of `changes`, or none of them.
    fn send(&self, changes: &Changeset) -> Result<(), Refusal> {
        let context = zgvariant::serialized::Context::new(zgvariant::NATIVE_ENDIAN, 0);
        let encoded = zgvariant::to_bytes(context, changes).map_err(settings_unusable)?.to_vec();
        with_session_bus(self.tools, async |bus| {
            let interface = Some(DCONF_WRITER_INTERFACE);
            let arguments = (encoded,);
            bus.call_method(
                Some(DCONF_SERVICE),
                DCONF_WRITER_PATH,
                interface,
                "Change",
                &arguments,
            )
            .await?;
            Ok(())
        })
    }

    /// The user's dconf database. There is none until the user first changes a setting.
    fn open_database(&self) -> Option<gvdb::read::File<'static>> {
        let path = self.settings_file()?;
        match gvdb::read::File::from_file(&path) {
            Ok(database) => Some(database),
            Err(error) => {
                tracing::debug!(?path, %error, "could not open the dconf database");
                None
            }
        }
    }

    /// Where `gsettings` and the user's database disagree, the database counts, since that is what
    /// gets written. It also tells a key that was set from one that has its default.
    fn read_once(&self) -> Result<Option<ProxySettings>, Refusal> {
        let listing = self.tools.run_for_text("gsettings", &["list-recursively", SCHEMA])?;
        let mut effective: RawValues = listing.lines().filter_map(parse_gsettings_line).collect();
        let user_set = self.read_user_values(effective.keys());

        let is_overridden = user_set.iter().any(|(key, value)| effective.get(key) != Some(value));
        effective.extend(user_set.clone());
        let Some(mut settings) = decode(&effective, &user_set) else { return Ok(None) };
        if is_overridden {
            settings.unsupported = Some(OVERRIDDEN.into());
        }
        Ok(Some(settings))
    }

    /// Those of `keys` that are set in the user's database, with their values.
    fn read_user_values<'k>(&self, keys: impl Iterator<Item = &'k String>) -> RawValues {
        let mut values = RawValues::new();
        let Some(database) = self.open_database() else { return values };
        let Ok(table) = database.hash_table() else {
            tracing::debug!("the dconf database has no table");
            return values;
        };
        for key in keys {
            let path = format!("{DCONF_DIRECTORY}{key}");
            let Ok(stored) = table.get_value(&path) else { continue };
            let value = if let Ok(number) = i32::try_from(&stored) {
                Value::from(number)
            } else if let Ok(Ok(text)) = stored.try_clone().map(String::try_from) {
                Value::from(text)
            } else if let Ok(list) = Vec::<String>::try_from(stored) {
                Value::from(list)
            } else {
                continue;
            };
            values.insert(key.clone(), value);
        }
        values
    }
}

/// The keys that hold `field`. An endpoint has its host, and then its port.
fn keys_of(field: FieldName) -> &'static [&'static str] {
    match field {
        FieldName::Mode => &["mode"],
        FieldName::Http => &["http/host", "http/port"],
        FieldName::Https => &["https/host", "https/port"],
        FieldName::Socks => &["socks/host", "socks/port"],
        FieldName::Bypass => &["ignore-hosts"],
    }
}

/// Takes the meaning from `effective`, which includes defaults. Only the keys in `user_set` are
/// kept as raw values, so that restoring resets the others.
fn decode(effective: &RawValues, user_set: &RawValues) -> Option<ProxySettings> {
    let raw = |field| {
        let mut raw = user_set.clone();
        raw.retain(|key, _| keys_of(field).contains(&key.as_str()));
        raw
    };
    let endpoint = |field| {
        let [host_key, port_key] = keys_of(field) else { return None };
        let host = effective.get(*host_key)?.as_str()?.to_owned();
        let port = u16::try_from(effective.get(*port_key)?.as_u64()?).ok()?;
        let proxy = if host.is_empty() || port == 0 { None } else { Some(Endpoint { host, port }) };
        Some(Field::with_raw(proxy, raw(field)))
    };

    let mode = match effective.get("mode")?.as_str()? {
        "none" => Mode::Direct,
        "manual" => Mode::Manual,
        _ => Mode::Other,
    };
    let bypass = serde_json::from_value(effective.get("ignore-hosts")?.clone()).ok()?;
    Some(ProxySettings {
        mode: Field::with_raw(mode, raw(FieldName::Mode)),
        http: endpoint(FieldName::Http)?,
        https: endpoint(FieldName::Https)?,
        socks: endpoint(FieldName::Socks)?,
        bypass: Field::with_raw(bypass, raw(FieldName::Bypass)),
        unsupported: if mode == Mode::Other { Some(PAC.into()) } else { None },
    })
}

/// The keys to write for a field whose value Airlock has chosen.
fn encode_field(wanted: &ProxySettings, field: FieldName) -> RawValues {
    let values = match field {
        FieldName::Mode if wanted.mode.value == Mode::Manual => vec![json!("manual")],
        FieldName::Mode => vec![json!("none")],
        FieldName::Bypass => vec![json!(wanted.bypass.value)],
        FieldName::Http | FieldName::Https | FieldName::Socks => match wanted.endpoint(field) {
            Some(Endpoint { host, port }) => vec![json!(host), json!(port)],
            None => vec![json!("")],
        },
    };
    keys_of(field).iter().map(|key| (*key).to_owned()).zip(values).collect()
}

/// The schema has only three types that Airlock writes: a port, a list of strings, and a string.
fn to_variant(value: &Value) -> Variant<'static> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    match value {
        Value::Number(port) => {
            let port = port.as_i64().and_then(|port| i32::try_from(port).ok());
            port.unwrap_or(0).into()
        }
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().into(),
        other => text(other).into(),
    }
}

//! GNOME. It is read as programs see it, with `gsettings`, and written to dconf in one change.

use std::collections::HashMap;
use std::path::PathBuf;

use records::Refusal;
use serde_json::{Value, json};

use super::gsettings::{SCHEMA, entry};
use super::{Desktop, Live, Tools, bus, unusable};
use crate::setting::{Endpoint, Field, Mode, Part, Setting, Spelling};

const PREFIX: &str = "/system/proxy/";

const CANARY: &str = "/org/airlock/canary";
const OVERRIDDEN: &str = "values that are locked, or that `gsettings` does not take from dconf";

pub(super) struct Gnome<'a>(pub(super) &'a Tools);

impl Desktop for Gnome<'_> {
    fn read(&self) -> Result<Live, Refusal> {
        // The user may have changed something between the two looks that each of these takes.
        let setting = match self.look()? {
            Some(setting) if setting.obstacle.as_deref() == Some(OVERRIDDEN) => self.look()?,
            setting => setting,
        };
        Ok([("GNOME".into(), setting)].into())
    }

    fn write(&self, _: &str, live: &Setting, wanted: &Setting) -> Result<(), Refusal> {
        let mut change = HashMap::new();
        for part in wanted.changes_from(live) {
            let spelling = wanted.spelling(part).cloned().unwrap_or_else(|| spell(wanted, part));
            let entry = |key: &&str| (format!("{PREFIX}{key}"), spelling.get(*key).map(variant));
            change.extend(keys(part).iter().map(entry));
        }
        self.change(&change)
    }

    /// The service takes changes in order, and may have another config directory than we do.
    fn synchronise(&self) -> Result<(), Refusal> {
        self.change(&[(CANARY.into(), Some(true.into()))].into())?;
        let file = self.database();
        let is_there =
            file.is_some_and(|it| it.hash_table().is_ok_and(|it| it.get_value(CANARY).is_ok()));
        self.change(&[(CANARY.into(), None)].into())?;
        is_there.then_some(()).ok_or_else(|| unusable("dconf keeps them outside XDG_CONFIG_HOME"))
    }

    fn store(&self) -> Option<PathBuf> {
        Some(self.0.config_home().join("dconf/user"))
    }
}

impl Gnome<'_> {
    /// All of it or none. A key with no value is reset.
    fn change(
        &self,
        change: &HashMap<String, Option<zgvariant::Variant<'_>>>,
    ) -> Result<(), Refusal> {
        let context = zgvariant::serialized::Context::new(zgvariant::NATIVE_ENDIAN, 0);
        let change = zgvariant::to_bytes(context, change).map_err(unusable)?.to_vec();
        bus::talk(self.0, async |bus| {
            let (path, interface) = ("/ca/desrt/dconf/Writer/user", Some("ca.desrt.dconf.Writer"));
            bus.call_method(Some("ca.desrt.dconf"), path, interface, "Change", &(change,))
                .await
                .map(drop)
        })
    }

    fn database(&self) -> Option<gvdb::read::File<'static>> {
        gvdb::read::File::from_file(&self.store()?).ok()
    }

    /// What the user's own database has counts, since that is what is written. It also tells a key
    /// that was set from one that has its default.
    fn look(&self) -> Result<Option<Setting>, Refusal> {
        let listing = self.0.text("gsettings", &["list-recursively", SCHEMA])?;
        let mut values: Spelling = listing.lines().filter_map(entry).collect();
        let database = self.database();
        let table = database.as_ref().and_then(|file| file.hash_table().ok());
        let stored = |key: &String| {
            let (table, path) = (table.as_ref()?, format!("{PREFIX}{key}"));
            let value = table.get_value(&path).ok()?;
            let text = || String::try_from(value.try_clone().ok()?).ok().map(Value::from);
            let list = || Vec::<String>::try_from(value.try_clone().ok()?).ok().map(Value::from);
            Some((
                key.clone(),
                i32::try_from(&value).ok().map(Value::from).or_else(text).or_else(list)?,
            ))
        };
        let own: Spelling = values.keys().filter_map(stored).collect();
        let is_overridden = own.iter().any(|(key, value)| values.get(key) != Some(value));
        values.extend(own.clone());
        Ok(setting(&values, |key| own.contains_key(key)).map(|setting| Setting {
            obstacle: is_overridden.then(|| OVERRIDDEN.into()).or(setting.obstacle),
            ..setting
        }))
    }
}

fn keys(part: Part) -> &'static [&'static str] {
    match part {
        Part::Mode => &["mode"],
        Part::Http => &["http/host", "http/port"],
        Part::Https => &["https/host", "https/port"],
        Part::Socks => &["socks/host", "socks/port"],
        Part::Bypass => &["ignore-hosts"],
    }
}

fn setting(values: &Spelling, is_set: impl Fn(&str) -> bool) -> Option<Setting> {
    let spelling = |part| -> Spelling {
        let set = keys(part).iter().filter(|key| is_set(key));
        set.filter_map(|key| Some(((*key).into(), values.get(*key)?.clone()))).collect()
    };
    let endpoint = |part| {
        let (host, port) = (values.get(*keys(part).first()?)?, values.get(*keys(part).last()?)?);
        let (host, port) = (host.as_str()?.to_owned(), port.as_u64()?.try_into().ok()?);
        let value = (!host.is_empty() && port != 0).then_some(Endpoint { host, port });
        Some(Field::spelled(value, spelling(part)))
    };
    let mode = match values.get("mode")?.as_str()? {
        "none" => Mode::Direct,
        "manual" => Mode::Manual,
        _ => Mode::Other,
    };
    let bypass = serde_json::from_value(values.get("ignore-hosts")?.clone()).ok()?;
    Some(Setting {
        mode: Field::spelled(mode, spelling(Part::Mode)),
        http: endpoint(Part::Http)?,
        https: endpoint(Part::Https)?,
        socks: endpoint(Part::Socks)?,
        bypass: Field::spelled(bypass, spelling(Part::Bypass)),
        obstacle: (mode == Mode::Other).then(|| "automatic proxy configuration (PAC)".into()),
    })
}

fn spell(wanted: &Setting, part: Part) -> Spelling {
    let values = match (part, wanted.endpoint(part)) {
        (Part::Mode, _) if wanted.mode.value == Mode::Manual => vec![json!("manual")],
        (Part::Mode, _) => vec![json!("none")],
        (Part::Bypass, _) => vec![json!(wanted.bypass.value)],
        (_, Some(Endpoint { host, port })) => vec![json!(host), json!(port)],
        (_, None) => vec![json!("")],
    };
    keys(part).iter().map(|key| (*key).into()).zip(values).collect()
}

fn variant(value: &Value) -> zgvariant::Variant<'static> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    match value {
        Value::Number(port) => {
            port.as_i64().and_then(|it| i32::try_from(it).ok()).unwrap_or(0).into()
        }
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().into(),
        other => text(other).into(),
    }
}

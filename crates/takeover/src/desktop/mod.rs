//! Reads and writes each desktop's own settings.

mod bus;
mod gnome;
mod gsettings;
mod kde;
mod macos;
mod tools;
mod windows;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use records::{Code, HostPattern, Refusal};
use serde::{Deserialize, Serialize};

pub(crate) use self::tools::Tools;
pub(crate) use self::windows::REG;
use crate::journal::SlotName;
use crate::setting::Setting;

/// Each slot as it is now. One that cannot be read has nothing.
pub(crate) type Live = BTreeMap<SlotName, Option<Setting>>;

pub(crate) trait Desktop {
    fn read(&self) -> Result<Live, Refusal>;

    /// Writes the fields in which `wanted` differs from `live`.
    fn write(&self, slot: &str, live: &Setting, wanted: &Setting) -> Result<(), Refusal>;

    /// Returns once every write that was ever asked for has landed, and it is known that writes
    /// land where they are read.
    fn synchronise(&self) -> Result<(), Refusal> {
        Ok(())
    }

    /// Whether what was read back is what was written.
    fn holds(&self, live: &Setting, wanted: &Setting) -> bool {
        live.agrees_with(wanted)
    }

    /// A file that changes whenever the settings do.
    fn store(&self) -> Option<PathBuf> {
        None
    }
}

/// Whose settings.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Kind {
    /// GNOME, and the desktops that share its settings.
    Gnome,
    /// KDE Plasma 5 or 6.
    Kde,
    /// macOS.
    Macos,
    /// Windows, from inside WSL.
    Windows,
}

const NAMES: [(Kind, &str); 4] = [
    (Kind::Gnome, "gnome"),
    (Kind::Kde, "kde"),
    (Kind::Macos, "macos"),
    (Kind::Windows, "windows"),
];
const LIKE_GNOME: [&str; 6] = ["gnome", "unity", "cinnamon", "budgie", "pantheon", "mate"];

impl Kind {
    pub(crate) fn detect(tools: &Tools) -> Result<Self, Refusal> {
        let named = tools.env.get("XDG_CURRENT_DESKTOP").unwrap_or_default().to_string_lossy();
        let is = |name: &&str| named.to_lowercase().contains(*name);
        if is(&"kde") {
            Ok(Self::Kde)
        } else if LIKE_GNOME.iter().any(is) {
            Ok(Self::Gnome)
        } else if tools.find(windows::REG).is_some() {
            Ok(Self::Windows)
        } else if tools.find(macos::NETWORKSETUP).is_some() {
            Ok(Self::Macos)
        } else {
            Err(Refusal::new(
                Code::TakeoverUnavailable,
                format!(
                    "this desktop is not GNOME, KDE, macOS or WSL: XDG_CURRENT_DESKTOP is {named:?}"
                ),
                "If your programs follow GNOME's or KDE's settings, add `--desktop gnome` or `--desktop kde`.",
            ))
        }
    }

    pub(crate) fn open(self, tools: &Tools) -> Box<dyn Desktop + '_> {
        match self {
            Self::Gnome => Box::new(gnome::Gnome(tools)),
            Self::Kde => Box::new(kde::Kde(tools)),
            Self::Macos => Box::new(macos::Macos(tools)),
            Self::Windows => Box::new(windows::Windows(tools)),
        }
    }

    /// This machine, its neighbours and `more`, as this desktop's bypass list spells them.
    pub(crate) fn bypass(self, more: &[HostPattern]) -> Vec<String> {
        let loopback = match self {
            Self::Gnome | Self::Kde => ["127.0.0.0/8", "::1"],
            Self::Macos => ["127.0.0.1", "::1"],
            Self::Windows => ["127.*", "[::1]"],
        };
        let names = more.iter().map(|pattern| pattern.to_string().replace("**", "*"));
        let names = ["localhost".into(), "*.local".into()].into_iter().chain(names);
        // KDE matches the end of a name.
        let names = names
            .map(|name| if self == Self::Kde { name.trim_start_matches('*').into() } else { name });
        names.chain(loopback.map(String::from)).collect()
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NAMES.iter().find(|(kind, _)| kind == self).map_or("", |(_, name)| name))
    }
}

impl FromStr for Kind {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let known = NAMES.iter().find(|(_, name)| *name == text);
        known.map(|(kind, _)| *kind).ok_or("use gnome, kde, macos or windows")
    }
}

fn unusable(cause: impl fmt::Display) -> Refusal {
    Refusal::new(
        Code::TakeoverUnavailable,
        format!("the system's proxy settings cannot be used: {cause}"),
        "Run this in your desktop's own session, with its settings tools installed.",
    )
}

/// The items of a list that is kept as one text.
fn split(list: &str, separator: char) -> Vec<String> {
    list.split(separator).map(str::trim).filter(|item| !item.is_empty()).map(Into::into).collect()
}

/// Does `work` for all at once, because each starts a program.
fn for_each<T: Sync, R: Send>(all: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let work = &work;
    std::thread::scope(|scope| {
        let start = |item| std::thread::Builder::new().spawn_scoped(scope, move || work(item));
        let started: Vec<_> = all.iter().map(|item| (item, start(item))).collect();
        let finish =
            |(item, thread): (_, std::io::Result<std::thread::ScopedJoinHandle<'_, R>>)| {
                thread.ok().and_then(|thread| thread.join().ok()).unwrap_or_else(|| work(item))
            };
        started.into_iter().map(finish).collect()
    })
}

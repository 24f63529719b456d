//! The desktops that are supported.

use std::fmt;
use std::str::FromStr;

use records::HostPattern;
use serde::{Deserialize, Serialize};

/// The desktop whose settings a takeover changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DesktopKind {
    /// GNOME, and the desktops that share its settings.
    Gnome,
    /// KDE Plasma 5 or 6.
    Kde,
    /// macOS.
    Macos,
    /// Windows, from inside WSL.
    Windows,
}

impl DesktopKind {
    const ALL: [Self; 4] = [Self::Gnome, Self::Kde, Self::Macos, Self::Windows];

    /// What a takeover adds to the bypass list, in this desktop's syntax: this machine, the
    /// `.local` names, and the user's `patterns`.
    pub(crate) fn bypass_list(self, patterns: &[HostPattern]) -> Vec<String> {
        let mut hosts = vec!["localhost".to_owned(), "*.local".to_owned()];
        for pattern in patterns {
            hosts.push(pattern.to_string().replace("**", "*"));
        }
        if self == Self::Kde {
            // KDE has no wildcards, and matches the end of a name instead.
            for host in &mut hosts {
                *host = host.trim_start_matches('*').to_owned();
            }
        }

        let loopback = match self {
            Self::Gnome | Self::Kde => ["127.0.0.0/8", "::1"],
            Self::Macos => ["127.0.0.1", "::1"],
            Self::Windows => ["127.*", "[::1]"],
        };
        hosts.extend(loopback.map(String::from));
        hosts
    }

    fn name(self) -> &'static str {
        match self {
            Self::Gnome => "gnome",
            Self::Kde => "kde",
            Self::Macos => "macos",
            Self::Windows => "windows",
        }
    }
}

impl fmt::Display for DesktopKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for DesktopKind {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let kind = Self::ALL.into_iter().find(|kind| kind.name() == text);
        kind.ok_or("use gnome, kde, macos or windows")
    }
}

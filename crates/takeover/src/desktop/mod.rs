//! Reads and writes each desktop's own proxy settings.

mod bus;
mod gnome;
pub(crate) mod gsettings;
mod interface;
mod kde;
mod kind;
pub(crate) mod macos;
mod tools;
pub(crate) mod windows;

use records::Refusal;

pub(crate) use self::interface::{Desktop, LiveSettings, SlotName};
pub use self::kind::DesktopKind;
pub(crate) use self::tools::DesktopTools;
use crate::error::unavailable;

/// The desktops, as `XDG_CURRENT_DESKTOP` names them, that keep their settings where GNOME does.
const GNOME_FAMILY: [&str; 6] = ["gnome", "unity", "cinnamon", "budgie", "pantheon", "mate"];

/// Works out which desktop this session has.
pub(crate) fn detect(tools: &DesktopTools) -> Result<DesktopKind, Refusal> {
    let current = tools.env.get("XDG_CURRENT_DESKTOP").unwrap_or_default().to_string_lossy();
    let lowercase = current.to_lowercase();
    if lowercase.contains("kde") {
        Ok(DesktopKind::Kde)
    } else if GNOME_FAMILY.iter().any(|name| lowercase.contains(name)) {
        Ok(DesktopKind::Gnome)
    } else if tools.find(windows::REG_EXE).is_some() {
        Ok(DesktopKind::Windows)
    } else if tools.find(macos::NETWORKSETUP).is_some() {
        Ok(DesktopKind::Macos)
    } else {
        Err(unavailable(
            format!(
                "this desktop is not GNOME, KDE, macOS or WSL: XDG_CURRENT_DESKTOP is {current:?}"
            ),
            "If your programs follow GNOME's or KDE's settings, add `--desktop gnome` or `--desktop kde`.",
        ))
    }
}

pub(crate) fn open(kind: DesktopKind, tools: &DesktopTools) -> Box<dyn Desktop + '_> {
    match kind {
        DesktopKind::Gnome => Box::new(gnome::Gnome { tools }),
        DesktopKind::Kde => Box::new(kde::Kde { tools }),
        DesktopKind::Macos => Box::new(macos::Macos { tools }),
        DesktopKind::Windows => Box::new(windows::Windows { tools }),
    }
}

//! Reads and writes each kind of settings file as one kind of table.

mod lines;
mod table;
mod xml;

use serde::{Deserialize, Serialize};

pub use table::Table;
pub(crate) use table::{items_of, text_of};

/// The one key of the table that a script is held as.
pub(crate) const SCRIPT_KEY: &str = "text";

/// How a settings file is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    /// npm's `key=value`.
    Npmrc,
    /// The first Yarn's `key "value"`.
    Yarnrc,
    /// pip's sections of `key = value`.
    PipConf,
    /// Java's and Go's `key=value`.
    Properties,
    /// TOML.
    Toml,
    /// YAML.
    Yaml,
    /// Maven's `settings.xml`, or a `pom.xml`.
    MavenXml,
    /// One of Gradle's scripts.
    Script,
}

impl Format {
    /// Errors are not passed on, because they quote the file, which may hold a secret.
    pub(crate) fn parse(self, text: &str) -> Option<Table> {
        let text = text.trim_start_matches('\u{feff}');
        if text.contains('\0') {
            return None;
        }
        match self {
            _ if text.trim().is_empty() => Some(Table::new()),
            Self::Npmrc => Some(lines::parse_npmrc(text)),
            Self::Yarnrc => Some(lines::parse_yarnrc(text)),
            Self::PipConf => Some(lines::parse_pip_conf(text)),
            Self::Properties => Some(lines::parse_properties(text)),
            Self::Toml => toml::from_str(text).ok(),
            Self::Yaml => {
                serde_saphyr::from_str::<Option<Table>>(text).ok().map(Option::unwrap_or_default)
            }
            Self::MavenXml => xml::parse(text),
            Self::Script => Some(Table::from_iter([(SCRIPT_KEY.into(), text.into())])),
        }
    }

    /// It is `None` if the format cannot hold one of the values.
    pub(crate) fn render(self, table: &Table) -> Option<String> {
        match self {
            Self::Npmrc | Self::Properties => Some(lines::render_pairs(table)),
            Self::Yarnrc => Some(lines::render_yarnrc(table)),
            Self::PipConf => Some(lines::render_pip_conf(table)),
            Self::Toml => toml::to_string(table).ok(),
            Self::Yaml => {
                let options = serde_saphyr::ser_options! { compact_list_indent: false };
                serde_saphyr::to_string_with_options(table, options).ok()
            }
            Self::MavenXml => Some(xml::render(table)),
            Self::Script => Some(table.get(SCRIPT_KEY).map(text_of).unwrap_or_default()),
        }
    }
}

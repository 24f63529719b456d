//! Parses a profile's paths, which must stay within the directory that they start from.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use serde::de::Error;
use serde::{Deserialize, Deserializer};

pub(super) fn one<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
    parse(&String::deserialize(deserializer)?).map_err(D::Error::custom)
}

pub(super) fn list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<PathBuf>, D::Error> {
    let texts = Vec::<String>::deserialize(deserializer)?;
    texts.iter().map(|text| parse(text).map_err(D::Error::custom)).collect()
}

pub(super) fn keys<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<PathBuf, String>, D::Error> {
    let mut table = BTreeMap::new();
    for (path, text) in BTreeMap::<String, String>::deserialize(deserializer)? {
        table.insert(parse(&path).map_err(D::Error::custom)?, text);
    }
    Ok(table)
}

/// Takes `.agent/skills`, and `~/.agent/skills` too.
fn parse(text: &str) -> Result<PathBuf, String> {
    let path = Path::new(text.strip_prefix("~/").unwrap_or(text));
    let stays_within = path.components().all(|part| matches!(part, Component::Normal(_)));
    if stays_within && path.file_name().is_some() && text != "~" && !text.contains('\0') {
        return Ok(path.components().collect());
    }
    Err(format!(
        "{text:?} is not a path within the home directory, such as \".agent/skills\". Grant any \
         other in `[agent.filesystem]`"
    ))
}

//! Turns the values of one document into merged values that remember where they came from.

use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

use records::{HostPattern, Refusal};

use super::labels::Labels;
use crate::config::List;
use crate::paths::{PathError, RelativePaths};
use crate::pattern::{self, Purpose};
use crate::schema::{self, Located};
use crate::values::PlainText;
use crate::{Document, Layer, Name, PathBases, PathPattern, Sourced};

/// The remedy for something that the repo layer may not set.
pub(super) const MOVE_TO_LOCAL: &str = "Move it to airlock.local.toml, or to the global config.";

/// One document, with what is needed to interpret it.
pub(super) struct LayerReader<'a> {
    pub(super) document: &'a Document,
    pub(super) bases: &'a PathBases,
    pub(super) labels: &'a Labels,
}

impl LayerReader<'_> {
    pub(super) fn layer(&self) -> Layer {
        self.document.layer
    }

    /// Gives `value` the origin of `source`, from which it was made.
    pub(super) fn sourced<S, T>(&self, source: &Located<S>, value: T) -> Sourced<T> {
        Sourced { value, origin: self.document.origin(source) }
    }

    /// A refusal that points at `source` in the file.
    pub(super) fn invalid<T>(
        &self,
        source: &Located<T>,
        cause: impl Display,
        remedy: impl Display,
    ) -> Refusal {
        self.document.origin(source).invalid(cause, remedy)
    }

    pub(super) fn invalid_path(&self, source: &Located<PlainText>, error: PathError) -> Refusal {
        self.invalid(source, error.cause, error.remedy)
    }

    /// Refuses if this is the repo layer and it sets `key`, which only the user's own layers may.
    pub(super) fn refuse_in_repo_layer<T>(
        &self,
        key: &str,
        value: Option<&Located<T>>,
    ) -> Result<(), Refusal> {
        match value {
            Some(value) if self.layer() == Layer::Repo => {
                let cause = format!("`{key}` belongs to the global or local layer only");
                Err(self.invalid(value, cause, MOVE_TO_LOCAL))
            }
            _ => Ok(()),
        }
    }

    /// Replaces `merged` if this layer has a value.
    pub(super) fn merge_scalar<T: Clone>(
        &self,
        merged: &mut Option<Sourced<T>>,
        value: &Option<Located<T>>,
    ) {
        if let Some(value) = value {
            *merged = Some(self.document.sourced(value));
        }
    }

    /// A note for the user, if this layer's tool, server or snapshot has replaced a lower layer's.
    pub(super) fn shadowing_note<T>(
        &self,
        kind: &str,
        name: &Name,
        shadowed: Option<Sourced<T>>,
    ) -> Option<String> {
        let lower = shadowed?.origin.layer();
        Some(format!("the {} layer's {kind} `{name}` shadows the {lower} one", self.layer()))
    }

    pub(super) fn hosts(&self, list: &schema::HostList) -> List<HostPattern> {
        items(list).map(|host| self.sourced(host, host.value.0.clone())).collect()
    }

    /// Makes a path of this layer absolute. The global layer serves every project, so it may not
    /// have relative ones.
    pub(super) fn absolute(&self, path: &str) -> Result<PathBuf, PathError> {
        let relative = match self.layer() {
            Layer::Global => RelativePaths::Refused,
            _ => RelativePaths::FromRoot,
        };
        self.bases.absolute(path, relative)
    }

    pub(super) fn path(&self, path: &Located<PlainText>) -> Result<Sourced<PathBuf>, Refusal> {
        match self.absolute(path.value.as_str()) {
            Ok(absolute) => Ok(self.sourced(path, absolute)),
            Err(error) => Err(self.invalid_path(path, error)),
        }
    }

    pub(super) fn paths(&self, list: &schema::List<PlainText>) -> Result<List<PathBuf>, Refusal> {
        items(list).map(|path| self.path(path)).collect()
    }

    /// Each pattern that the items of `list` stand for. One item may give two.
    pub(super) fn patterns(
        &self,
        list: &schema::List<PlainText>,
        purpose: Purpose,
    ) -> Result<List<PathPattern>, Refusal> {
        let mut patterns = Vec::new();
        for item in items(list) {
            let readings = pattern::read(item.value.as_str(), purpose, self.layer(), self.bases)
                .map_err(|error| self.invalid_path(item, error))?;
            for pattern in readings {
                patterns.push(self.sourced(item, pattern));
            }
        }
        Ok(patterns)
    }
}

/// The items of a list, which has none if its key is absent.
pub(super) fn items<T>(list: &schema::List<T>) -> impl Iterator<Item = &Located<T>> {
    list.iter().flatten()
}

/// The items of a list, as strings.
pub(super) fn texts<T: ToString>(list: &schema::List<T>) -> Vec<String> {
    items(list).map(|item| item.value.to_string()).collect()
}

/// The values of a list, without their origins.
pub(super) fn values<T>(list: List<T>) -> Vec<T> {
    list.into_iter().map(|item| item.value).collect()
}

/// Whether a switch is present and true.
pub(super) fn is_on(switch: &Option<Located<bool>>) -> bool {
    switch.as_ref().is_some_and(|switch| switch.value)
}

pub(super) fn seconds(count: impl Into<u32>) -> Duration {
    Duration::from_secs(count.into().into())
}

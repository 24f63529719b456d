//! The values that one secret has had. Old ones are kept so that they stay masked after a refresh.

use std::collections::{BTreeMap, VecDeque};
use std::iter;
use std::time::Instant;

use tracing::debug;

use super::spec::SecretSpec;
use crate::source::{FetchError, Prompting};
use crate::value::SecretValue;

/// How many versions of one secret stay masked.
const MAX_VERSIONS: usize = 256;
/// How many bytes those versions may have between them.
const MAX_TOTAL_SIZE: usize = 256 << 10;

/// The result of one fetch.
#[derive(Debug)]
pub(super) struct Version {
    pub(super) whole: SecretValue,
    /// The fields that the spec asks for, by JSON pointer.
    pub(super) fields: BTreeMap<String, SecretValue>,
}

impl Version {
    /// Fetches the secret from its source, and logs how that went.
    pub(super) fn fetch(spec: &SecretSpec, prompting: Prompting) -> Result<Self, FetchError> {
        let started = Instant::now();
        let fetched = spec.source.fetch(prompting).and_then(|whole| Self::with_fields(whole, spec));
        debug!(
            name = spec.label,
            source = spec.source.kind(),
            elapsed = ?started.elapsed(),
            error = fetched.as_ref().err().map(|error| &error.cause),
            "{} a secret",
            if fetched.is_ok() { "fetched" } else { "could not fetch" },
        );
        fetched
    }

    fn with_fields(whole: SecretValue, spec: &SecretSpec) -> Result<Self, FetchError> {
        let mut fields = BTreeMap::new();
        for pointer in &spec.fields {
            fields.insert(pointer.clone(), whole.field(pointer)?);
        }
        Ok(Self { whole, fields })
    }

    /// The field at a JSON pointer, or with `None` the whole value.
    pub(super) fn get(&self, field: Option<&str>) -> Option<&SecretValue> {
        match field {
            Some(pointer) => self.fields.get(pointer),
            None => Some(&self.whole),
        }
    }
}

/// One secret's versions, and whether the newest can still be relied on.
#[derive(Debug)]
pub(super) struct History {
    /// The newest comes first.
    versions: VecDeque<Version>,
    /// Why the last refresh failed, if it did. The secret is then stale.
    pub(super) refresh_error: Option<FetchError>,
}

impl History {
    pub(super) fn new(first: Version) -> Self {
        Self { versions: VecDeque::from([first]), refresh_error: None }
    }

    pub(super) fn current(&self) -> Option<&Version> {
        self.versions.front()
    }

    /// Every value and field of every version.
    pub(super) fn values(&self) -> impl Iterator<Item = &SecretValue> {
        self.versions
            .iter()
            .flat_map(|version| iter::once(&version.whole).chain(version.fields.values()))
    }

    /// Records the result of a refresh, and returns whether there is a new value to mask.
    pub(super) fn update(&mut self, fetched: Result<Version, FetchError>) -> bool {
        let version = match fetched {
            Ok(version) => version,
            Err(error) => {
                self.refresh_error = Some(error);
                return false;
            }
        };
        self.refresh_error = None;

        // A value that was seen before moves to the front.
        let count_before = self.versions.len();
        self.versions.retain(|old| old.whole.expose() != version.whole.expose());
        let is_new = self.versions.len() == count_before;
        self.versions.push_front(version);

        self.forget_oldest();
        is_new
    }

    /// Drops the oldest versions until the rest are within the limits.
    fn forget_oldest(&mut self) {
        let mut total_size = 0;
        self.versions.retain(|version| {
            total_size += version.whole.expose().len();
            total_size <= MAX_TOTAL_SIZE
        });
        self.versions.truncate(MAX_VERSIONS);
    }
}

//! Checks that no sandbox could have chosen the code that a command runs.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use config_layers::{CommandLine, Config, Layer, Origin, PathBases, SecretSource};
use confine::{Found, Resolved};
use host_context::{HostContext, find_on_path, interpreter_in, interpreter_of};
use records::Refusal;
use store::{WritablePaths, real_path};

use super::named_files::{name_in_project, refuse_untrusted};
use super::vetted::{VettedCommand, VettedWord, with_prefix};
use super::words::{Role, Word, words_of};
use crate::anchors::{is_session_tmp, once_writable_places};

/// Stands in for an empty `PATH`, which would mean the working directory.
const FALLBACK_SEARCH_PATH: &str = "/usr/bin:/bin";

/// One layer's approved copies of project files, by their paths in the project.
type ApprovedCopies = BTreeMap<String, Vec<u8>>;

/// Vets commands against what sandboxes can write.
#[derive(Debug)]
pub struct Programs<'a> {
    bases: &'a PathBases,
    writable: &'a WritablePaths,
    copies: BTreeMap<Layer, &'a ApprovedCopies>,
    /// The real paths of the entries of `PATH` that no sandbox can write.
    safe_directories: Vec<PathBuf>,
}

/// `PATH`, less each entry that any sandbox has been able to write. It needs no config.
pub fn safe_search_path(host: &HostContext) -> Result<OsString, Refusal> {
    Ok(join_search_path(&safe_directories(host, &ever_writable(host)?)))
}

/// What any sandbox has been able to write. It needs no config.
pub fn ever_writable(host: &HostContext) -> Result<WritablePaths, Refusal> {
    Ok(WritablePaths::default().with_other_sessions(once_writable_places(host)?))
}

impl<'a> Programs<'a> {
    pub(crate) fn new(
        host: &HostContext,
        bases: &'a PathBases,
        writable: &'a WritablePaths,
        copies: BTreeMap<Layer, &'a ApprovedCopies>,
    ) -> Self {
        Self { bases, writable, copies, safe_directories: safe_directories(host, writable) }
    }

    /// `PATH`, less every entry that a sandbox can write.
    pub fn search_path(&self) -> OsString {
        join_search_path(&self.safe_directories)
    }

    /// Vets each word of a command that the config has at `origin`.
    ///
    /// A program that is not installed is left as its name, and fails when it is run.
    pub fn vet(
        &self,
        command: &CommandLine,
        origin: &Origin,
    ) -> Result<VettedCommand<'a>, Refusal> {
        let mut words = Vec::new();
        for word in words_of(command) {
            words.push(self.vet_word(&word, origin)?);
        }
        Ok(VettedCommand { words })
    }

    /// Refuses a config in which some command could not be trusted, even once it is approved.
    pub(crate) fn check_all(&self, config: &Config) -> Result<(), Refusal> {
        for secret in config.secrets.values() {
            if let SecretSource::Command { command, .. } = &secret.value.source {
                self.vet(command, &secret.origin)?;
            }
        }
        for tool in config.tools.values() {
            self.vet(&tool.value.command, &tool.origin)?;
        }
        for server in config.mcp.values() {
            if let Some(command) = &server.value.command {
                self.vet(command, &server.origin)?;
            }
        }
        Ok(())
    }

    fn vet_word(&self, word: &Word<'_>, origin: &Origin) -> Result<VettedWord<'a>, Refusal> {
        let prefix = word.prefix.to_owned();
        if let Some((name, bytes)) = self.approved_copy(word, origin) {
            self.check_interpreter(word, interpreter_in(bytes, &self.safe_directories), origin)?;
            return Ok(VettedWord::ApprovedCopy { prefix, name, bytes });
        }

        let unchanged = VettedWord::Text(format!("{prefix}{}", word.rest).into());
        let Some(path) = self.path_of(word, origin) else { return Ok(unchanged) };
        self.check_not_writable(word, &path, origin)?;

        if word.role != Role::Argument {
            // Links are resolved only in the directory, because some programs behave according to
            // the name by which they are called.
            let directory = path.parent().map(real_path).unwrap_or_default();
            let path = directory.join(path.file_name().unwrap_or_default());
            Ok(VettedWord::InstalledCode { prefix, path })
        } else if word.rest.starts_with("~/") {
            Ok(VettedWord::Text(with_prefix(&prefix, &path)))
        } else {
            Ok(unchanged)
        }
    }

    /// The name and bytes of the file that `word` names, if it was approved with the word's layer.
    fn approved_copy(&self, word: &Word<'_>, origin: &Origin) -> Option<(&'a String, &'a Vec<u8>)> {
        if word.role == Role::ProgramName {
            return None;
        }
        let copies = self.copies.get(&origin.layer())?;
        copies.get_key_value(&name_in_project(word, self.bases)?)
    }

    /// The path on the host that `word` would name, if it can name one.
    fn path_of(&self, word: &Word<'_>, origin: &Origin) -> Option<PathBuf> {
        match word.role {
            Role::ProgramName => find_on_path(word.rest.as_ref(), &self.safe_directories),
            // The `token` in the user's own `gh auth token` is not the project's file of that name.
            Role::Argument if word.is_relative() && origin.layer() == Layer::Global => None,
            Role::Code | Role::Argument => Some(word.path(self.bases)),
        }
    }

    /// Refuses if a sandbox can write or redirect `path`, or the interpreter of the script there.
    fn check_not_writable(
        &self,
        word: &Word<'_>,
        path: &Path,
        origin: &Origin,
    ) -> Result<(), Refusal> {
        let Ok(place) = confine::resolve(path) else { return Ok(()) };
        if word.role == Role::Argument && place.found != Found::File {
            return Ok(());
        }
        if let Some(writable_place) = self.writable.controlling_path(&place) {
            let problem = self.describe_influence(&place, writable_place);
            return Err(refuse_untrusted(origin, word, &problem));
        }
        self.check_interpreter(word, interpreter_of(&place.real, &self.safe_directories), origin)
    }

    /// Refuses if `word` is code, and a sandbox can write the program on its `#!` line.
    fn check_interpreter(
        &self,
        word: &Word<'_>,
        interpreter: Option<PathBuf>,
        origin: &Origin,
    ) -> Result<(), Refusal> {
        if word.role != Role::Argument
            && let Some(interpreter) = interpreter
            && let Ok(place) = confine::resolve(&self.bases.root.join(interpreter))
            && self.writable.controlling_path(&place).is_some()
        {
            let problem = format!("runs {:?}, which a sandbox can write", place.real);
            return Err(refuse_untrusted(origin, word, &problem));
        }
        Ok(())
    }

    /// Says how a sandbox that can write `writable_place` could choose what is at `place`.
    fn describe_influence(&self, place: &Resolved, writable_place: &Path) -> String {
        let shown = if writable_place == self.bases.root {
            "the project".into()
        } else {
            self.bases.display_path(writable_place)
        };
        match place.found {
            Found::Missing => format!("does not exist, and a sandbox could create it in {shown}"),
            Found::Directory => format!("is a directory that a sandbox can write, in {shown}"),
            _ => format!("is reached through {shown}, which a sandbox can write"),
        }
    }
}

/// The real path of each directory on `PATH` that no sandbox can write or redirect.
fn safe_directories(host: &HostContext, writable: &WritablePaths) -> Vec<PathBuf> {
    let runtime = real_path(&host.app_dirs.runtime);
    let mut directories = Vec::new();
    for entry in host.search_path() {
        let Ok(place) = confine::resolve(&entry) else { continue };
        // A daemon's directory on PATH holds links back to the broker, and not the tools.
        let is_airlocks = place.real.starts_with(&runtime) || is_session_tmp(&place.real);
        if place.found == Found::Directory
            && writable.controlling_path(&place).is_none()
            && !is_airlocks
        {
            directories.push(place.real);
        }
    }
    directories
}

fn join_search_path(directories: &[PathBuf]) -> OsString {
    match std::env::join_paths(directories) {
        Ok(joined) if !joined.is_empty() => joined,
        _ => FALLBACK_SEARCH_PATH.into(),
    }
}

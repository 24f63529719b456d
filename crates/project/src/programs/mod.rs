//! What a configured command runs: approved copies of project files, and otherwise only what no
//! sandbox can write.

mod vetted;
mod words;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use config_layers::{
    Bases, CommandLine, Config, Document, Layer, Origin, PathPattern, SecretSource, Sourced,
};
use confine::{Found, Resolved};
use host_context::{HostContext, find_on_path, interpreter_in, interpreter_of};
use records::{Code, Refusal};
use store::{Links, ReadError, ReadOnce, Writable, real_path};
use trust_ledger::MAX_PROGRAMS_SIZE;

use self::vetted::Piece;
pub use self::vetted::Vetted;
pub use self::words::code_in;
use self::words::{Role, Word};
pub(crate) use self::words::{is_interpreter, runs_inline_code};
use super::ByLayer;

/// Reads each project file that the document's commands name, by its path in the project.
pub(super) fn read_named(
    document: &Document,
    bases: &Bases,
    hide: &[Sourced<PathPattern>],
) -> Result<BTreeMap<String, ReadOnce>, Refusal> {
    let (mut files, mut room) = (BTreeMap::new(), MAX_PROGRAMS_SIZE);
    for Sourced { value: command, origin } in document.commands() {
        for word in words::of(&command).iter().filter(|word| word.role != Role::Name) {
            let Some((name, real)) = project_file(word, bases) else { continue };
            if files.contains_key(&name) {
                continue;
            } else if hide.iter().any(|pattern| pattern.value.covers(&real)) {
                let cause = format!(
                    "{:?} is hidden, and approval would show it and keep a copy",
                    word.rest
                );
                let remedy = "To take a secret from it, use `source = \"file\"`.";
                return Err(origin.refuse(Code::ProgramUntrusted, cause, remedy));
            }
            match ReadOnce::open(&real, Links::Refuse, room) {
                Ok(Some(file)) => {
                    room -= file.bytes().len();
                    files.insert(name, file);
                }
                Ok(None) => {}
                Err(ReadError::TooLarge(_)) => {
                    let cause = "the project files that these commands name exceed 64 MiB";
                    let remedy = "Install large programs outside the project.";
                    return Err(origin.refuse(Code::LimitExceeded, cause, remedy));
                }
                Err(error) => {
                    return Err(untrusted(&origin, word, format!("cannot be read: {error}")));
                }
            }
        }
    }
    Ok(files)
}

/// The word as a plain path from the root, and its real path, if it names a file in the project.
///
/// Copies go by the spelling, so pointing a link at another approved file is a change too.
fn project_file(word: &Word<'_>, bases: &Bases) -> Option<(String, PathBuf)> {
    let name = name_in_project(word, bases)?;
    let place = confine::resolve(&word.path(bases)).ok()?;
    (place.found == Found::File && place.real.starts_with(&bases.root))
        .then_some((name, place.real))
}

fn name_in_project(word: &Word<'_>, bases: &Bases) -> Option<String> {
    let path = word.path(bases);
    let relative: PathBuf = path.strip_prefix(&bases.root).ok()?.components().collect();
    let plain = relative.components().all(|part| matches!(part, Component::Normal(_)));
    plain.then(|| relative.to_str().map(str::to_owned))?
}

/// Vets commands against what sandboxes can write.
#[derive(Debug)]
pub struct Programs<'a> {
    bases: &'a Bases,
    writable: &'a Writable,
    /// Each layer's copies of project files.
    copies: ByLayer<&'a BTreeMap<String, Vec<u8>>>,
    /// Real paths.
    directories: Vec<PathBuf>,
}

impl<'a> Programs<'a> {
    pub(super) fn new(
        caller: &HostContext,
        bases: &'a Bases,
        writable: &'a Writable,
        copies: ByLayer<&'a BTreeMap<String, Vec<u8>>>,
    ) -> Self {
        // A daemon's directory on PATH holds links back to the broker, and not the tools.
        let runtime = real_path(&caller.app_dirs.runtime);
        let beyond_reach = |place: &Resolved| {
            let ours = place.real.starts_with(&runtime) || super::is_session_tmp(&place.real);
            place.found == Found::Directory && writable.influence(place).is_none() && !ours
        };
        let places =
            caller.search_path().into_iter().filter_map(|entry| confine::resolve(&entry).ok());
        let directories = places.filter(beyond_reach).map(|place| place.real).collect();
        Self { bases, writable, copies, directories }
    }

    /// `PATH`, less every entry that a sandbox can write. An empty one would mean "here".
    pub fn search_path(&self) -> OsString {
        let joined = std::env::join_paths(&self.directories).ok().filter(|path| !path.is_empty());
        joined.unwrap_or_else(|| "/usr/bin:/bin".into())
    }

    /// Refuses a config in which some command could not be trusted, even once it is approved.
    pub(super) fn check(&self, config: &Config) -> Result<(), Refusal> {
        let secrets = config.secrets.values().filter_map(|secret| match &secret.value.source {
            SecretSource::Command { command, .. } => Some((command, &secret.origin)),
            _ => None,
        });
        let tools = config.tools.values().map(|tool| (&tool.value.command, &tool.origin));
        let servers = (config.mcp.values())
            .filter_map(|server| Some((server.value.command.as_ref()?, &server.origin)));
        let mut commands = secrets.chain(tools).chain(servers);
        commands.try_for_each(|(command, origin)| self.vet(command, origin).map(drop))
    }

    /// A program that is not installed is left as its name, and fails when it is run.
    pub fn vet(&self, command: &CommandLine, origin: &Origin) -> Result<Vetted<'a>, Refusal> {
        let words = words::of(command);
        words.iter().map(|word| self.vet_word(word, origin)).collect::<Result<_, _>>().map(Vetted)
    }

    fn vet_word(&self, word: &Word<'_>, origin: &Origin) -> Result<Piece<'a>, Refusal> {
        let prefix = word.prefix.to_owned();
        let copies = self.copies.get(&origin.layer()).filter(|_| word.role != Role::Name);
        let name = name_in_project(word, self.bases);
        if let Some((name, bytes)) =
            copies.zip(name).and_then(|(all, name)| all.get_key_value(&name))
        {
            self.check_interpreter(word, interpreter_in(bytes, &self.directories), origin)?;
            return Ok(Piece::Copy { prefix, name, bytes });
        }
        let path = match word.role {
            Role::Name => find_on_path(word.rest.as_ref(), &self.directories),
            // The user's own `token` is not the project's file of that name.
            Role::Argument if word.is_relative() && origin.layer() == Layer::Global => None,
            Role::Code | Role::Argument => Some(word.path(self.bases)),
        };
        let place = path.as_ref().and_then(|path| confine::resolve(path).ok());
        let place = place.filter(|place| word.role != Role::Argument || place.found == Found::File);
        if let Some(place) = &place {
            if let Some(holder) = self.writable.influence(place) {
                return Err(untrusted(origin, word, self.describe(place, holder)));
            }
            self.check_interpreter(word, interpreter_of(&place.real, &self.directories), origin)?;
        }
        Ok(match path {
            // Its own name stays, because some programs behave as they are called.
            Some(path) if word.role != Role::Argument => {
                let directory = path.parent().map(real_path).unwrap_or_default();
                Piece::Code { prefix, path: directory.join(path.file_name().unwrap_or_default()) }
            }
            Some(path) if word.rest.starts_with("~/") => {
                Piece::Text([prefix.as_ref(), path.as_os_str()].into_iter().collect())
            }
            _ => Piece::Text((prefix + word.rest).into()),
        })
    }

    fn check_interpreter(
        &self,
        word: &Word<'_>,
        interpreter: Option<PathBuf>,
        origin: &Origin,
    ) -> Result<(), Refusal> {
        let interpreter = interpreter.filter(|_| word.role != Role::Argument);
        match interpreter.and_then(|path| confine::resolve(&self.bases.root.join(path)).ok()) {
            Some(place) if self.writable.influence(&place).is_some() => Err(untrusted(
                origin,
                word,
                format!("runs {:?}, which a sandbox can write", place.real),
            )),
            _ => Ok(()),
        }
    }

    fn describe(&self, place: &Resolved, holder: &Path) -> String {
        let is_root = holder == self.bases.root;
        let holder = if is_root { "the project".into() } else { self.bases.show(holder) };
        match place.found {
            Found::Missing => format!("does not exist, and a sandbox could create it in {holder}"),
            Found::Directory => format!("is a directory that a sandbox can write, in {holder}"),
            _ => format!("is reached through {holder}, which a sandbox can write"),
        }
    }
}

fn untrusted(origin: &Origin, word: &Word<'_>, problem: String) -> Refusal {
    let remedy = "Install it where no sandbox can write, or name a file of the project by its \
                  plain path, in a project layer, so that it is approved with the config.";
    origin.refuse(Code::ProgramUntrusted, format!("{:?} {problem}", word.rest), remedy)
}

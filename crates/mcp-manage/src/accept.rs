//! Shows what a server has changed, and pins it.

use std::path::Path;

use config_layers::Name;
use host_context::HostContext;
use pins_tofu::{Definition, Held, PinFile, Scope, ServerId};
use records::{Code, Refusal, escape};
use store::StoredPath;

use super::registry::Record;
use project::{Project, Selection};

/// The pins that a name stands for, and what they held when the user was shown them.
#[derive(Debug)]
pub struct Acceptance {
    files: Vec<PinFile>,
    shown: Vec<(PinFile, ServerId, Vec<Held>)>,
}

impl Acceptance {
    /// Finds the pins of `name`, which may also be the client's name for the server. Those that hold
    /// in this project come first; with none, those of any project count.
    pub fn find(caller: &HostContext, selection: &Selection, name: &Name) -> Result<Self, Refusal> {
        let root = Project::root(caller, selection)?;
        let is_named = |file: &PinFile| {
            file.name() == name.as_str()
                || Record::load(&caller.app_dirs, file.name())
                    .ok()
                    .flatten()
                    .is_some_and(|it| it.label == name.as_str())
        };
        let named: Vec<_> = PinFile::all(&super::pins_directory(&caller.app_dirs))?
            .into_iter()
            .filter(is_named)
            .collect();
        let here: Vec<_> = named.iter().filter(|file| holds_in(file, &root)).cloned().collect();
        let files = if here.is_empty() { named } else { here };
        if files.is_empty() {
            return Err(Refusal::new(
                Code::Usage,
                format!("{name} has no pins"),
                "`airlock mcp status` lists those that there are.",
            ));
        }
        Ok(Self { files, shown: Vec::new() })
    }

    /// A diff of each held definition, escaped. [`accept`](Self::accept) pins exactly these.
    pub fn show(&mut self) -> Result<Vec<String>, Refusal> {
        let mut lines = Vec::new();
        for file in &self.files {
            let Some((id, pins)) = file.read()? else { continue };
            let held = pins.held();
            for Held { kind, name, pinned, now, .. } in &held {
                let place = id.scope.root().map(|root| format!(" in {root:?}")).unwrap_or_default();
                let what = format!("{}{place}: {kind} {name}", id.name);
                let bytes = |definition| Definition::text(definition).as_bytes();
                let was = if pinned.is_some() { "pinned" } else { "nothing pinned" };
                lines.extend(trust_ledger::diff(
                    what.trim_end(),
                    (was, pinned.as_ref().map(bytes)),
                    ("now", Some(bytes(now))),
                ));
                lines.extend(
                    now.has_hidden_text().then(|| {
                        escape("warning: it has hidden characters, shown above as escapes")
                    }),
                );
            }
            self.shown.push((file.clone(), id, held));
        }
        Ok(lines)
    }

    /// Pins what was shown.
    pub fn accept(self) -> Result<(), Refusal> {
        self.shown.iter().try_for_each(|(file, id, held)| {
            file.update(id, |pins| held.iter().for_each(|it| pins.accept(it))).map(drop)
        })
    }

    /// Deletes the pins, so that the server's next use is its first.
    pub fn forget(self) -> Result<(), Refusal> {
        self.files.iter().try_for_each(PinFile::forget)
    }
}

fn holds_in(file: &PinFile, root: &Path) -> bool {
    let scopes = [
        Scope::User,
        Scope::Project(StoredPath(root.into())),
        Scope::Sandbox(StoredPath(root.into())),
    ];
    scopes.into_iter().any(|scope| file.is_of(&ServerId { name: file.name().into(), scope }))
}

//! `airlock mcp accept`: shows the definitions that a server has changed, and pins them.

use std::path::Path;

use config_layers::Name;
use host_context::HostContext;
use pins_tofu::{HeldDefinition, PinFile, Scope, ServerId};
use project::{Project, Selection};
use records::{Code, Refusal, escape};
use store::{AppDirs, StoredPath};
use trust_ledger::{DiffSide, unified_diff};

use crate::stored::pins_directory;
use crate::wrap_record::WrapRecord;

/// The pins that a server's name stands for, and what the user has been shown of them.
#[derive(Debug)]
pub struct Acceptance {
    files: Vec<PinFile>,
    shown: Vec<ShownChanges>,
}

/// The definitions that one file of pins held back when the user was shown them.
#[derive(Debug)]
struct ShownChanges {
    file: PinFile,
    server: ServerId,
    held: Vec<HeldDefinition>,
}

impl Acceptance {
    /// Finds the pins of `name`, which may also be the client's name for the server.
    ///
    /// It takes those that apply in this project. If there are none, it takes those of any project.
    pub fn find(host: &HostContext, selection: &Selection, name: &Name) -> Result<Self, Refusal> {
        let root = Project::root(host, selection)?;
        let mut files = PinFile::all(&pins_directory(&host.app_dirs))?;
        files.retain(|file| has_name(file, name, &host.app_dirs));
        if files.iter().any(|file| applies_in(file, &root)) {
            files.retain(|file| applies_in(file, &root));
        }
        if files.is_empty() {
            let remedy = "`airlock mcp status` lists those that there are.";
            return Err(Refusal::new(Code::Usage, format!("{name} has no pins"), remedy));
        }
        Ok(Self { files, shown: Vec::new() })
    }

    /// A diff of each held definition, escaped. [`accept`](Self::accept) pins exactly these.
    pub fn show(&mut self) -> Result<Vec<String>, Refusal> {
        let mut lines = Vec::new();
        for file in &self.files {
            let Some((server, pins)) = file.read()? else { continue };
            let held = pins.held();
            for change in &held {
                lines.extend(describe_change(&server, change));
            }
            self.shown.push(ShownChanges { file: file.clone(), server, held });
        }
        Ok(lines)
    }

    /// Pins what was shown.
    pub fn accept(self) -> Result<(), Refusal> {
        for ShownChanges { file, server, held } in &self.shown {
            file.update(server, |pins| {
                for change in held {
                    pins.accept(change);
                }
            })?;
            tracing::debug!(server = server.name, count = held.len(), "pinned held definitions");
        }
        Ok(())
    }

    /// Deletes the pins, so that the server's next use is its first.
    pub fn forget(self) -> Result<(), Refusal> {
        for file in &self.files {
            file.forget()?;
        }
        Ok(())
    }
}

/// Whether Airlock, or the client, calls the server of these pins `name`.
fn has_name(file: &PinFile, name: &Name, app_dirs: &AppDirs) -> bool {
    file.name() == name.as_str()
        || WrapRecord::load_if_readable(app_dirs, file.name())
            .is_some_and(|record| record.label == name.as_str())
}

/// Whether a server that starts in the project at `root` may use these pins.
fn applies_in(file: &PinFile, root: &Path) -> bool {
    let root = StoredPath(root.into());
    let scopes = [Scope::User, Scope::Project(root.clone()), Scope::Sandbox(root)];
    scopes.into_iter().any(|scope| file.is_of(&ServerId { name: file.name().into(), scope }))
}

/// The diff from a pinned definition to the one that the server offers now, escaped.
fn describe_change(server: &ServerId, change: &HeldDefinition) -> Vec<String> {
    let HeldDefinition { kind, name, pinned, current, .. } = change;
    let in_project = match server.scope.root() {
        Some(root) => format!(" in {root:?}"),
        None => String::new(),
    };
    let title = format!("{}{in_project}: {kind} {name}", server.name);
    let before = match pinned {
        Some(pinned) => DiffSide { label: "pinned", bytes: Some(pinned.text().as_bytes()) },
        None => DiffSide { label: "nothing pinned", bytes: None },
    };
    let after = DiffSide { label: "now", bytes: Some(current.text().as_bytes()) };

    let mut lines = unified_diff(title.trim_end(), before, after);
    if current.has_hidden_text() {
        lines.push(escape("warning: it has hidden characters, shown above as escapes"));
    }
    lines
}

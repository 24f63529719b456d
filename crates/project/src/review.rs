//! What the user is shown before approving: the bytes that changed, and what that means.

use std::collections::BTreeMap;
use std::path::Path;

use config_layers::{Config, Document, Layer, PolicyChange};
use records::{Code, Refusal, escape};
use store::real_path;
use trust_ledger::{Approved, DiffScope, Pending};

use crate::layers::Project;
use crate::ledger_check::LedgerVerdicts;
use crate::programs::Programs;
use crate::root::{self, LOCAL_FILE, REPO_FILE, exists};
use crate::{anchors, warnings};

/// How much of a diff a refusal shows. `airlock trust` shows all of it.
const MAX_LINES_IN_REFUSAL: usize = 120;
const MAX_WIDTH_IN_REFUSAL: usize = 400;

/// Changes that await approval. It holds the bytes that it shows, and approves only those.
#[derive(Debug)]
pub struct Review<'a> {
    project: &'a Project,
    approved: BTreeMap<Layer, Approved>,
    pending: BTreeMap<Layer, Pending>,
    /// The config that approval would put into effect.
    config: Result<Config, Refusal>,
    /// What approval would do to the project root, if that widens anything.
    root_widening: Option<String>,
}

impl Project {
    /// What to show the user before they approve. It is `None` if all is approved already.
    pub fn review(&self) -> Result<Option<Review<'_>>, Refusal> {
        let config = self.preview()?;
        anchors::check_root(&self.host, &self.bases, Some(&config))?;
        let verdicts = self.check_ledger(Some(&config))?;
        if verdicts.pending.is_empty() {
            return Ok(None);
        }
        Review::new(self, verdicts, Ok(config)).map(Some)
    }
}

impl<'a> Review<'a> {
    pub(crate) fn new(
        project: &'a Project,
        verdicts: LedgerVerdicts,
        config: Result<Config, Refusal>,
    ) -> Result<Self, Refusal> {
        let LedgerVerdicts { approved, pending } = verdicts;
        let root_widening = describe_root_widening(project)?;
        Ok(Self { project, approved, pending, config, root_widening })
    }

    /// The whole review, escaped. The effect and the warnings follow the diff, so that they stand
    /// nearest to the question.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = vec![escape(&format!("In {:?}:", self.project.bases.root))];
        for pending in self.pending.values() {
            lines.extend(pending.diff_lines(DiffScope::AllPrograms));
        }
        lines.extend(self.effect());
        lines
    }

    /// Refuses what no approval could make safe.
    pub fn check(&self) -> Result<(), Refusal> {
        let config = self.config.as_ref().map_err(Refusal::clone)?;
        let Project { host, bases, .. } = self.project;
        let writable = anchors::writable_places(host, bases, config)?;
        for grant in &config.all_grants() {
            writable.resolve_safely(grant)?;
        }

        let mut copies = BTreeMap::new();
        for (layer, approved) in &self.approved {
            copies.insert(*layer, approved.programs());
        }
        for (layer, pending) in &self.pending {
            copies.insert(*layer, pending.programs());
        }
        // A local file that awaits approval has only its own programs.
        let mut local_copies = BTreeMap::new();
        if let Some(shared) = self.project.shared_approval() {
            local_copies.clone_from(shared.programs());
            local_copies.extend(copies.remove(&Layer::Local).cloned().unwrap_or_default());
            copies.insert(Layer::Local, &local_copies);
        }
        Programs::new(host, bases, &writable, copies).check_all(config)
    }

    /// Records approval of the bytes that were shown.
    pub fn approve(self) -> Result<(), Refusal> {
        self.check()?;
        for (layer, pending) in &self.pending {
            self.project.ledger.approve(pending)?;
            tracing::debug!(%layer, "recorded an approval");
        }
        Ok(())
    }

    /// The refusal for going on without approval, with `remedy` and no diff.
    pub fn declined(&self, remedy: &str) -> Refusal {
        let summaries: Vec<_> = self.pending.values().map(Pending::summary).collect();
        let cause = format!("in {:?}, {}", self.project.bases.root, summaries.join(", and "));
        Refusal::new(Code::TrustUnapproved, cause, remedy)
    }

    /// The refusal for going on without approval, with the start of the diff and its effect.
    pub fn refusal(&self) -> Refusal {
        let mut diff = Vec::new();
        for pending in self.pending.values() {
            diff.extend(pending.diff_lines(DiffScope::ApprovedPrograms));
        }
        let mut detail = shortened(diff);
        detail.extend(shortened(self.effect()));
        detail.push(String::new());

        let remedy = "Review it with `airlock trust`, or leave it out with `--no-project-config`.";
        self.declined(remedy).with_detail(detail)
    }

    /// What approval would change in the policy, and then the warnings.
    fn effect(&self) -> Vec<String> {
        let config = match &self.config {
            Ok(config) => config,
            Err(refusal) => {
                return vec![String::new(), format!("It is not valid either: {}", refusal.cause())];
            }
        };
        let bases = &self.project.bases;
        let change = PolicyChange::between(&self.earlier_config(), config, bases);

        let mut programs = Vec::new();
        let mut warnings = Vec::new();
        for change in self.pending.values().flat_map(Pending::program_changes) {
            let name = change.name;
            programs.push(format!("{name} will run as it is now"));
            if change.is_binary {
                warnings.push(format!(
                    "{name} cannot be shown; approve it only if you know where it came from"
                ));
            }
        }
        warnings.extend(warnings::about(config, bases));
        warnings.extend(self.ledger_warnings(&change));

        let mut widenings = Vec::from_iter(self.root_widening.clone());
        widenings.extend(change.widenings);

        let mut lines = Vec::new();
        add_section(&mut lines, "Wider:", &widenings);
        add_section(&mut lines, "Programs:", &programs);
        add_section(&mut lines, "Changed:", &change.others);
        add_section(&mut lines, "Narrower:", &change.narrowings);
        if lines.is_empty() {
            lines.push(String::new());
            lines.push("In effect, nothing changes.".into());
        }
        add_section(&mut lines, "Warnings:", &warnings);
        lines
    }

    /// What the user might not expect approval to do, or to leave undone.
    fn ledger_warnings(&self, change: &PolicyChange) -> Vec<String> {
        let mut warnings = Vec::new();
        if !change.narrowings.is_empty()
            && self.pending.values().any(Pending::leaves_earlier_version_approved)
        {
            warnings.push(
                "the earlier version stays approved, for other branches, and an agent could put \
                 it back; to prevent that, run `airlock trust --revoke` and approve again"
                    .into(),
            );
        }
        for path in self.pending.values().filter_map(Pending::unreadable_record) {
            warnings.push(format!(
                "{path:?} cannot be read; approval renames it, and forgets what it approved"
            ));
        }
        warnings
    }

    /// The policy as it was last approved. Whatever of that no longer parses or merges is left out,
    /// so that all which takes its place is shown as a change.
    fn earlier_config(&self) -> Config {
        let mut documents = Vec::new();
        let mut earlier_versions = Vec::new();
        for file in &self.project.files {
            if let Some(pending) = self.pending.get(&file.layer) {
                if let Some(bytes) = pending.earlier_config()
                    && let Ok(document) = Document::parse(file.layer, &file.path, bytes)
                {
                    earlier_versions.push(document);
                }
            } else if let Ok(Some(unchanged)) = &file.document {
                documents.push(unchanged);
            }
        }
        documents.extend(&earlier_versions);

        let merged = self.project.merge_with_shared_layer(&documents);
        merged.or_else(|_| self.project.merge(&[])).unwrap_or_default()
    }
}

/// Adds a blank line, `heading` and the escaped `items`, unless there are none.
fn add_section(lines: &mut Vec<String>, heading: &str, items: &[String]) {
    if items.is_empty() {
        return;
    }
    lines.push(String::new());
    lines.push(heading.into());
    for item in items {
        lines.push(format!("  {}", escape(item)));
    }
}

/// Cuts `lines` down to what a refusal shows.
fn shortened(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > MAX_LINES_IN_REFUSAL {
        let left_out = lines.len() - MAX_LINES_IN_REFUSAL;
        lines.truncate(MAX_LINES_IN_REFUSAL);
        lines.push(format!("... and {left_out} more lines"));
    }
    for line in &mut lines {
        if line.len() > MAX_WIDTH_IN_REFUSAL {
            line.truncate(line.floor_char_boundary(MAX_WIDTH_IN_REFUSAL));
            line.push_str("...");
        }
    }
    lines
}

/// Says how approval would move the root, if the agent would gain by that.
///
/// A project's first file makes its directory the root, and deleting the last one undoes that.
fn describe_root_widening(project: &Project) -> Result<Option<String>, Refusal> {
    let Project { bases, files, ledger, .. } = project;
    let root = bases.root.as_path();
    let other = root_without_own_files(project)?;
    if root == other {
        return Ok(None);
    }

    let mut had_approved_file = false;
    for file in files {
        had_approved_file |= ledger.expects_file(&file.path)?;
    }
    let has_file = files.iter().any(|file| file.exists());
    let becomes_root = has_file && !had_approved_file;
    let stops_being_root = had_approved_file && !has_file;
    let other_has_rules = ledger.expects_file(&other.join(REPO_FILE))?
        || ledger.expects_file(&other.join(LOCAL_FILE))?;

    let widening = if becomes_root && other.starts_with(root) {
        format!("the agent may now write all of {root:?}, and not only {other:?}")
    } else if becomes_root && other_has_rules {
        format!("the rules of the project {other:?} no longer hold in this directory")
    } else if stops_being_root && root.starts_with(other) {
        format!("the agent may now write all of {other:?}, which becomes the root")
    } else {
        return Ok(None);
    };
    Ok(Some(widening))
}

/// Where the root would be if the present one had no project file.
fn root_without_own_files(project: &Project) -> Result<&Path, Refusal> {
    let Project { host, bases, ledger, .. } = project;
    let marks_root =
        |file: &Path| Ok(file.parent() != Some(&bases.root) && ledger.expects_file(file)?);
    let found = root::find(&host.directory, &real_path(&bases.home), exists, marks_root)?;
    Ok(found.path)
}

//! What the user is shown before approving: the bytes that changed, and what that means.

use config_layers::{Config, Document, PolicyChange};
use records::{Code, Refusal, escape};
use trust_ledger::{Approved, Pending};

use super::programs::Programs;
use super::{ByLayer, LOCAL_FILE, Project, REPO_FILE, warnings, writable};

/// How much of a diff a refusal shows. `trust` shows all of it.
const MAX_LINES_IN_REFUSAL: usize = 120;
const MAX_WIDTH_IN_REFUSAL: usize = 400;

/// Changes that await approval. It holds the bytes that it shows, and approves only those.
#[derive(Debug)]
pub struct Review<'a> {
    project: &'a Project,
    approved: ByLayer<Approved>,
    pending: ByLayer<Pending>,
    config: Result<Config, Refusal>,
    /// What approval would do to the project root, if that widens anything.
    move_of_root: Option<String>,
}

impl<'a> Review<'a> {
    pub(super) fn new(
        project: &'a Project,
        approved: ByLayer<Approved>,
        pending: ByLayer<Pending>,
        config: Result<Config, Refusal>,
    ) -> Result<Self, Refusal> {
        Ok(Self { project, approved, pending, config, move_of_root: move_of_root(project)? })
    }

    /// The diff, then its effect and the warnings, which so stand nearest the question. All escaped.
    pub fn lines(&self) -> Vec<String> {
        [
            vec![escape(&format!("In {:?}:", self.project.bases.root))],
            self.diff(true),
            self.effect(),
        ]
        .concat()
    }

    /// Refuses what no approval could make safe.
    pub fn check(&self) -> Result<(), Refusal> {
        let config = self.config.as_ref().map_err(Clone::clone)?;
        let Project { caller, bases, .. } = self.project;
        let writable = writable(caller, bases, config)?;
        config
            .all_grants()
            .iter()
            .try_for_each(|grant| writable.resolve_safely(grant).map(drop))?;
        let approved = self.approved.iter().map(|(layer, bytes)| (*layer, bytes.programs()));
        let pending = self.pending.iter().map(|(layer, bytes)| (*layer, bytes.programs()));
        Programs::new(caller, bases, &writable, approved.chain(pending).collect()).check(config)
    }

    /// Records approval of the bytes that were shown.
    pub fn approve(self) -> Result<(), Refusal> {
        self.check()?;
        self.pending.values().try_for_each(|pending| self.project.ledger.approve(pending))
    }

    /// The refusal for going on without approval, with `remedy` and no diff.
    pub fn declined(&self, remedy: &str) -> Refusal {
        let summaries: Vec<_> = self.pending.values().map(|pending| pending.summary()).collect();
        let cause = format!("in {:?}, {}", self.project.bases.root, summaries.join(", and "));
        Refusal::new(Code::TrustUnapproved, cause, remedy)
    }

    /// The refusal for going on without approval, with the start of the diff and its effect.
    pub fn refusal(&self) -> Refusal {
        let shorten = |mut lines: Vec<String>| {
            if let Some(more @ 1..) = lines.len().checked_sub(MAX_LINES_IN_REFUSAL) {
                lines.truncate(MAX_LINES_IN_REFUSAL);
                lines.push(format!("... and {more} more lines"));
            }
            for line in lines.iter_mut().filter(|line| line.len() > MAX_WIDTH_IN_REFUSAL) {
                line.truncate(line.floor_char_boundary(MAX_WIDTH_IN_REFUSAL));
                line.push_str("...");
            }
            lines
        };
        let remedy = "Review it with `airlock trust`, or leave it out with `--no-project-config`.";
        let detail = [shorten(self.diff(false)), shorten(self.effect()), vec![String::new()]];
        self.declined(remedy).with_detail(detail.concat())
    }

    fn diff(&self, newly_named: bool) -> Vec<String> {
        self.pending.values().flat_map(|pending| pending.diff(newly_named)).collect()
    }

    fn effect(&self) -> Vec<String> {
        let config = match &self.config {
            Ok(config) => config,
            Err(refusal) => {
                return vec![String::new(), format!("It is not valid either: {}", refusal.cause())];
            }
        };
        let bases = &self.project.bases;
        let change = PolicyChange::between(&self.earlier_config(), config, bases);
        let changed: Vec<_> = self.pending.values().flat_map(Pending::changed_programs).collect();
        let programs = changed.iter().map(|(name, _)| format!("{name} will run as it is now"));
        let about_ledger = self.ledger_warnings(&change);
        let effects = [
            ("Wider:", self.move_of_root.iter().cloned().chain(change.widenings).collect()),
            ("Programs:", programs.collect()),
            ("Changed:", change.others),
            ("Narrower:", change.narrowings),
        ];
        let mut lines = Vec::new();
        if effects.iter().all(|(_, items)| items.is_empty()) {
            lines.extend([String::new(), "In effect, nothing changes.".into()]);
        }
        let warnings = changed.iter().filter(|(_, binary)| *binary).map(|(name, _)| {
            format!("{name} cannot be shown; approve it only if you know where it came from")
        });
        let warnings = warnings.chain(warnings::about(config, bases)).chain(about_ledger);
        let warnings = ("Warnings:", warnings.collect());
        for (heading, items) in effects.into_iter().chain([warnings]) {
            if !items.is_empty() {
                lines.extend([String::new(), heading.into()]);
                lines.extend(items.iter().map(|item| format!("  {}", escape(item))));
            }
        }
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

    /// The policy as last approved. If that no longer merges, the whole of the new one is a change.
    fn earlier_config(&self) -> Config {
        let files = &self.project.files;
        let (mut unchanged, mut earlier) = (Vec::new(), Vec::new());
        for file in files {
            match self.pending.get(&file.layer) {
                None => unchanged.extend(file.document.iter().flatten()),
                Some(pending) => earlier.extend(
                    (pending.earlier_config())
                        .and_then(|bytes| Document::parse(file.layer, &file.path, bytes).ok()),
                ),
            }
        }
        self.project
            .merge(unchanged.into_iter().chain(&earlier))
            .or_else(|_| self.project.merge([]))
            .unwrap_or_default()
    }
}

/// A project's first file makes its directory the root, and deleting the last one undoes that.
fn move_of_root(project: &Project) -> Result<Option<String>, Refusal> {
    let Project { bases, files, ledger, .. } = project;
    let root = &*bases.root;
    let other = project.root_otherwise()?;
    if root == other {
        return Ok(None);
    }
    let mut was_root = false;
    for file in files {
        was_root |= ledger.knows(&file.path)?;
    }
    let is_root = files.iter().any(|file| file.exists());
    let other_has_rules =
        ledger.knows(&other.join(REPO_FILE))? || ledger.knows(&other.join(LOCAL_FILE))?;
    Ok(match (was_root, is_root) {
        (false, true) if other.starts_with(root) => {
            Some(format!("the agent may now write all of {root:?}, and not only {other:?}"))
        }
        (false, true) if other_has_rules => {
            Some(format!("the rules of the project {other:?} no longer hold in this directory"))
        }
        (true, false) if root.starts_with(other) => {
            Some(format!("the agent may now write all of {other:?}, which becomes the root"))
        }
        _ => None,
    })
}

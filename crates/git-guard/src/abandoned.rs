//! Finishes the work of sessions that were killed, and finds what waits for the user in any tree.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use records::Refusal;
use store::{PrivateDir, ProjectState};

use crate::check::{Check, settle_tree};
use crate::config::private::unreadable_record;
use crate::obstacles::clear_obstacles;
use crate::report::with_remedy;
use crate::server::{self, settle_killed_servers};
use crate::state::journal::{last_top, places_in, recover_from_reset};
use crate::state::quarantine::{Quarantine, SetAside};
use crate::state::tree::{Tree, all_records};
use crate::state::{journal_v1, sessions};
use crate::{Ask, Host, Report};

/// Settles what killed sessions have left in `places`, or in a tree or repository that overlaps one.
/// The first place is the project.
pub fn settle_abandoned(
    host: &Host,
    places: &[&Path],
    ask: Option<Ask<'_>>,
) -> Result<Report, Refusal> {
    let mut report = Report::default();
    settle_killed_servers(host, &mut report)?;
    let Some(open) = PrivateDir::open(&host.app_dirs.open_journals())? else { return Ok(report) };
    let names: Vec<String> =
        open.names()?.into_iter().filter_map(|name| name.into_string().ok()).collect();
    if names.is_empty() {
        return Ok(report);
    }
    // A tree may have moved, so its journal is found by its identity first.
    let mut tops: BTreeSet<PathBuf> = BTreeSet::new();
    let mut others: Vec<&String> = names.iter().filter(|name| name.ends_with(".json")).collect();
    for place in places {
        let own_name = ProjectState::peek(&host.app_dirs, place)?.journal_name();
        if names.iter().any(|name| name.starts_with(&own_name)) {
            tops.insert(place.to_path_buf());
            others.retain(|name| **name != own_name);
        }
    }
    for name in others {
        if is_running(host, name)? {
            continue;
        }
        // A journal that cannot be read stops its own project's next launch, and no other.
        let Ok(its_places) = places_in(&open, name) else { continue };
        let overlaps = |path: &PathBuf| {
            places.iter().any(|place| place.starts_with(path) || path.starts_with(place))
        };
        if let Some(top) = its_places.first()
            && its_places.iter().any(overlaps)
            && is_journal_of(host, top, name)?
        {
            tops.insert(top.clone());
        }
    }
    for top in tops {
        settle_if_abandoned(&Arc::new(Tree::open(host, &top)?), ask, &mut report)?;
    }
    Ok(report)
}

/// Settles the trees of the session called `id`, which has just been killed. What there is to say
/// stays on record, for the next session or review.
pub fn settle_killed(host: &Host, tops: &[PathBuf], id: &str) -> Result<(), Refusal> {
    if server::wait_for_end(&host.app_dirs, id)? {
        return settle_killed_servers(host, &mut Report::default());
    }
    let mut outcome = Ok(());
    for top in tops.iter().filter(|top| top.is_dir()) {
        let settled = Tree::open(host, top).and_then(|tree| {
            sessions::wait_for_end(&tree, id)?;
            settle_if_abandoned(&Arc::new(tree), None, &mut Report::default())
        });
        outcome = outcome.and(settled);
    }
    outcome
}

pub(crate) fn settle_if_abandoned(
    tree: &Arc<Tree>,
    ask: Option<Ask<'_>>,
    report: &mut Report,
) -> Result<(), Refusal> {
    let lock = tree.lock()?;
    report.add(recover_from_reset(tree)?);
    let others = sessions::others(tree, None)?;
    let is_abandoned = others.running.is_empty() || !others.killed.is_empty();
    drop((others, lock));
    if is_abandoned {
        let mut lines = clear_obstacles_of_killed(tree).unwrap_or_else(|it| vec![with_remedy(it)]);
        let settled = settle_tree(tree, None, None, ask, &mut lines);
        report.add(lines);
        settled?;
        report.add_notices_of(tree)?;
    }
    Ok(())
}

fn clear_obstacles_of_killed(tree: &Tree) -> Result<Vec<String>, Refusal> {
    let check = Check::begin(tree, None)?;
    clear_obstacles(tree, &check.journal, check.sandboxes())
}

/// Whether something is set aside from the tree at `top`. It changes nothing for any other directory.
pub fn has_set_aside(host: &Host, top: &Path) -> Result<bool, Refusal> {
    let project = ProjectState::peek(&host.app_dirs, top)?;
    match all_records(&host.app_dirs)?.child(project.name())? {
        Some(records) if Quarantine::exists_in(&records) => {
            Ok(!Quarantine::open(&records, project.first_root(), top)?.list()?.is_empty())
        }
        _ => Ok(false),
    }
}

/// What waits for the user, in every project.
#[derive(Debug, Default)]
pub struct Unsettled {
    /// The trees that killed sessions have left unchecked.
    pub abandoned: Vec<PathBuf>,
    /// The files that are set aside.
    pub set_aside: BTreeSet<PathBuf>,
    /// Those of projects that have been moved or deleted.
    pub orphaned: Vec<Orphaned>,
    /// A refusal for each of the guard's records that cannot be read.
    pub unreadable: Vec<Refusal>,
}

/// The changes that were set aside from a project which is no longer where it was.
#[derive(Debug)]
pub struct Orphaned {
    /// Where the project was.
    pub old_top: PathBuf,
    /// Where the changes are kept.
    pub directory: PathBuf,
}

impl Unsettled {
    /// It changes nothing. The project at `root` is known there even if it has moved.
    pub fn find(host: &Host, root: Option<&Path>) -> Result<Self, Refusal> {
        let all = all_records(&host.app_dirs)?;
        let open = PrivateDir::create(&host.app_dirs.open_journals())?;
        let mut unsettled = Self::default();
        for name in all.names()? {
            let Some(records) = all.child(&name)? else { continue };
            // Damage in one project's records must not hide the next one's.
            if records.path() != open.path()
                && let Err(refusal) = unsettled.add(host, &open, &records, root)
            {
                unsettled.unreadable.push(refusal);
            }
        }
        unsettled.unreadable.extend(server::unreadable_records(&host.app_dirs)?);
        Ok(unsettled)
    }

    fn add(
        &mut self,
        host: &Host,
        open: &PrivateDir,
        records: &PrivateDir,
        root: Option<&Path>,
    ) -> Result<(), Refusal> {
        let _lock = records.lock()?;
        let name = records.path().file_name().unwrap_or_default().to_string_lossy();
        let journal_name = format!("{name}.json");
        self.unreadable.extend(crate::state::unreadable_records(records));
        if let Some(data) = data_directory(host, &journal_name)? {
            for session in sessions::all_in(&data)? {
                self.unreadable.extend(unreadable_record(&session));
            }
        }
        let open_top = match places_in(open, &journal_name) {
            Ok(places) => places.into_iter().next(),
            Err(refusal) => {
                self.unreadable.push(refusal);
                None
            }
        };
        if open_top.is_some() {
            self.unreadable.extend(crate::state::unreadable_beside_journal(records));
        }
        let last_known = open_top.clone().or_else(|| last_top(records));
        let mut top = None;
        for place in last_known.as_deref().into_iter().chain(root) {
            if is_journal_of(host, place, &journal_name)? {
                top = Some(place);
            }
        }
        if let (Some(top), Some(_)) = (top, &open_top)
            && !is_running(host, &journal_name)?
            && !journal_v1::is_in_use(records)?
        {
            self.abandoned.push(top.to_owned());
        }
        if !Quarantine::exists_in(records) {
            return Ok(());
        }
        // Where the project is not known any more, its files are named as they were stored.
        let mut quarantine = Quarantine::open(records, Path::new("/"), Path::new("/"))?;
        if let Some(top) = top {
            let project = ProjectState::peek(&host.app_dirs, top)?;
            quarantine = Quarantine::open(records, project.first_root(), top)?;
        }
        let unreadable = quarantine.unreadable_records()?;
        if !unreadable.is_empty() {
            self.unreadable.extend(unreadable);
            return Ok(());
        }
        let mut waiting = quarantine.list()?;
        waiting.retain(SetAside::needs_attention);
        match (top, &last_known) {
            (None, Some(old_top)) if !waiting.is_empty() => {
                let directory = quarantine.path().to_owned();
                self.orphaned.push(Orphaned { old_top: old_top.clone(), directory });
            }
            _ => self.set_aside.extend(waiting.into_iter().map(|change| change.path.0)),
        }
        Ok(())
    }
}

/// Whether the directory that is at `top` now is the one that a journal was written for.
fn is_journal_of(host: &Host, top: &Path, journal_name: &str) -> Result<bool, Refusal> {
    Ok(top.is_dir() && ProjectState::peek(&host.app_dirs, top)?.journal_name() == journal_name)
}

fn is_running(host: &Host, journal_name: &str) -> Result<bool, Refusal> {
    let Some(data) = data_directory(host, journal_name)? else { return Ok(false) };
    Ok(sessions::all_in(&data)?.iter().any(PrivateDir::is_locked))
}

fn data_directory(host: &Host, journal_name: &str) -> Result<Option<PrivateDir>, Refusal> {
    let name = journal_name.trim_end_matches(".json");
    PrivateDir::open(&host.app_dirs.data.join("projects").join(name))
}

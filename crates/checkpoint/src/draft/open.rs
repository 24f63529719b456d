//! Makes a draft, or gets one ready for another session.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use records::{ByteSize, Code, Refusal};
use rustix::fs;
use rustix::io::Errno;
use snapshot::ShowProgress;
use store::{StoredPath, Time};

use super::copy::{Copier, StandIn};
use super::record::{DRAFT_FILE, DraftRecord};
use super::stand_ins::Refresh;
use super::{environments, git_setup};
use crate::entry::OWNER_ALL;
use crate::history::{DRAFTS, History};
use crate::limits::{MAX_CHECKPOINT_SIZE, MAX_EXTRA_SIZE};
use crate::locked::{DRAFT_FILES, DRAFT_REPOSITORY, LockedStore};
use crate::names::DraftName;
use crate::path::{Subtrees, TreePath};
use crate::plan::note;
use crate::scan::{Purpose, Scan};
use crate::tree::{Location, Tree};

/// Where a sandbox with mounts has the objects that a draft borrows.
const BORROWED_OBJECTS: &str = "/.airlock/objects";

/// Where a draft's command finds it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Placement {
    /// At the project's path.
    Mounted,
    /// Where it is stored.
    OwnPath,
}

/// Is given the real paths of the project's git directories. It returns a stand-in for each file
/// that no sandbox may read, by its real path.
pub type FindStandIns<'a> = &'a dyn Fn(&[PathBuf]) -> Result<BTreeMap<PathBuf, StandIn>, Refusal>;

/// What a session needs of its draft.
pub struct DraftRequest<'a> {
    /// The draft. It is made if there is none of this name.
    pub name: &'a DraftName,
    /// The project's repository, if that lies outside it.
    pub repository: Option<&'a Path>,
    /// Where the command will find it.
    pub placement: Placement,
    /// Says what must not be copied.
    pub find_stand_ins: FindStandIns<'a>,
    /// The real paths of other files that will be mounted on, and so must exist in the draft.
    pub mount_points: &'a [PathBuf],
    /// Shows how far the copy has come.
    pub show_progress: ShowProgress<'a>,
}

/// A directory of the project's git objects, or of those of git-lfs.
#[derive(Debug)]
pub struct Borrowed {
    /// Where a sandbox with mounts must have it, read-only.
    pub inside: PathBuf,
    /// Its real path.
    pub source: PathBuf,
}

/// A draft that is ready for a session.
#[derive(Debug)]
pub struct OpenDraft {
    /// The real path of the project, and then of its repository if that lies outside, each with the
    /// directory that takes its place.
    pub copies: Vec<(PathBuf, PathBuf)>,
    /// What its git needs to read of the project's.
    pub borrowed: Vec<Borrowed>,
    /// The project's repository when the draft was made, if that lay outside it.
    pub repository: Option<PathBuf>,
    /// A directory for the caller's own records of the draft.
    pub records: store::PrivateDir,
    /// What the user should know, escaped.
    pub warning: Option<String>,
}

/// A draft that has been read or made, and what the config now withholds from it.
struct Found {
    record: DraftRecord,
    stand_ins: BTreeMap<TreePath, StandIn>,
    warning: Option<String>,
}

impl History {
    /// Makes the draft if need be, and gets it ready. Put its session on record first, so that
    /// nobody discards it meanwhile.
    pub fn open_draft(&self, request: &DraftRequest<'_>) -> Result<OpenDraft, Refusal> {
        let _span = tracing::debug_span!("open the draft").entered();
        let mut store = self.lock()?;
        let Found { mut record, stand_ins, warning } = match self.draft_record(request.name)? {
            Some(mut record) => {
                self.copy_objects_if_lost(&mut record, &store)?;
                let stand_ins = self.stand_ins(request, &Vec::from_iter(record.git_paths()))?;
                Found { record, stand_ins, warning: None }
            }
            None => {
                // What an interrupted attempt has left goes first, and so does what this one leaves.
                self.remove_draft_directory(request.name)?;
                let created = self.create_draft(request, &mut store);
                if created.is_err() {
                    self.remove_draft_directory(request.name)?;
                }
                created?
            }
        };

        let repository = record.repository().map(Path::to_owned);
        let project = Location::of_project(&self.root, repository.as_deref());
        let subject = self.subject(Some(request.name), repository.as_deref())?;
        let mount_points = request.mount_points.iter().filter(|path| path.starts_with(&self.root));
        let mount_points =
            mount_points.map(|path| TreePath::in_project(&self.root, path)).collect();
        let refresh = Refresh {
            history: self,
            project: &project,
            draft: &subject,
            stand_ins: &stand_ins,
            mount_points,
        };
        let borrowed = bring_up_to_date(&refresh, request.placement, &mut record, &mut store)?;
        let copy_of = |top: TreePath| (project.real_path(&top), subject.location.real_path(&top));
        let copies = project.tops().into_iter().map(copy_of).collect();
        Ok(OpenDraft { copies, borrowed, repository, records: subject.records, warning })
    }

    pub(super) fn draft_record(&self, name: &DraftName) -> Result<Option<DraftRecord>, Refusal> {
        let Some(drafts) = self.directory.child(DRAFTS)? else { return Ok(None) };
        match drafts.child(name.as_str())? {
            Some(directory) => directory.read_record(DRAFT_FILE),
            None => Ok(None),
        }
    }

    pub(super) fn remove_draft_directory(&self, name: &DraftName) -> Result<(), Refusal> {
        self.directory.create_child(DRAFTS)?.remove(name.as_str())
    }

    fn create_draft(
        &self,
        request: &DraftRequest<'_>,
        store: &mut LockedStore,
    ) -> Result<Found, Refusal> {
        let project = self.subject(None, request.repository)?;
        let Scan { manifest, digest, facts } =
            store.scan(&project, Purpose::Draft, request.show_progress)?;
        if facts.over_budget > 0 {
            let cause = format!(
                "a draft holds up to {}, and the project is larger",
                ByteSize(MAX_CHECKPOINT_SIZE)
            );
            let remedy =
                "Move its data out of it, or put a CACHEDIR.TAG in what can be made again.";
            return Err(Refusal::new(Code::LimitExceeded, cause, remedy));
        }

        let git_directories = git_setup::git_directories(&manifest);
        // This comes second, so that it has every object that the refs in the first scan need.
        let mut borrowed = None;
        if !git_directories.is_empty() {
            borrowed =
                Some(store.scan(&project, Purpose::Checkpoint, request.show_progress)?.digest);
        }
        let stand_ins = self.stand_ins(request, &git_directories)?;
        let mut withheld: BTreeSet<TreePath> = stand_ins.keys().cloned().collect();
        let git_files = manifest.files_in(&store.objects, |path, _| {
            path.is_gits() || facts.work_trees.contains(path)
        })?;
        let mut replaced = stand_ins.clone();
        git_setup::adjust_configs(&git_directories, &git_files, &store.objects, &mut replaced)?;
        let pointers = git_setup::find_pointers(&project.location, &git_files, &store.objects)?;

        let draft = self.subject(Some(request.name), request.repository)?;
        draft.records.create_child(DRAFT_FILES)?;
        if request.repository.is_some() {
            draft.records.create_child(DRAFT_REPOSITORY)?;
        }
        let skipped = Copier::with(store, &project.location, &draft.location, |copier| {
            let mut tops = project.location.tops();
            tops.retain(|top| manifest.directories.contains_key(top));
            let copier = Copier { manifest: &manifest, stand_ins: &replaced, ..*copier };
            copier.fill(tops, facts.files, request.show_progress)
        })?;
        let too_large = format!(
            "the draft lacks what is larger than {} or unreadable",
            ByteSize(MAX_EXTRA_SIZE)
        );
        let warning = note(&too_large, &skipped);
        withheld.extend(skipped);

        let record = DraftRecord {
            name: request.name.clone(),
            created: Time::now(),
            base: digest,
            borrowed,
            repository: request.repository.map(|path| StoredPath(path.to_owned())),
            git_directories: git_directories.iter().map(stored).collect(),
            pointers: pointers
                .iter()
                .map(|(path, target)| (stored(path), stored(target)))
                .collect(),
            withheld: withheld.iter().map(stored).collect(),
            environments_root: StoredPath(self.root.clone()),
            applied: Vec::new(),
            branches: BTreeMap::new(),
        };
        draft.records.save(DRAFT_FILE, &record)?;
        Ok(Found { record, stand_ins, warning })
    }

    fn stand_ins(
        &self,
        request: &DraftRequest<'_>,
        git_directories: &[TreePath],
    ) -> Result<BTreeMap<TreePath, StandIn>, Refusal> {
        let real_paths: Vec<PathBuf> =
            git_directories.iter().map(|git| self.root.join(git.as_path())).collect();
        let mut stand_ins = BTreeMap::new();
        for (path, stand_in) in (request.find_stand_ins)(&real_paths)? {
            if path.starts_with(&self.root)
                || request.repository.is_some_and(|top| path.starts_with(top))
            {
                stand_ins.insert(TreePath::in_project(&self.root, &path), stand_in);
            }
        }
        Ok(stand_ins)
    }
}

/// Follows what has changed since the draft was made: the config, the backend and the project's
/// path. Returns the objects that it borrows.
fn bring_up_to_date(
    refresh: &Refresh<'_>,
    placement: Placement,
    record: &mut DraftRecord,
    store: &mut LockedStore,
) -> Result<Vec<Borrowed>, Refusal> {
    refresh.run(record, store)?;

    let Refresh { project, draft, stand_ins, .. } = *refresh;
    let root_as_seen = match placement {
        Placement::Mounted => &project.root,
        Placement::OwnPath => &draft.location.root,
    };
    Copier::with(store, project, &draft.location, |copier| {
        open_root(copier.draft).map_err(Refusal::io("open the draft"))?;
        if record.environments_root.0 != *root_as_seen {
            let base = store.objects.read_value(record.base)?;
            environments::relocate(copier, &base, &record.environments_root.0, root_as_seen)
                .map_err(Refusal::io("write the draft's Python environments"))?;
            record.environments_root = StoredPath(root_as_seen.clone());
            draft.records.save(DRAFT_FILE, record)?;
        }
        connect_git(copier, record, placement, &stand_ins.keys().cloned().collect())
    })
}

/// Points the draft's repositories at the project's objects, and its `.git` files at those
/// repositories. Returns the directories of objects that they borrow.
fn connect_git(
    copier: &Copier<'_>,
    record: &DraftRecord,
    placement: Placement,
    hidden: &Subtrees,
) -> Result<Vec<Borrowed>, Refusal> {
    let as_seen = match placement {
        Placement::Mounted => copier.project.location,
        Placement::OwnPath => copier.draft.location,
    };
    for (StoredPath(path), StoredPath(target)) in &record.pointers {
        let pointed = git_setup::point_to(
            copier,
            &TreePath::new(path),
            &as_seen.real_path(&TreePath::new(target)),
        );
        pointed.map_err(Refusal::io(format!("write {path:?} in the draft")))?;
    }

    let mut borrowed = Vec::new();
    for (number, git) in record.git_paths().enumerate() {
        let borrow = |name: &str| {
            let path = git.join(name);
            if hidden.covers(&path)
                || hidden.has_any_in(&path)
                || copier.project.open_directory(&path).is_err()
            {
                return None;
            }
            let inside = Path::new(BORROWED_OBJECTS).join(number.to_string()).join(name);
            Some(Borrowed { inside, source: copier.project.location.real_path(&path) })
        };
        let Some(objects) = borrow("objects") else { continue };
        let spelled =
            if placement == Placement::Mounted { &objects.inside } else { &objects.source };
        git_setup::borrow_objects(copier, &git, spelled)
            .map_err(Refusal::io(format!("write in {git} in the draft")))?;
        borrowed.push(objects);
        // git-lfs looks for its own beside the objects that git borrows.
        borrowed.extend(borrow("lfs/objects"));
    }
    Ok(borrowed)
}

/// An earlier session may have closed the draft's root, and no command could start there.
fn open_root(draft: &Tree<'_>) -> Result<(), Errno> {
    let root = TreePath::default();
    let directory = draft.open_directory(&root)?;
    let mode = draft.directory_mode(&root, &fs::fstat(&directory)?);
    draft.set_directory_mode(&directory, &root, mode | OWNER_ALL)
}

fn stored(path: &TreePath) -> StoredPath {
    path.clone().into()
}

//! What the user is told of files that were set aside, and settling them.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use records::{Code, Refusal, escape};
use store::{Contents, Spot};
use trust_ledger::{Reviewed, SetAside};

use super::journal::{Journal, settle_abandoned};
use super::settle::MAX_SIZE;
use crate::caller::real;
use crate::{Caller, Project, Selection};

const MAX_NAMED: usize = 20;

/// What a look at the project came to.
#[derive(Debug, Default)]
pub struct Report {
    /// Each tree's top, a file, and whether that is committed too.
    set_aside: Vec<(PathBuf, PathBuf, bool)>,
    notes: Vec<String>,
}

impl Report {
    pub(super) fn note(&mut self, text: String) {
        self.notes.push(text);
    }

    pub(super) fn set_aside(&mut self, top: &Path, path: PathBuf, committed: bool) {
        self.set_aside.retain(|(_, known, _)| *known != path);
        self.set_aside.push((top.into(), path, committed));
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.set_aside.iter().map(|(_, path, _)| path)
    }

    /// Sentences for the user, escaped.
    pub fn lines(&self) -> Vec<String> {
        let line = |(top, path, committed): &(PathBuf, PathBuf, bool)| {
            let also = if *committed {
                " It is committed too, so a checkout would bring it back."
            } else {
                ""
            };
            format!(
                "{} could run code later, so it was set aside.{also} See `airlock review` in {top:?}.",
                name(top, path)
            )
        };
        let more = self
            .set_aside
            .len()
            .checked_sub(MAX_NAMED + 1)
            .map(|more| format!("{} more were set aside.", more + 1));
        let lines = self
            .notes
            .iter()
            .cloned()
            .chain(self.set_aside.iter().take(MAX_NAMED).map(line))
            .chain(more);
        lines.map(|line| escape(&line)).collect()
    }

    /// The files that it names, to ask the user about.
    pub fn to_review(&self, caller: &Caller) -> Vec<Reviewer> {
        let newest = |(top, path, _): &(PathBuf, PathBuf, bool)| {
            let all = Reviewer::all(Journal::open(caller, top).ok()?).ok()?;
            all.into_iter().find(|item| item.file.path.0 == *path)
        };
        self.set_aside.iter().take(MAX_NAMED).filter_map(newest).collect()
    }
}

/// One file that is set aside.
#[derive(Debug)]
pub struct Reviewer {
    journal: Rc<Journal>,
    file: SetAside,
}

impl Reviewer {
    /// The project's files, or those at or beneath `paths`. It first settles what a killed session
    /// left, and reports that.
    pub fn find(
        caller: &Caller,
        selection: &Selection,
        paths: &[PathBuf],
    ) -> Result<(Vec<Self>, Report), Refusal> {
        let root = Project::root(caller, selection)?;
        store::Writable::new([&root])?.check_anchors(&caller.places)?;
        let (journal, mut report) = (Journal::open(caller, &root)?, Report::default());
        let outside = super::repository_outside(&root);
        let places: Vec<_> = [&*root].into_iter().chain(outside.as_deref()).collect();
        settle_abandoned(caller, &places, &mut report)?;
        let mut items = Self::all(journal)?;
        // The file itself may be a link, or absent.
        let locate = |path: PathBuf| {
            path.parent()
                .zip(path.file_name())
                .map_or(real(&path), |(parent, name)| real(parent).join(name))
        };
        let wanted: Vec<_> = paths.iter().map(|path| locate(caller.directory.join(path))).collect();
        if let Some(path) =
            wanted.iter().find(|path| !items.iter().any(|item| item.file.path.0.starts_with(path)))
        {
            return Err(Refusal::new(
                Code::Usage,
                format!("nothing is set aside from {path:?}"),
                "`airlock review` lists what is.",
            ));
        }
        items.retain(|item| {
            wanted.is_empty() || wanted.iter().any(|path| item.file.path.0.starts_with(path))
        });
        Ok((items, report))
    }

    fn all(journal: Journal) -> Result<Vec<Self>, Refusal> {
        let (files, journal) = (journal.shelf()?.list()?, Rc::new(journal));
        Ok(files.into_iter().map(|file| Self { journal: journal.clone(), file }).collect())
    }

    /// Its path in the project, escaped.
    pub fn name(&self) -> String {
        name(&self.journal.top, &self.file.path.0)
    }

    /// Why it matters, and a diff from what is there now. Escaped.
    pub fn lines(&self) -> Vec<String> {
        let heading = escape(&format!("{}: {}", self.name(), self.file.reason));
        [vec![heading], self.file.diff(&self.name(), self.now().ok().flatten().as_ref())].concat()
    }

    /// Puts it back, unless its place has changed since.
    pub fn keep(self) -> Result<(), Refusal> {
        let SetAside { path, contents, left, .. } = &self.file;
        let mut news = None;
        let kept = self.journal.update(|baseline| {
            let now = self.now()?.map(|now| now.digest());
            if now != *left && now != Some(contents.digest()) {
                let remedy =
                    "Nothing was overwritten. Merge the two by hand, then `--discard` this one.";
                return Err(Refusal::new(
                    Code::ReviewConflict,
                    format!("{} has changed since it was set aside", self.name()),
                    remedy,
                ));
            }
            Spot::open(&path.0, true)
                .and_then(|spot| spot.put(Some(contents)))
                .map_err(Refusal::io(format!("write {:?}", path.0)))?;
            news =
                Some(format!("{} is back in its place, but that is not on record.", self.name()));
            // So that a session which is still running does not take it away again.
            baseline.accept(&path.0, contents);
            self.journal.shelf()?.settle(&self.file, Reviewed::Kept)
        });
        kept.map_err(|refusal| refusal.with_detail(news))
    }

    /// Deletes it for good.
    pub fn discard(self) -> Result<(), Refusal> {
        self.journal.shelf()?.settle(&self.file, Reviewed::Discarded)
    }

    fn now(&self) -> Result<Option<Contents>, Refusal> {
        Spot::read_at(&self.file.path.0, MAX_SIZE)
            .map_err(|error| error.refusal(&self.file.path.0, Code::ReviewConflict))
    }
}

fn name(top: &Path, path: &Path) -> String {
    records::escape_bytes(path.strip_prefix(top).unwrap_or(path).as_os_str().as_encoded_bytes())
}

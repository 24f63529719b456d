//! A repository's refs, whether they are stored in files or in reftables.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::files::read_at_most;
use crate::{GitDirs, ObjectId, RefTarget, children, parse_reftable, read_file};

const MAX_LOOSE_SIZE: usize = 8192;

/// The refs that one work tree sees, by full name.
#[derive(Debug, Clone, Default)]
pub struct Refs(BTreeMap<String, RefTarget>);

impl Refs {
    /// Reads them all.
    pub fn read(dirs: &GitDirs) -> Self {
        let mut refs = Self::default();
        if dirs.common.join("reftable").is_dir() {
            refs.add_reftables(&dirs.common);
            if dirs.own != dirs.common {
                refs.add_reftables(&dirs.own);
            }
        }
        // A repository with reftables has a `HEAD` file too, for older versions of git to refuse.
        if !refs.0.contains_key("HEAD") {
            refs.add_loose("HEAD".into(), &dirs.own.join("HEAD"));
        }
        refs.add_packed(&dirs.common);
        refs.add_all_loose(&dirs.common);
        refs.add_stashes(&dirs.common);
        refs
    }

    /// The objects that `git replace` has replaced, by their ids in hex, each with its replacement.
    pub fn replacements(dirs: &GitDirs) -> BTreeMap<String, ObjectId> {
        const PREFIX: &str = "refs/replace/";
        // Reading every loose ref is slow, and nearly no repository has a replacement.
        let packed = read_file(&dirs.common.join("packed-refs")).unwrap_or_default();
        let may_have_any = dirs.common.join(PREFIX).exists()
            || dirs.common.join("reftable").exists()
            || String::from_utf8_lossy(&packed).contains(PREFIX);
        if may_have_any { Self::read(dirs).under(PREFIX) } else { BTreeMap::new() }
    }

    /// The commit that is checked out.
    pub fn head(&self) -> Option<&ObjectId> {
        let target = match self.0.get("HEAD")? {
            RefTarget::Symbolic(name) => self.0.get(name)?,
            detached => detached,
        };
        match target {
            RefTarget::Object(id) => Some(id),
            RefTarget::Symbolic(_) => None,
        }
    }

    /// The short name of the branch that is checked out.
    pub fn branch(&self) -> Option<&str> {
        match self.0.get("HEAD")? {
            RefTarget::Symbolic(name) => name.strip_prefix("refs/heads/"),
            RefTarget::Object(_) => None,
        }
    }

    /// Every object that a ref names.
    pub fn tips(&self) -> BTreeSet<ObjectId> {
        let mut tips = BTreeSet::new();
        for target in self.0.values() {
            if let RefTarget::Object(id) = target {
                tips.insert(id.clone());
            }
        }
        tips
    }

    /// The refs whose full names start with `prefix`, by the rest of their names.
    pub fn under(&self, prefix: &str) -> BTreeMap<String, ObjectId> {
        let mut refs = BTreeMap::new();
        for (name, target) in &self.0 {
            if let (Some(rest), RefTarget::Object(id)) = (name.strip_prefix(prefix), target) {
                refs.insert(rest.to_owned(), id.clone());
            }
        }
        refs
    }

    /// The remotes' branches, as `REMOTE/BRANCH`, whose commits no other kind of ref names.
    pub fn only_on_remotes(&self) -> BTreeMap<String, ObjectId> {
        let mut others = self.clone();
        others.0.retain(|name, _| !name.starts_with("refs/remotes/"));
        let other_tips = others.tips();
        let mut branches = self.under("refs/remotes/");
        branches.retain(|_, id| !other_tips.contains(id));
        branches
    }

    /// Only the newest stash has a ref. The others are lines of its log: `OLD NEW …`.
    fn add_stashes(&mut self, common: &Path) {
        let log = read_file(&common.join("logs/refs/stash")).unwrap_or_default();
        for (number, line) in String::from_utf8_lossy(&log).lines().rev().enumerate() {
            if let Some(id) = line.split(' ').nth(1).and_then(ObjectId::parse) {
                self.0.insert(format!("stash@{{{number}}}"), RefTarget::Object(id));
            }
        }
    }

    fn add_packed(&mut self, common: &Path) {
        let packed = read_file(&common.join("packed-refs")).unwrap_or_default();
        for line in String::from_utf8_lossy(&packed).lines() {
            if let Some((id, name)) = line.split_once(' ')
                && let Some(id) = ObjectId::parse(id)
            {
                self.0.insert(name.to_owned(), RefTarget::Object(id));
            }
        }
    }

    fn add_all_loose(&mut self, common: &Path) {
        let mut pending = vec![common.join("refs")];
        while let Some(path) = pending.pop() {
            if path.symlink_metadata().is_ok_and(|meta| meta.is_dir()) {
                pending.extend(children(&path));
            } else if let Ok(name) = path.strip_prefix(common) {
                self.add_loose(name.to_string_lossy().into_owned(), &path);
            }
        }
    }

    fn add_loose(&mut self, name: String, file: &Path) {
        let bytes = read_at_most(file, MAX_LOOSE_SIZE).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        if let Some(other) = text.trim().strip_prefix("ref: ") {
            self.0.insert(name, RefTarget::Symbolic(other.to_owned()));
        } else if let Some(id) = ObjectId::parse(&text) {
            self.0.insert(name, RefTarget::Object(id));
        }
    }

    /// The list has the oldest table first, and each one overrides those before it.
    fn add_reftables(&mut self, git: &Path) {
        let directory = git.join("reftable");
        let list = read_file(&directory.join("tables.list")).unwrap_or_default();
        for table in String::from_utf8_lossy(&list).lines().filter(|name| !name.contains('/')) {
            let bytes = read_file(&directory.join(table)).unwrap_or_default();
            for (name, target) in parse_reftable(&bytes).unwrap_or_default() {
                match target {
                    Some(target) => self.0.insert(name, target),
                    None => self.0.remove(&name),
                };
            }
        }
    }
}

/// Whether `name` is a ref's name that git could not take for an option, a path or a pattern.
pub fn is_ref_name(name: &str) -> bool {
    let is_odd = |c: char| c.is_whitespace() || c.is_control() || "~^:?*[\\\"".contains(c);
    !(name.is_empty()
        || name.starts_with(['-', '.', '/'])
        || name.contains("..")
        || name.contains(is_odd))
}

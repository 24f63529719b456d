//! Compares a private copy with the host's directory, and brings the host's files in.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::Stat;
use store::{Contents, NoFollowPath, StoredPath};

use super::index::Entry;
use super::listing::{self, Files};
use super::version::is_out_of_place;
use super::{AgentChange, PrivateCopy, Pulled, Version};
use crate::stamp::FileStamp;
use crate::tools::{checkouts_in, is_cache, is_permission_list};

impl PrivateCopy {
    pub(super) fn try_pull(&mut self) -> io::Result<Pulled> {
        let Some(host) = &self.host else { return Ok(Pulled::default()) };
        let listed = Files::beneath(host, checkouts_in(&self.path))?;
        let mut pulled = Pulled::default();
        pulled.directories.push(self.path.clone());
        for name in &listed.directories {
            pulled.directories.push(self.path.join(name));
            if !self.index.directories.contains(name.as_path()) {
                self.create_directory(name)?;
            }
        }
        let is_gone = |name: &&StoredPath| !listed.files.contains_key(&name.0);
        let gone: Vec<StoredPath> = self.index.files.keys().filter(is_gone).cloned().collect();
        for StoredPath(name) in gone {
            pulled.conflicts.extend(self.pull_file(&name, None)?);
        }
        self.remove_directories_not_in(&listed.directories)?;
        for (name, stat) in &listed.files {
            if listing::is_link(stat) {
                pulled.links.push(self.path.join(name));
            }
            let known = self.index.files.get(name.as_path()).and_then(|entry| entry.host);
            if known != Some(FileStamp::of(stat)) || self.is_hidden(name) {
                pulled.conflicts.extend(self.pull_file(name, Some(stat))?);
            }
        }
        Ok(pulled)
    }

    /// `stat` is that of the host's file, taken before it is read.
    fn pull_file(&mut self, name: &Path, stat: Option<&Stat>) -> io::Result<Option<AgentChange>> {
        let theirs = self.host_version(name)?;
        let entry = self.index.files.get(name);
        if theirs.is_recorded_by(entry) {
            let stamp = self.host_stamp(name, stat);
            if let Some(entry) = self.index.files.get_mut(name).filter(|entry| entry.host != stamp)
            {
                entry.host = stamp;
                self.index_has_changed = true;
            }
            return Ok(None);
        }
        if let Some(ours) = self.changed_version(name)?
            && ours != theirs
            && !is_cache(name)
        {
            let earlier = self.base_of(name).unwrap_or(theirs);
            let name = name.to_owned();
            return Ok(Some(AgentChange { name, now: ours, earlier, is_conflict: true }));
        }
        match self.bring_in(name, theirs, stat) {
            // Something of the agent's is in the way, until the copy is reset.
            Err(error) if is_out_of_place(&error) => Ok(None),
            brought => brought.map(|()| None),
        }
    }

    pub(super) fn try_changes(&self) -> io::Result<Vec<AgentChange>> {
        let mut changes = Vec::new();
        for name in self.touched(&self.list_copy()?) {
            if is_cache(&name) || self.is_hidden(&name) {
                continue;
            }
            let Some(now) = self.changed_version(&name)? else { continue };
            let theirs = self.host_version(&name)?;
            if now == theirs && now != Version::TooLarge {
                continue;
            }
            let is_conflict = !theirs.is_recorded_by(self.index.files.get(name.as_path()));
            let earlier = self.base_of(&name).unwrap_or(theirs);
            changes.push(AgentChange { name, now, earlier, is_conflict });
        }
        Ok(changes)
    }

    pub(super) fn try_restore(&mut self, name: &Path) -> io::Result<()> {
        let stat = match self.on_host(name) {
            Err(error) if is_out_of_place(&error) => None,
            place => place?.stat()?,
        };
        self.bring_in(name, self.host_version(name)?, stat.as_ref())
    }

    pub(super) fn try_reset(&mut self) -> io::Result<()> {
        let listed = self.list_copy()?;
        let keeps_caches = !self.is_from_another_boot();
        let is_kept = |name: &Path| {
            (keeps_caches && is_cache(name))
                || checkouts_in(&self.path).is_some_and(|it| name == it)
        };
        let mut touched = self.touched(&listed);
        touched.extend(listed.others.iter().cloned());
        touched.retain(|name| !is_kept(name));
        let extra = listed.directories.iter().rev().filter(|name| !is_kept(name));
        let extra: Vec<&PathBuf> =
            extra.filter(|name| !self.index.directories.contains(name.as_path())).collect();
        let is_missing = |name: &StoredPath| !listed.directories.contains(&name.0);
        if touched.is_empty() && extra.is_empty() && !self.index.directories.iter().any(is_missing)
        {
            return Ok(());
        }
        for name in &touched {
            if let Some(place) = NoFollowPath::find(&self.location().join(name))? {
                place.remove_all()?;
            }
            self.index.files.remove(name.as_path());
        }
        for name in extra {
            if let Some(place) = NoFollowPath::find(&self.location().join(name))? {
                place.remove_if_empty();
            }
        }
        self.index.directories.clear();
        self.index_has_changed = true;
        self.try_pull().map(drop)
    }

    /// The files whose stamp in the copy is not the one on record, and those that have gone.
    fn touched(&self, listed: &Files) -> Vec<PathBuf> {
        let mut names = Vec::new();
        for (name, stat) in &listed.files {
            let known = self.index.files.get(name.as_path()).map(|entry| entry.copy);
            if known != Some(FileStamp::of(stat)) {
                names.push(name.clone());
            }
        }
        let gone = self.index.files.keys().filter(|name| !listed.files.contains_key(&name.0));
        names.extend(gone.map(|name| name.0.clone()));
        names
    }

    /// What the copy has, unless that is what was last brought in.
    fn changed_version(&self, name: &Path) -> io::Result<Option<Version>> {
        let entry = self.index.files.get(name);
        if let Some(entry) = entry
            && let Some(place) = NoFollowPath::find(&self.location().join(name))?
            && place.stat()?.is_some_and(|stat| FileStamp::of(&stat) == entry.copy)
        {
            return Ok(None);
        }
        let version = self.copy_version(name)?;
        Ok(Some(version).filter(|version| !version.is_recorded_by(entry)))
    }

    fn bring_in(&mut self, name: &Path, version: Version, stat: Option<&Stat>) -> io::Result<()> {
        let copy_stamp = match &version {
            Version::Absent => None,
            Version::Present(contents) => self.write(name, contents, stat)?,
            Version::TooLarge => self.copy_large_file(name)?,
        };
        self.index_has_changed = true;
        let Some(copy) = copy_stamp else {
            self.index.files.remove(name);
            return match NoFollowPath::find(&self.location().join(name))? {
                Some(place) => place.remove(),
                None => Ok(()),
            };
        };
        let digest = version.digest();
        let base = version.into_contents().filter(|_| is_permission_list(&self.path.join(name)));
        let entry = Entry { host: self.host_stamp(name, stat), copy, digest, base };
        self.index.files.insert(StoredPath(name.to_owned()), entry);
        Ok(())
    }

    /// Writes a file in the copy, with the times of the host's. Returns its stamp.
    pub(super) fn write(
        &self,
        name: &Path,
        contents: &Contents,
        stat: Option<&Stat>,
    ) -> io::Result<Option<FileStamp>> {
        let place = NoFollowPath::create_parents(&self.location().join(name))?;
        let (draft, file) = place.draft_of(contents, &self.staging)?;
        if let (Some(file), Some(stat)) = (file, stat) {
            rustix::fs::futimens(file, &platform::times_of(stat))?;
        }
        place.commit(draft)?;
        Ok(place.stat()?.as_ref().map(FileStamp::of))
    }

    fn copy_large_file(&self, name: &Path) -> io::Result<Option<FileStamp>> {
        let mut original = self.on_host(name)?.open_file()?;
        let place = NoFollowPath::create_parents(&self.location().join(name))?;
        let (draft, mut file) = place.draft(&self.staging)?;
        io::copy(&mut original, &mut file)?;
        file.set_permissions(original.metadata()?.permissions())?;
        place.commit(draft)?;
        Ok(place.stat()?.as_ref().map(FileStamp::of))
    }

    fn create_directory(&mut self, name: &Path) -> io::Result<()> {
        match NoFollowPath::create_parents(&self.location().join(name)) {
            Err(error) if is_out_of_place(&error) => return Ok(()),
            place => place?.create_directory()?,
        }
        self.index.directories.insert(StoredPath(name.to_owned()));
        self.index_has_changed = true;
        Ok(())
    }

    fn remove_directories_not_in(&mut self, on_host: &BTreeSet<PathBuf>) -> io::Result<()> {
        let gone = self.index.directories.iter().rev().filter(|name| !on_host.contains(&name.0));
        for name in gone.cloned().collect::<Vec<_>>() {
            if let Some(place) = NoFollowPath::find(&self.location().join(&name.0))? {
                place.remove_if_empty();
            }
            self.index.directories.remove(&name);
            self.index_has_changed = true;
        }
        Ok(())
    }
}

//! Compares a private copy with the host's directory, and brings the host's files in.

use std::io;
use std::path::{Path, PathBuf};

use records::Refusal;
use rustix::fs::{CWD, Stat};
use store::{Contents, FileStamp, NoFollowPath, StoredPath};

use super::index::{Differences, Entry};
use super::listing::{self, Files};
use super::version::is_out_of_place;
use super::{AgentChange, PrivateCopy, PullOutcome, Version};
use crate::survey::walk::open_directory;
use crate::tools::built_in::is_harmless_link;
use crate::tools::{checkouts_in, is_cache, is_permission_list};

impl PrivateCopy {
    /// Brings in what the host has changed, except where the agent has changed the same file.
    pub(crate) fn pull(&mut self) -> Result<PullOutcome, Refusal> {
        self.try_pull().map_err(self.failed())
    }

    /// What the agent has changed.
    pub(crate) fn changes(&mut self) -> Result<Vec<AgentChange>, Refusal> {
        self.try_changes().map_err(self.failed())
    }

    /// The files that the agent may have changed, each with its stamp unless it is gone.
    pub(crate) fn touched_files(&self) -> Result<Vec<(PathBuf, Option<FileStamp>)>, Refusal> {
        let differences = self.compare_copy().map_err(self.failed())?;
        let mut files = Vec::new();
        for (name, stat) in &differences.changed_files {
            files.push((self.path.join(name), Some(FileStamp::of(stat))));
        }
        files.extend(differences.missing_files.iter().map(|name| (self.path.join(name), None)));
        Ok(files)
    }

    /// Gives the copy the host's version of one file, whatever the agent has put there.
    pub(crate) fn restore(&mut self, name: &Path) -> Result<(), Refusal> {
        self.try_restore(name).map_err(self.failed())
    }

    /// Undoes all that the agent has changed. Call it when no sandbox has the copy.
    pub(crate) fn reset(&mut self) -> Result<(), Refusal> {
        self.try_reset().map_err(self.failed())
    }

    /// Puts a private version of a file into the copy. It will be among the agent's changes.
    pub(crate) fn put(&self, name: &Path, contents: &Contents) -> Result<(), Refusal> {
        self.write(name, contents, None).map(drop).map_err(self.failed())
    }

    fn try_pull(&mut self) -> io::Result<PullOutcome> {
        let Some(host) = &self.host else { return Ok(PullOutcome::default()) };
        let listed = Files::beneath(host, checkouts_in(&self.path))?;
        let differences = self.index.compare(&listed, |name, entry| {
            // A hidden file's stamp is ignored, so that its placeholder is always brought up to
            // date.
            if self.is_hidden(name) { None } else { entry.host }
        });
        let mut pulled = PullOutcome::default();
        for name in &differences.new_directories {
            self.create_directory(name)?;
        }
        for name in &differences.missing_files {
            pulled.conflicts.extend(self.pull_file(name, None)?);
        }
        for name in differences.missing_directories.iter().rev() {
            self.remove_directory(name)?;
        }
        for (name, stat) in &differences.changed_files {
            pulled.conflicts.extend(self.pull_file(name, Some(stat))?);
        }
        pulled.directories.push(self.path.clone());
        pulled.directories.extend(listed.directories.iter().map(|name| self.path.join(name)));
        let own_name = Path::new(self.path.file_name().unwrap_or_default());
        for (name, stat) in &listed.files {
            if listing::is_link(stat) && !is_harmless_link(&own_name.join(name)) {
                pulled.links.push(self.path.join(name));
            }
        }
        Ok(pulled)
    }

    /// Copies one file from the host, or returns the conflict if the agent has changed it too.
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
        match self.copy_from_host(name, theirs, stat) {
            // Something of the agent's is in the way, until the copy is reset.
            Err(error) if is_out_of_place(&error) => Ok(None),
            brought => brought.map(|()| None),
        }
    }

    fn try_changes(&mut self) -> io::Result<Vec<AgentChange>> {
        let differences = self.compare_copy()?;
        let touched: Vec<PathBuf> = differences.files().cloned().collect();
        self.last_scan = Some(differences);
        let mut changes = Vec::new();
        for name in touched {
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

    fn try_restore(&mut self, name: &Path) -> io::Result<()> {
        let stat = match self.on_host(name) {
            Err(error) if is_out_of_place(&error) => None,
            place => place?.stat()?,
        };
        self.copy_from_host(name, self.host_version(name)?, stat.as_ref())
    }

    fn try_reset(&mut self) -> io::Result<()> {
        let differences = match self.last_scan.take() {
            Some(differences) => differences,
            None => self.compare_copy()?,
        };
        let keeps_caches = !self.is_from_another_boot();
        let is_kept = |name: &Path| {
            (keeps_caches && is_cache(name))
                || checkouts_in(&self.path).is_some_and(|checkouts| name == checkouts)
        };
        let touched: Vec<&PathBuf> =
            differences.files().chain(&differences.others).filter(|name| !is_kept(name)).collect();
        let extra: Vec<&PathBuf> =
            differences.new_directories.iter().rev().filter(|name| !is_kept(name)).collect();
        if touched.is_empty() && extra.is_empty() && differences.missing_directories.is_empty() {
            return Ok(());
        }
        for name in touched {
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

    fn compare_copy(&self) -> io::Result<Differences> {
        let copy = open_directory(CWD, self.location())?.ok_or(io::ErrorKind::NotFound)?;
        let listed = Files::beneath(&copy.into(), checkouts_in(&self.path))?;
        Ok(self.index.compare(&listed, |_, entry| entry.copy))
    }

    /// What the copy has, unless that is what was last brought in.
    fn changed_version(&self, name: &Path) -> io::Result<Option<Version>> {
        let entry = self.index.files.get(name);
        if let Some(entry) = entry
            && let Some(place) = NoFollowPath::find(&self.location().join(name))?
            && place.stat()?.is_some_and(|stat| Some(FileStamp::of(&stat)) == entry.copy)
        {
            return Ok(None);
        }
        let version = self.copy_version(name)?;
        if version.is_recorded_by(entry) { Ok(None) } else { Ok(Some(version)) }
    }

    /// Writes the host's `version` of a file into the copy, and records it in the index.
    fn copy_from_host(
        &mut self,
        name: &Path,
        version: Version,
        stat: Option<&Stat>,
    ) -> io::Result<()> {
        let copy_stamp = match &version {
            Version::Absent => None,
            Version::Present(contents) => self.write(name, contents, stat)?,
            Version::TooLarge => self.copy_large_file(name)?,
        };
        self.index_has_changed = true;
        if copy_stamp.is_none() {
            self.index.files.remove(name);
            return match NoFollowPath::find(&self.location().join(name))? {
                Some(place) => place.remove(),
                None => Ok(()),
            };
        }
        let digest = version.digest();
        let base =
            if is_permission_list(&self.path.join(name)) { version.into_contents() } else { None };
        let entry = Entry { host: self.host_stamp(name, stat), copy: copy_stamp, digest, base };
        self.index.files.insert(StoredPath(name.to_owned()), entry);
        Ok(())
    }

    /// Writes a file in the copy, with the times of the host's. Returns its stamp.
    fn write(
        &self,
        name: &Path,
        contents: &Contents,
        stat: Option<&Stat>,
    ) -> io::Result<Option<FileStamp>> {
        let place = NoFollowPath::create_parents(&self.location().join(name))?;
        let (temp_file, file) = place.create_temp_file_with(contents, &self.staging)?;
        if let (Some(file), Some(stat)) = (file, stat) {
            rustix::fs::futimens(file, &platform::times_of(stat))?;
        }
        place.replace_with(temp_file)?;
        Ok(place.stat()?.as_ref().map(FileStamp::of))
    }

    fn copy_large_file(&self, name: &Path) -> io::Result<Option<FileStamp>> {
        let mut original = self.on_host(name)?.open_file()?;
        let place = NoFollowPath::create_parents(&self.location().join(name))?;
        let (temp_file, mut file) = place.create_temp_file(&self.staging)?;
        io::copy(&mut original, &mut file)?;
        file.set_permissions(original.metadata()?.permissions())?;
        place.replace_with(temp_file)?;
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

    fn remove_directory(&mut self, name: &Path) -> io::Result<()> {
        if let Some(place) = NoFollowPath::find(&self.location().join(name))? {
            place.remove_if_empty();
        }
        self.index.directories.remove(name);
        self.index_has_changed = true;
        Ok(())
    }
}

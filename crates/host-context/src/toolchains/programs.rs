//! Follows `PATH`, and single programs, to the install trees that they need.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use store::real_path;

use super::listing::{Entry, entries};
use super::names::{EntryKind, TreeKind, is_named_as_release, is_named_as_settings, is_offered_in};
use super::state::{Toolchains, is_system};
use crate::search::find_command;
use crate::{interpreter_of, is_executable};

/// Directories of these names hold programs, and the rest of their tree is beside them.
const PROGRAM_DIRECTORIES: &[&str] = &[".bin", "bin", "condabin", "libexec", "sbin", "shims"];

/// The most links that are followed out of one directory.
const MAX_LINKS: usize = 256;

/// The most programs that one command needs: a script, its interpreter, and that one's own
/// interpreter if it is a shim.
const MAX_INTERPRETER_CHAIN: usize = 3;

/// How a program was found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum FoundBy {
    /// It is the command, or a tool's or a server's program.
    Name,
    /// A link on `PATH` leads to it.
    Link,
}

impl Toolchains<'_> {
    /// Offers a program, given by name or path, with its install tree and its interpreter's.
    pub fn add_command(&mut self, program: &OsStr) {
        let mut next = find_command(program, &self.spec.host.directory, &self.search_path);
        for _ in 0..MAX_INTERPRETER_CHAIN {
            let Some(path) = next else { return };
            let Some(real) = self.add_program(&path, FoundBy::Name) else { return };
            next = interpreter_of(&real, &self.search_path);
        }
    }

    /// Offers the program or script at `path`, even if discovery has masked it, and what it needs.
    pub fn add_code(&mut self, path: &Path) {
        if let Some(real) = self.offer(path) {
            self.masks.remove(&real);
        }
        self.add_command(path.as_os_str());
    }

    /// Like [`add_code`](Self::add_code), with the packages or the virtual environment that it lies
    /// in.
    pub fn add_script(&mut self, path: &Path) {
        for script in [path, &real_path(path)] {
            if let Some(packages) = packages_around(script) {
                self.offer(packages);
            }
            if let Some(environment) = script.ancestors().nth(2)
                && environment.join("pyvenv.cfg").is_file()
            {
                self.add_tree(environment, TreeKind::Release);
            }
        }
        self.add_code(path);
    }

    /// Offers a directory on `PATH`, and the install trees of the programs in it.
    pub(super) fn add_directory_of_programs(&mut self, directory: &Path) {
        let Some(resolved) = self.resolve(directory) else { return };
        let real = resolved.real;
        if is_system(&real) {
            self.offer(directory);
            self.add_prefix_of(&real);
            if real.starts_with("/usr/local") {
                self.follow_links(&entries(&real));
            }
            return;
        }

        let all = entries(&real);
        self.follow_links(&all);
        if real.join(".git").exists() {
            self.add_tree(directory, TreeKind::Checkout);
        } else if is_program_directory(&real) {
            self.offer_program_directory(directory, &real, all);
            self.add_prefix_of(&real);
        } else if self.is_release(&real) {
            self.add_tree(directory, TreeKind::Release);
        } else if self.is_in_repository(&real) {
            self.add_tree(directory, TreeKind::Checkout);
        } else {
            self.add_tree(directory, TreeKind::Mixed);
        }
    }

    /// Offers a directory such as `bin`, and masks those of its entries that are no part of a
    /// program.
    fn offer_program_directory(&mut self, directory: &Path, real: &Path, all: Vec<Entry>) {
        let is_in_release = real.parent().is_some_and(|prefix| self.is_release(prefix));
        let is_stray = if is_in_release { is_stray_in_release } else { is_stray_in_own_bin };
        let (strays, parts): (Vec<Entry>, Vec<Entry>) = all.into_iter().partition(is_stray);

        tracing::debug!(?directory, masked = strays.len(), "offering a directory of programs");
        self.offer_without(directory, &strays);
        if is_in_release {
            return;
        }
        for part in parts {
            if !part.is_link() && part.is_directory() {
                self.mask_credentials_beneath(&part.path);
            }
        }
    }

    /// Offers the programs that links among `entries` lead to, if those lie in another directory.
    fn follow_links(&mut self, entries: &[Entry]) {
        for link in entries.iter().filter(|entry| entry.is_link()).take(MAX_LINKS) {
            if let Ok(target) = link.path.read_link()
                && target.components().count() > 1
                && !is_system(&target)
            {
                self.add_program(&link.path, FoundBy::Link);
            }
        }
    }

    /// Offers the program at `path` and its install tree. Returns its real path, if it is a program
    /// and may be read.
    fn add_program(&mut self, path: &Path, found_by: FoundBy) -> Option<PathBuf> {
        if !is_executable(path) {
            return None;
        }
        let real = self.offer(path)?;
        let directory = real.parent()?;

        if let Some(packages) = packages_around(&real) {
            let is_new = !self.offered.contains_key(packages);
            if self.offer(packages).is_some() && is_new && !is_system(packages) {
                self.mask_credentials_in_packages(packages);
            }
        } else if is_program_directory(directory) {
            self.add_prefix_of(directory);
        } else if directory.parent() == Some(&self.home.join(".local/lib")) {
            self.mask_settings_beside_program(directory);
            self.offer(directory);
        } else if !is_system(&real)
            && (found_by == FoundBy::Name || self.is_install_location(directory))
            && !self.is_in_repository(directory)
            && let Some(tree) = tree_named_for(directory, path)
        {
            self.add_tree(directory, tree);
        }
        Some(real)
    }

    /// Offers the install tree of which the real directory `programs` is the `bin`.
    fn add_prefix_of(&mut self, programs: &Path) {
        let Some(prefix) = programs.parent() else { return };
        if !is_program_directory(programs) || self.visited.contains(prefix) {
            return;
        }

        if prefix == self.home.join(".local") {
            // `pip install --user` and `npm --prefix` put their code here.
            self.visited.insert(prefix.to_owned());
            if let Some(real) = self.offer(&prefix.join("lib")) {
                self.mask_credentials_beneath(&real);
            }
        } else if is_system(prefix) || self.is_release(prefix) {
            self.add_tree(prefix, TreeKind::Release);
        } else if prefix.join("Cellar").exists() || !self.is_in_repository(prefix) {
            self.add_tree(prefix, TreeKind::Prefix);
        } else {
            tracing::debug!(?prefix, "left out an install tree: it lies in a repository");
        }

        if prefix.join("conda-meta").is_dir() && self.resolve(prefix).is_some() {
            self.manager_roots.insert(prefix.to_owned());
        }
    }

    /// Whether programs get installed around the real directory: in `/opt`, or under a dot in the
    /// home.
    fn is_install_location(&self, real: &Path) -> bool {
        let in_home = real.strip_prefix(&self.home).map(|rest| rest.as_os_str().as_encoded_bytes());
        real.starts_with("/opt") || in_home.is_ok_and(|rest| rest.starts_with(b"."))
    }
}

fn is_program_directory(directory: &Path) -> bool {
    PROGRAM_DIRECTORIES.iter().any(|name| directory.ends_with(name))
}

/// Whether an entry of a `bin` that the user fills is no part of any program. It may be anything
/// that they left there, so it must look like code.
fn is_stray_in_own_bin(entry: &Entry) -> bool {
    !entry.is_link() && !is_offered_in(TreeKind::Mixed, &entry.name, entry.kind())
}

/// Whether an entry of an installed version's `bin` is no part of any program. Installers put
/// helpers of every kind there, so only what is named like settings is in doubt.
fn is_stray_in_release(entry: &Entry) -> bool {
    // Maven's `m2.conf` and Qt's `qt.conf` tell them where their own parts are.
    let name = entry.name.trim_end_matches(".conf");
    if entry.is_link() || !is_named_as_settings(name) {
        return false;
    }
    let kind = entry.kind();
    if kind == EntryKind::Executable && !entry.name.starts_with(".env") {
        return false;
    }
    !is_offered_in(TreeKind::Mixed, &entry.name, kind)
}

/// The outermost `node_modules` that contains `path`.
fn packages_around(path: &Path) -> Option<&Path> {
    path.ancestors().filter(|ancestor| ancestor.ends_with("node_modules")).last()
}

/// The kind of install tree that `directory` is, if its name ties it to the `program` in it.
///
/// The folders of `/opt/zig-0.14/zig` and `~/.local/share/claude/versions/2.1` are
/// releases, and that of `~/.tool/tool` holds the tool's settings too.
fn tree_named_for(directory: &Path, program: &Path) -> Option<TreeKind> {
    let folder = directory.file_name()?.to_string_lossy();
    let program = program.file_name()?.to_string_lossy();
    let after_name = folder.trim_start_matches('.').strip_prefix(&*program);
    let has_its_name = after_name.is_some_and(|rest| !rest.starts_with(char::is_alphabetic));
    let is_only_a_version =
        folder.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
    if is_named_as_release(&folder) && (has_its_name || is_only_a_version) {
        Some(TreeKind::Release)
    } else if has_its_name || folder == "versions" {
        Some(TreeKind::Mixed)
    } else {
        None
    }
}

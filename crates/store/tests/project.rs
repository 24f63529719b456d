//! A project's identity, against a real file system.

#![cfg(test)]
#![cfg(target_os = "linux")]

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Barrier;
use std::thread;

use records::Environment;
use store::{AppDirs, FileId, LocationChange, ProjectState, WritableHistory, file_name_for_path};
use tempfile::TempDir;

struct Home {
    _directory: TempDir,
    app_dirs: AppDirs,
}

impl Home {
    fn new() -> Self {
        let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let mut env = Environment::default();
        env.set("HOME", directory.path().canonicalize().unwrap());
        Self { app_dirs: AppDirs::locate(&env, &[]).unwrap(), _directory: directory }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.app_dirs.home.join(name)
    }

    fn shell(&self, script: &str) {
        let status =
            Command::new("sh").args(["-ec", script]).current_dir(&self.app_dirs.home).status();
        assert!(status.unwrap().success(), "{script}");
    }

    /// Locates a project, and checks that a peek gave the same answer beforehand.
    fn locate(&self, name: &str) -> ProjectState {
        let peeked = ProjectState::peek(&self.app_dirs, &self.path(name)).unwrap();
        let located = ProjectState::locate(&self.app_dirs, &self.path(name)).unwrap();
        assert_eq!(peeked.name(), located.name());
        assert_eq!(peeked.location_change(), located.location_change());
        located
    }

    fn name(&self, name: &str) -> String {
        self.locate(name).name().to_owned()
    }

    /// Each record's path and identity. A write replaces the file, and so changes its identity.
    fn records(&self) -> BTreeSet<(PathBuf, Option<FileId>)> {
        let files = self.app_dirs.state.join("identity").read_dir().unwrap();
        let paths = files.map(|file| file.unwrap().path());
        paths.map(|path| (path.clone(), FileId::at(&path))).collect()
    }
}

#[test]
fn a_name_follows_its_directory_and_a_known_project_costs_no_write() {
    let home = Home::new();
    home.shell("mkdir a");
    let first = home.name("a");
    assert_eq!(first, file_name_for_path(&home.path("a")));
    let records = home.records();
    assert_eq!(home.locate("a").location_change(), &LocationChange::Unchanged);
    assert_eq!(home.records(), records);

    home.shell("mv a b; mkdir a");
    let newcomer = home.locate("a");
    assert_eq!(newcomer.location_change(), &LocationChange::ReplacedAnother);
    assert_ne!(newcomer.name(), first);
    let moved = home.locate("b");
    assert_eq!(moved.name(), first);
    assert_eq!(moved.first_root(), home.path("a"));
    assert_eq!(moved.location_change(), &LocationChange::MovedFrom(home.path("a")));
    assert!(WritableHistory::read(&home.app_dirs).unwrap().contains(&home.path("b")));

    home.shell("mv a c; mv b a; ln -s a b");
    assert_eq!(home.name("a"), first);
    assert_eq!(home.name("c"), newcomer.name());
}

#[test]
fn a_project_is_followed_when_a_link_takes_the_place_of_its_parent() {
    let home = Home::new();
    home.shell("mkdir -p old/a");
    let first = home.name("old/a");
    home.shell("mv old new; ln -s new old");
    assert_eq!(home.name("new/a"), first);
}

#[test]
fn another_git_directory_is_another_project_unless_one_is_expected() {
    let home = Home::new();
    let root = home.path("a");
    home.shell("mkdir a");
    let first = home.locate("a");
    for change in ["echo one > a/.git", "rm a/.git; echo two > a/.git", "rm a/.git; mkdir a/.git"] {
        home.shell(change);
        assert_eq!(home.name("a"), first.name());
        first.record_repository(&root).unwrap();
    }
    home.shell("mv a/.git first; mkdir a/.git");
    assert_ne!(home.name("a"), first.name());
    home.shell("mv a/.git second; mv first a/.git");
    assert_eq!(home.name("a"), first.name());

    first.expect_any_repository().unwrap();
    for change in ["mv a/.git first; mkdir a/.git", "mv a/.git third; mv second a/.git"] {
        home.shell(change);
        assert_eq!(home.name("a"), first.name());
    }
    first.record_repository(&root).unwrap();
    assert_eq!(home.name("a"), first.name());
    home.shell("mv a/.git fourth; mkdir a/.git");
    assert_ne!(home.name("a"), first.name());
}

#[test]
fn fifty_at_once_agree_on_one_new_name() {
    let home = Home::new();
    home.shell("mkdir a");
    let first = home.name("a");
    home.shell("mv a b; mkdir a");
    let barrier = Barrier::new(50);
    let locate = || {
        barrier.wait();
        ProjectState::locate(&home.app_dirs, &home.path("a")).unwrap().name().to_owned()
    };
    let names: BTreeSet<String> = thread::scope(|scope| {
        let threads: Vec<_> = (0..50).map(|_| scope.spawn(locate)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert_eq!(names, BTreeSet::from([home.name("a")]));
    assert!(!names.contains(&first));
}

#[test]
fn an_update_that_was_cut_short_is_finished_with_the_same_answer() {
    for change in ["mv a b; mkdir a", "mv a/.git b; mkdir a/.git", "mv a c; mv d a"] {
        let home = Home::new();
        home.shell("mkdir -p a/.git d; mkdir saved");
        home.locate("a");
        home.locate("d");
        home.shell(&format!("cp .local/state/airlock/identity/directory-* saved; {change}"));
        let name = home.name("a");
        // The directory's record is written last, so this is what a kill just before that leaves.
        home.shell("cd .local/state/airlock/identity; rm directory-*; cp ../../../../saved/* .");
        assert_eq!(home.name("a"), name, "{change}");
    }
}

#[test]
fn a_file_system_with_no_lasting_identities_goes_by_path() {
    let home = Home::new();
    let root = Path::new("/proc/sys");
    assert_eq!(
        ProjectState::locate(&home.app_dirs, root).unwrap().name(),
        file_name_for_path(root)
    );
    let records = home.records();
    assert_eq!(records.len(), 1);
    assert_eq!(
        ProjectState::locate(&home.app_dirs, root).unwrap().name(),
        file_name_for_path(root)
    );
    assert_eq!(home.records(), records);
}

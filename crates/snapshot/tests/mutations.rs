//! Any single change to a copy is reported by its exact path.

#![cfg(test)]

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use snapshot::{Change, Exclusions, Snapshot, SnapshotStore};

const NAMES: &[&[u8]] = &[b"a", b"A", b"a b", b"a.b", b"new\nline", b"caf\xe9", b"-", b".hidden"];

#[derive(Debug, Clone)]
enum Node {
    File(Vec<u8>, u32),
    Link,
    EmptyDirectory,
}

#[derive(Debug, Clone, Copy)]
enum Mutation {
    AddSibling,
    Delete,
    FlipModeBit,
    /// Changes a file's contents, and keeps its size and its time.
    FlipContentBit,
    Append,
    ChangeType,
}

const MUTATIONS: &[Mutation] = &[
    Mutation::AddSibling,
    Mutation::Delete,
    Mutation::FlipModeBit,
    Mutation::FlipContentBit,
    Mutation::Append,
    Mutation::ChangeType,
];

fn trees() -> impl Strategy<Value = BTreeMap<PathBuf, Node>> {
    let bytes = prop::collection::vec(any::<u8>(), 0..40);
    let file = (bytes, select(&[0o644, 0o600, 0o755, 0o666][..]));
    let file = file.prop_map(|(bytes, mode)| Node::File(bytes, mode));
    let node = prop_oneof![4 => file, 1 => Just(Node::Link), 1 => Just(Node::EmptyDirectory)];
    let path = prop::collection::vec(select(NAMES), 1..4);
    let path = path.prop_map(|names| names.into_iter().map(OsStr::from_bytes).collect::<PathBuf>());
    prop::collection::btree_map(path, node, 1..12).prop_map(|mut tree| {
        // Only leaves are kept, since a file cannot be the parent of another.
        let paths: Vec<_> = tree.keys().cloned().collect();
        tree.retain(|path, _| !paths.iter().any(|other| other != path && other.starts_with(path)));
        tree
    })
}

fn create(path: &Path, node: &Node) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    match node {
        Node::File(bytes, mode) => fs::write(path, bytes)
            .and_then(|()| fs::set_permissions(path, Permissions::from_mode(*mode))),
        Node::Link => symlink("a", path),
        Node::EmptyDirectory => fs::create_dir(path),
    }
    .unwrap();
}

fn take_snapshot(base: &Path) -> Snapshot {
    let source = base.join("source");
    let mut snapshot = SnapshotStore::at(base.join("store")).reserve("id", &source).unwrap();
    snapshot.fill(&source, &Exclusions::default(), &|_| true).unwrap();
    snapshot
}

/// Changes one thing at or beside `path`, and returns what should be reported.
fn mutate(
    top: &Path,
    path: &Path,
    node: &Node,
    mutation: Mutation,
    at: Index,
) -> (PathBuf, Change) {
    let full = top.join(path);
    let remove = || fs::remove_file(&full).or_else(|_| fs::remove_dir(&full)).unwrap();
    let change = match (mutation, node) {
        (Mutation::AddSibling, _) => {
            let added = path.with_file_name("added");
            create(&top.join(&added), node);
            return (added, Change::Added);
        }
        (Mutation::Delete, _) => {
            remove();
            Change::Deleted
        }
        (Mutation::FlipModeBit, _) => {
            // A link has no mode of its own, so its directory is changed instead.
            let changed = path.ancestors().find(|above| !top.join(above).is_symlink()).unwrap();
            let mode = top.join(changed).metadata().unwrap().permissions().mode();
            let bit = at.get(&[0o1, 0o2, 0o4, 0o10, 0o20, 0o40, 0o1000, 0o4000]);
            fs::set_permissions(top.join(changed), Permissions::from_mode(mode ^ bit)).unwrap();
            return (if changed == "" { ".".into() } else { changed.into() }, Change::Mode);
        }
        (Mutation::FlipContentBit, Node::File(bytes, _)) if !bytes.is_empty() => {
            let mut bytes = bytes.clone();
            let time = full.metadata().unwrap().modified().unwrap();
            *at.get_mut(&mut bytes) ^= 1;
            fs::write(&full, bytes).unwrap();
            fs::File::open(&full).unwrap().set_modified(time).unwrap();
            Change::Modified
        }
        (Mutation::FlipContentBit | Mutation::Append, Node::File(bytes, _)) => {
            fs::write(&full, [&bytes[..], b"\0"].concat()).unwrap();
            Change::Modified
        }
        // A target counts as changed even if it leads to the same place.
        (Mutation::FlipContentBit | Mutation::Append, Node::Link) => {
            remove();
            symlink("a/", &full).unwrap();
            Change::Modified
        }
        _ => {
            remove();
            create(
                &full,
                if matches!(node, Node::Link) { &Node::EmptyDirectory } else { &Node::Link },
            );
            Change::Modified
        }
    };
    (path.to_owned(), change)
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_single_mutation_is_reported_by_its_exact_path(
        tree in trees(), which: Index, mutation in select(MUTATIONS), at: Index,
    ) {
        let directory = tempfile::tempdir().unwrap();
        let base = directory.path().canonicalize().unwrap();
        for (path, node) in &tree {
            create(&base.join("source").join(path), node);
        }
        let snapshot = take_snapshot(&base);
        prop_assert_eq!(snapshot.verify(&|_| true).unwrap(), []);

        let (path, node) = tree.iter().nth(which.index(tree.len())).unwrap();
        let expected = mutate(snapshot.path(), path, node, mutation, at);
        // The manifest on the disk says the same as the one in memory.
        for snapshot in [&snapshot, &SnapshotStore::at(base.join("store")).open(snapshot.path()).unwrap()] {
            let drift = snapshot.verify(&|_| true).unwrap();
            let drift: Vec<_> = drift.into_iter().map(|drift| (drift.path, drift.change)).collect();
            prop_assert_eq!(drift, std::slice::from_ref(&expected));
        }
    }
}

#[test]
fn a_source_that_is_changing_gives_a_copy_that_matches_its_manifest() {
    let directory = tempfile::tempdir().unwrap();
    let base = directory.path().canonicalize().unwrap();
    let done = AtomicBool::new(false);
    let source = base.join("source");
    fs::create_dir(&source).unwrap();
    let churn = || {
        for round in (0usize..).take_while(|_| !done.load(Ordering::Relaxed)) {
            fs::write(source.join("rewritten"), vec![round as u8; round * 7919 % 400_000]).unwrap();
            let path = source.join(format!("kind-{}", round % 5));
            if path.symlink_metadata().is_ok() {
                fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).unwrap();
            }
            match round % 3 {
                0 => create(&path.join("inner"), &Node::File(vec![1; 999], 0o600)),
                1 => create(&path, &Node::Link),
                _ => create(&path, &Node::File(vec![2; 99], 0o755)),
            }
        }
    };
    let drift = std::thread::scope(|scope| {
        scope.spawn(churn);
        let rounds = scope.spawn(|| {
            (0..200)
                .flat_map(|_| take_snapshot(&base).verify(&|_| true).unwrap())
                .collect::<Vec<_>>()
        });
        let drift = rounds.join();
        done.store(true, Ordering::Relaxed);
        drift.unwrap()
    });
    assert_eq!(drift, []);
}

//! The store against a real file system.

#![cfg(test)]

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Barrier;
use std::thread;

use records::Code;
use serde::{Deserialize, Serialize};
use store::{Links, Loaded, PrivateDir, ReadError, ReadOnce, Versioned};
use tempfile::TempDir;

fn temp_private_dir() -> (TempDir, PrivateDir) {
    let temp = tempfile::tempdir().unwrap();
    let directory = PrivateDir::create(&temp.path().join("a/private")).unwrap();
    (temp, directory)
}

fn mode(path: &Path) -> u32 {
    fs::symlink_metadata(path).unwrap().mode() & 0o7777
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Counter {
    count: u32,
}

impl Versioned for Counter {
    const VERSION: u32 = 1;
}

#[test]
fn sockets_bound_by_16_threads_at_once_are_never_wider_and_the_umask_stays() {
    let (temp, directory) = temp_private_dir();
    let ordinary_mode = |name: String| {
        fs::create_dir(temp.path().join(&name)).unwrap();
        mode(&temp.path().join(name))
    };
    let expected = ordinary_mode("control".into());
    let barrier = Barrier::new(16);
    // Each round gives the mode of its socket, and that of a directory made just afterwards.
    let rounds = |thread: usize| {
        let mut modes = Vec::new();
        for round in 0..200 {
            let name = format!("{thread}-{round}");
            barrier.wait();
            let listener = directory.listen(&name);
            let path = directory.path().join(&name);
            // A panic here would leave the other threads waiting at the barrier.
            if listener.is_ok() && UnixStream::connect(&path).is_ok() {
                modes.push(Some((mode(&path), ordinary_mode(name))));
            } else {
                modes.push(None);
            }
        }
        modes
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..16).map(|thread| scope.spawn(move || rounds(thread))).collect();
        for thread in threads {
            assert_eq!(thread.join().unwrap(), vec![Some((0o600, expected)); 200]);
        }
    });
}

#[test]
fn a_directory_is_private_or_refused() {
    let (temp, directory) = temp_private_dir();
    let path = directory.path();
    assert_eq!(mode(path), 0o700);

    fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
    PrivateDir::create(path).unwrap();
    assert_eq!(mode(path), 0o700);

    symlink(path, temp.path().join("link")).unwrap();
    assert_eq!(
        PrivateDir::create(&temp.path().join("link")).unwrap_err().code(),
        Code::AnchorUnsafe
    );
    symlink(temp.path(), path.join("child")).unwrap();
    assert_eq!(directory.create_child("child").unwrap_err().code(), Code::AnchorUnsafe);
    fs::set_permissions(path, Permissions::from_mode(0o770)).unwrap();
    assert_eq!(PrivateDir::create(path).unwrap_err().code(), Code::AnchorUnsafe);
}

#[test]
fn another_users_directory_is_refused() {
    let (_temp, directory) = temp_private_dir();
    // Root can give a directory away, and anyone else finds one of root's.
    let given = std::os::unix::fs::chown(directory.path(), Some(65534), None).is_ok();
    let refusal =
        PrivateDir::open(if given { directory.path() } else { Path::new("/usr") }).unwrap_err();
    assert_eq!(refusal.code(), Code::AnchorUnsafe);
    assert!(refusal.cause().contains("another user"), "{refusal}");
}

#[test]
fn locked_updates_lose_nothing_and_readers_never_see_a_part() {
    let (_temp, directory) = temp_private_dir();
    directory.save("counter", &Counter { count: 0 }).unwrap();
    let load = || directory.read_record::<Counter>("counter").unwrap().unwrap().count;
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                for _ in 0..10 {
                    assert!(load() < 80);
                    let _lock = directory.lock().unwrap();
                    assert!(directory.try_lock().unwrap().is_none());
                    directory.save("counter", &Counter { count: load() + 1 }).unwrap();
                }
            });
        }
    });
    assert_eq!(load(), 80);
    assert_eq!(directory.names().unwrap(), ["counter"]);
    assert_eq!(mode(&directory.path().join("counter")), 0o600);
}

#[test]
fn damage_and_other_versions_are_unreadable() {
    let (_temp, directory) = temp_private_dir();
    assert_eq!(directory.load::<Counter>("record"), Loaded::Missing);
    directory.write("record", br#"{"version": 1, "count": 3}"#).unwrap();
    assert_eq!(directory.load("record"), Loaded::Found(Counter { count: 3 }));
    for text in [r#"{"version": 2, "count": 3}"#, r#"{"count": 3}"#, r#"{"version": 1, "cou"#, ""] {
        directory.write("record", text.as_bytes()).unwrap();
        assert_eq!(directory.load::<Counter>("record"), Loaded::Unreadable, "{text}");
    }
}

#[test]
fn reading_is_bounded_and_never_waits() {
    let temp = tempfile::tempdir().unwrap();
    let path = |name| temp.path().canonicalize().unwrap().join(name);
    fs::write(path("file"), "1234").unwrap();
    symlink("file", path("link")).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, path("fifo"), 0o600.into()).unwrap();

    assert_eq!(ReadOnce::open(&path("link"), Links::Follow, 4).unwrap().unwrap().bytes(), b"1234");
    assert!(matches!(ReadOnce::open(&path("link"), Links::Refuse, 4), Err(ReadError::Io(_))));
    assert!(matches!(ReadOnce::open(&path("file"), Links::Refuse, 3), Err(ReadError::TooLarge(3))));
    for path in [path("fifo"), "/dev/zero".into(), path(".")] {
        assert!(matches!(ReadOnce::open(&path, Links::Follow, 4), Err(ReadError::NotRegular)));
    }
}

#[test]
fn a_rewrite_keeps_the_mode_and_a_concurrent_change_and_leaves_no_temp_file() {
    let (_temp, directory) = temp_private_dir();
    let path = directory.path().canonicalize().unwrap().join("file");
    store::rewrite(&path, 99, |_| Ok(b"first".to_vec())).unwrap();
    fs::set_permissions(&path, Permissions::from_mode(0o640)).unwrap();

    let append = |old: Option<&[u8]>| {
        if old == Some(b"first") {
            fs::write(&path, "theirs").unwrap();
        }
        Ok([old.unwrap(), b" and ours"].concat())
    };
    store::rewrite(&path, 99, append).unwrap();

    assert_eq!(fs::read(&path).unwrap(), b"theirs and ours");
    assert_eq!(mode(&path), 0o640);
    assert_eq!(directory.names().unwrap(), ["file"]);
}

#[test]
fn a_failed_replacement_leaves_no_temp_file() {
    let (_temp, directory) = temp_private_dir();
    directory.create_child("taken").unwrap();
    assert!(directory.write("taken", b"bytes").is_err());
    assert_eq!(directory.names().unwrap(), ["taken"]);
}

#[test]
fn links_in_a_hostile_directory_lead_nowhere() {
    let (temp, directory) = temp_private_dir();
    let home = directory.hostile_child("home").unwrap();
    fs::write(temp.path().join("canary"), "host").unwrap();
    symlink(temp.path(), home.path().join("parent")).unwrap();
    symlink(temp.path().join("canary"), home.path().join("file")).unwrap();

    for path in ["parent/canary", "file", "../../../canary"] {
        assert!(home.read(Path::new(path), 9).is_err(), "{path}");
    }
    assert!(home.write(Path::new("parent/canary"), b"x").is_err());
    home.write(Path::new("file"), b"inside").unwrap();
    assert_eq!(home.read(Path::new("file"), 9).unwrap().unwrap().bytes(), b"inside");

    // Build a tree that is deeper than the longest path, with mode 0 at every level.
    let script =
        "for i in $(seq 60); do d=$(printf %0100d 1); mkdir $d 1; cd -P $d; chmod 0 ..; done";
    let built =
        std::process::Command::new("bash").args(["-ec", script]).current_dir(home.path()).status();
    assert!(built.unwrap().success());
    directory.remove("home").unwrap();
    assert!(directory.names().unwrap().is_empty());
    assert_eq!(fs::read(temp.path().join("canary")).unwrap(), b"host");
}

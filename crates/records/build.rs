//! Takes the version from the latest git tag such as `v1.2.3`, and from Cargo where there is none.

use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let version = version_from_tag().unwrap_or_else(|| env!("CARGO_PKG_VERSION").to_owned());
    println!("cargo::rustc-env=AIRLOCK_VERSION={version}");
}

fn version_from_tag() -> Option<String> {
    // If the sources were copied into some other repository, its tags are not Airlock's.
    if !Path::new("../../.git").exists() {
        return None;
    }
    rerun_if_changed("refs/tags");
    rerun_if_changed("packed-refs");
    let description = git(&["describe", "--tags", "--match=v[0-9]*"])?;

    // The description counts the commits since the tag. With no tag, a commit rebuilds nothing.
    rerun_if_changed("logs/HEAD");
    description.strip_prefix('v').map(str::to_owned)
}

/// Has Cargo run this script again when the named file in the git directory changes.
fn rerun_if_changed(name: &str) {
    // Cargo would take a missing file for one that changes before every build.
    if let Some(path) = git(&["rev-parse", "--git-path", name])
        && Path::new(&path).exists()
    {
        println!("cargo::rerun-if-changed={path}");
    }
}

/// What git prints, or `None` if it fails or is not installed.
fn git(args: &[&str]) -> Option<String> {
    let output = Command::new("git").args(args).output().ok()?;
    if !output.status.success() {
        return None;
    }
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

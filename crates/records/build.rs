//! Takes the version from the latest git tag such as `v1.2.3`, and from Cargo where there is none.

use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // The tags of a repository that merely holds a copy of ours say nothing.
    let is_our_repository = Path::new("../../.git").exists();
    let tagged = if is_our_repository { from_tag().or_else(from_cargos_tag) } else { None };
    let version = tagged.or_else(|| std::env::var("CARGO_PKG_VERSION").ok());
    println!("cargo::rustc-env=AIRLOCK_VERSION={}", version.unwrap_or_default());
}

fn from_tag() -> Option<String> {
    ["refs/tags", "packed-refs"].into_iter().for_each(watch);
    (!git(&["tag", "--list", "v[0-9]*"])?.is_empty()).then(|| watch("logs/HEAD"))?;
    // Of several on one commit, a release comes before its candidates.
    let here = git(&[
        "-c",
        "versionsort.suffix=-",
        "tag",
        "--points-at=HEAD",
        "--sort=-v:refname",
        "v[0-9]*",
    ])?;
    let tag = here
        .lines()
        .next()
        .map(Into::into)
        .or_else(|| git(&["describe", "--tags", "--match=v[0-9]*"]))?;
    Some(tag.strip_prefix('v')?.into())
}

/// `cargo install --git URL --tag TAG` builds in a clone that has no tags. The one that was asked for
/// is in Cargo's own copy of the repository, which is that clone's origin.
fn from_cargos_tag() -> Option<String> {
    Path::new("../../.cargo-ok").exists().then_some(())?;
    git(&["config", "remote.origin.url"]).filter(|url| url.starts_with("file://"))?;
    let (head, tags) =
        (git(&["rev-parse", "HEAD"])?, git(&["ls-remote", "origin", "tags/v[0-9]*"])?);
    let here = tags.lines().filter_map(|line| line.strip_prefix(&head)?.rsplit_once("/tags/v"));
    let versions = here.map(|(_, version)| version.trim_end_matches("^{}"));
    versions.min_by_key(|version| version.contains('-')).map(Into::into)
}

fn watch(name: &str) {
    let path = git(&["rev-parse", "--path-format=absolute", "--git-path", name]);
    if let Some(path) = path.filter(|path| Path::new(path).exists()) {
        println!("cargo::rerun-if-changed={path}");
    }
}

fn git(args: &[&str]) -> Option<String> {
    let output = Command::new("git").args(args).output().ok().filter(|it| it.status.success())?;
    Some(String::from_utf8(output.stdout).ok()?.trim().into())
}

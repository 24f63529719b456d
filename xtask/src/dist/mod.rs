//! Makes the files of a release, and runs the whole chain from each way to install.

mod sbom;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use xtask::requirements::USER_NAMESPACES;

use crate::dogfood;
use crate::workspace::{self, BINARIES, Profile, cargo, output, root, run};

const DOCUMENTS: [&str; 5] = ["README.md", "CHANGELOG.md", "LICENSE-APACHE", "LICENSE-MIT", "docs"];
/// Each shell, and where its completions go under `share`.
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "bash-completion/completions/airlock"),
    ("fish", "fish/vendor_completions.d/airlock.fish"),
    ("zsh", "zsh/site-functions/_airlock"),
];

/// Makes a tarball that does not depend on who built it.
const TAR_OPTIONS: [&str; 5] =
    ["--owner=0", "--group=0", "--numeric-owner", "--sort=name", "--mode=go-w"];

pub(crate) fn make_release() -> Result<()> {
    let binaries = workspace::build(Profile::Release)?;
    let triple = workspace::host_triple()?;
    let version_line = output(Command::new(binaries.join("airlock")).arg("--version"))?;
    let version = version_line.split_whitespace().nth(1).context("airlock names no version")?;
    let name = format!("airlock-{version}-{triple}");
    let sbom = format!("{:#}\n", sbom::generate(version, &triple)?);

    let staging = tempfile::tempdir()?;
    lay_out_release(&staging.path().join(&name), &binaries, &sbom)?;

    let dist = workspace::target()?.join("dist");
    workspace::recreate_dir(&dist)?;
    fs::write(dist.join(format!("{name}.cdx.json")), sbom)?;
    let tarball = dist.join(format!("{name}.tar.gz"));
    let mut tar = Command::new("tar");
    run(tar.args(TAR_OPTIONS).arg("-czf").arg(&tarball).arg(&name).current_dir(&staging))?;
    write_checksums(&dist)?;

    check_tarball(&tarball)?;
    println!("The release is in {}.", dist.display());
    Ok(())
}

/// Also tries out `cargo install --git`, from the last commit.
pub(crate) fn make_release_and_check_install() -> Result<()> {
    make_release()?;
    let prefix = tempfile::tempdir()?;
    let url = format!("file://{}", root().display());
    let mut install = cargo(&["install", "--locked", "--git", &url, "airlock", "--root"]);
    // In the checkout's target directory, cargo would take what is built there for its own.
    run(install.arg(prefix.path()).env_remove("CARGO_TARGET_DIR").current_dir(&prefix))?;
    run_dogfood(&prefix.path().join("bin"))
}

/// Fills `top` with the release's files, laid out as `~/.local` is.
fn lay_out_release(top: &Path, binaries: &Path, sbom: &str) -> Result<()> {
    let create_dir = |path: &str| -> Result<PathBuf> {
        fs::create_dir_all(top.join(path))?;
        Ok(top.join(path))
    };
    for name in BINARIES {
        fs::copy(binaries.join(name), create_dir("bin")?.join(name))?;
    }
    for (shell, path) in COMPLETIONS {
        let (directory, name) = path.rsplit_once('/').context("no directory")?;
        let script = output(Command::new(binaries.join("airlock")).args(["completions", shell]))?;
        fs::write(create_dir(&format!("share/{directory}"))?.join(name), script)?;
    }
    run(&mut cargo(&["build", "--locked", "--package=airlock", "--example=man"]))?;
    let man = workspace::target()?.join("debug/examples/man");
    run(Command::new(man).current_dir(create_dir("share/man/man1")?))?;
    let documents = create_dir("share/doc/airlock")?;
    run(Command::new("cp").arg("-R").args(DOCUMENTS).arg(&documents).current_dir(root()))?;
    fs::write(documents.join("sbom.cdx.json"), sbom)?;
    write_checksums(top)
}

fn write_checksums(directory: &Path) -> Result<()> {
    let script = "find * -type f -exec sha256sum {} + | sort -k2";
    let sums = output(Command::new("sh").args(["-ec", script]).current_dir(directory))?;
    Ok(fs::write(directory.join("SHA256SUMS"), sums)?)
}

fn check_tarball(tarball: &Path) -> Result<()> {
    let unpacked = tempfile::tempdir()?;
    let mut tar = Command::new("tar");
    run(tar.args(["--strip-components=1", "-xf"]).arg(tarball).current_dir(&unpacked))?;
    let mut sha256sum = Command::new("sha256sum");
    run(sha256sum.args(["--quiet", "--check", "SHA256SUMS"]).current_dir(&unpacked))?;
    run_dogfood(&unpacked.path().join("bin"))
}

/// The machines that build releases deny user namespaces, so only `landlock` always runs.
fn run_dogfood(binaries: &Path) -> Result<()> {
    dogfood::run_with(binaries, 1, Some("landlock"))?;
    if USER_NAMESPACES.is_met() {
        dogfood::run_with(binaries, 1, None)?;
    }
    Ok(())
}

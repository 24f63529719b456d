//! Makes the files of a release, and runs the whole chain from each way to install.

mod sbom;

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::dogfood;
use crate::workspace::{self, BINARIES, cargo, output, root, run};

const DOCUMENTS: [&str; 5] = ["README.md", "CHANGELOG.md", "LICENSE-APACHE", "LICENSE-MIT", "docs"];
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "bash-completion/completions/airlock"),
    ("fish", "fish/vendor_completions.d/airlock.fish"),
    ("zsh", "zsh/site-functions/_airlock"),
];

pub(crate) fn run_all(check_install: bool) -> Result<()> {
    let (binaries, host) = (workspace::build(true)?, workspace::host()?);
    let said = output(Command::new(binaries.join("airlock")).arg("--version"))?;
    let version = said.split_whitespace().nth(1).context("airlock names no version")?;
    let (name, out) = (format!("airlock-{version}-{host}"), workspace::target()?.join("dist"));
    let (stage, sbom) = (tempfile::tempdir()?, format!("{:#}\n", sbom::of(version, &host)?));
    fill(&stage.path().join(&name), &binaries, &sbom)?;

    let _ = fs::remove_dir_all(&out);
    fs::create_dir_all(&out)?;
    fs::write(out.join(format!("{name}.cdx.json")), sbom)?;
    let tarball = out.join(format!("{name}.tar.gz"));
    let owner = ["--owner=0", "--group=0", "--numeric-owner", "--sort=name", "--mode=go-w"];
    run(Command::new("tar").args(owner).arg("-czf").arg(&tarball).arg(&name).current_dir(&stage))?;
    write_checksums(&out)?;

    let unpacked = tempfile::tempdir()?;
    run(Command::new("tar")
        .args(["--strip-components=1", "-xf"])
        .arg(&tarball)
        .current_dir(&unpacked))?;
    run(Command::new("sha256sum")
        .args(["--quiet", "--check", "SHA256SUMS"])
        .current_dir(&unpacked))?;
    try_out(&unpacked.path().join("bin"))?;
    check_install.then(install_from_git).transpose()?;
    println!("The release is in {}.", out.display());
    Ok(())
}

/// It is laid out as `~/.local` is.
fn fill(top: &Path, binaries: &Path, sbom: &str) -> Result<()> {
    let made = |path: &str| fs::create_dir_all(top.join(path)).map(|()| top.join(path));
    for name in BINARIES {
        fs::copy(binaries.join(name), made("bin")?.join(name))?;
    }
    for (shell, path) in COMPLETIONS {
        let (directory, name) = path.rsplit_once('/').context("no directory")?;
        let script = output(Command::new(binaries.join("airlock")).args(["completions", shell]))?;
        fs::write(made(&format!("share/{directory}"))?.join(name), script)?;
    }
    run(&mut cargo(&["build", "--locked", "--package=airlock", "--example=man"]))?;
    let man = workspace::target()?.join("debug/examples/man");
    run(Command::new(man).current_dir(made("share/man/man1")?))?;
    let documents = made("share/doc/airlock")?;
    run(Command::new("cp").arg("-R").args(DOCUMENTS).arg(&documents).current_dir(root()))?;
    fs::write(documents.join("sbom.cdx.json"), sbom)?;
    write_checksums(top)
}

fn write_checksums(directory: &Path) -> Result<()> {
    let script = "find * -type f -exec sha256sum {} + | sort -k2";
    let sums = output(Command::new("sh").args(["-ec", script]).current_dir(directory))?;
    Ok(fs::write(directory.join("SHA256SUMS"), sums)?)
}

/// With `landlock`, which also runs where releases are built.
fn try_out(binaries: &Path) -> Result<()> {
    let can_unshare = Command::new("unshare").args(["-Urm", "true"]).status()?.success();
    let mut backends = [Some("landlock")].into_iter().chain(can_unshare.then_some(None));
    backends.try_for_each(|backend| dogfood::try_out(binaries, 1, backend))
}

fn install_from_git() -> Result<()> {
    let (prefix, url) = (tempfile::tempdir()?, format!("file://{}", root().display()));
    let mut install = cargo(&["install", "--locked", "--git", &url, "airlock", "--root"]);
    // In the checkout's target directory, cargo would take what is built there for its own.
    run(install.arg(prefix.path()).env_remove("CARGO_TARGET_DIR").current_dir(&prefix))?;
    try_out(&prefix.path().join("bin"))
}

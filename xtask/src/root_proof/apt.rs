//! Fetches packages of Debian 12 and its backports.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::workspace::{output, run};

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// apt with sources and lists of its own, so that the host's stay as they are.
pub(super) struct Apt {
    directory: PathBuf,
}

impl Apt {
    /// Keeps its sources and lists in `directory`, and brings them up to date.
    pub(super) fn open(directory: &Path) -> Result<Self> {
        fs::create_dir_all(directory.join("lists/partial"))?;
        let mirror = hosts_mirror()?;
        let mut sources = String::new();
        for suite in ["bookworm", "bookworm-backports"] {
            sources += &format!("deb [signed-by={KEYRING}] {mirror} {suite} main\n");
        }
        fs::write(directory.join("sources.list"), sources)?;

        let apt = Self { directory: directory.into() };
        run(apt.command("apt-get").args(["-qq", "update"]))?;
        Ok(apt)
    }

    /// QEMU comes from the backports, since the older one would remove their `qemu-utils`.
    pub(super) fn install_qemu(&self) -> Result<()> {
        if Command::new("qemu-system-x86_64").arg("--version").output().is_ok() {
            return Ok(());
        }
        let mut install = self.command("apt-get");
        install.args(["-qq", "install", "--yes", "--no-install-recommends", "--no-remove"]);
        install.args(["-t", "bookworm-backports", "qemu-system-x86"]);
        run(install.env("DEBIAN_FRONTEND", "noninteractive"))
    }

    /// The first package that `package` depends on.
    pub(super) fn first_dependency(&self, package: &str) -> Result<String> {
        let about = output(self.command("apt-cache").args(["show", package]))?;
        let depends = about.lines().find_map(|line| line.strip_prefix("Depends: "));
        let first = depends.and_then(|list| list.split(' ').next());
        Ok(first.with_context(|| format!("{package} depends on nothing"))?.into())
    }

    /// Puts the files of `package` in `destination`, without installing it.
    pub(super) fn unpack(&self, package: &str, destination: &Path) -> Result<()> {
        let download = tempfile::tempdir()?;
        run(self.command("apt-get").args(["-qq", "download", package]).current_dir(&download))?;
        let file = download.path().read_dir()?.next().context("nothing was downloaded")??;
        run(Command::new("dpkg").arg("-x").arg(file.path()).arg(destination))
    }

    fn command(&self, program: &str) -> Command {
        let directory = self.directory.display();
        let options = [
            &format!("Dir::Etc::SourceList={directory}/sources.list"),
            &format!("Dir::State::Lists={directory}/lists"),
            "Dir::Etc::SourceParts=-",
            "Dir::Cache::pkgcache=",
            "Dir::Cache::srcpkgcache=",
            "APT::Sandbox::User=root",
        ];
        let mut command = Command::new(program);
        for option in options {
            command.args(["-o", option]);
        }
        command
    }
}

/// The mirror from which the host gets Debian 12.
fn hosts_mirror() -> Result<String> {
    let mut list = Command::new("apt-get");
    list.args(["indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)"]);
    let sources = output(&mut list)?;
    let mirror = sources.lines().find_map(|line| line.strip_prefix("bookworm "));
    Ok(mirror.context("this needs Debian 12")?.into())
}

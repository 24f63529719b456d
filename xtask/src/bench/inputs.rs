//! The files, servers and other programs that the measurements work on.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use anyhow::Result;

use crate::scratch::Scratch;
use crate::workspace;

pub(super) const GITCONFIG: &str = "[user]\nname = Someone\nemail = someone@example.test\n";

/// The server of a project whose hosts are never asked for anything.
pub(super) const UNUSED_SERVER: &str = "127.0.0.1:9";

const SAMPLE_BYTES: usize = 16 << 20;

/// A server that is killed when this is dropped, so that it does not disturb later measurements.
pub(super) struct Server(pub(super) Child);

impl Drop for Server {
    fn drop(&mut self) {
        if let Err(error) = self.0.kill().and_then(|()| self.0.wait()) {
            eprintln!("could not stop a server: {error}");
        }
    }
}

/// Fills `directory` with small source files, twenty to a directory.
pub(super) fn write_source_tree(directory: &Path, files: usize) -> Result<()> {
    for number in 0..files {
        let parent = directory.join(format!("part{}/module{}", number / 1000, number / 20 % 50));
        fs::create_dir_all(&parent)?;
        let text = format!("// This is file {number}.\n").repeat(1 + number % 300);
        fs::write(parent.join(format!("file{number}.rs")), text)?;
    }
    Ok(())
}

/// Makes `directory` a repository with one commit, whose objects are loose.
pub(super) fn commit_all(scratch: &Scratch, directory: &Path) -> Result<()> {
    let commit = "git init -q; git add -A; git -c gc.auto=0 commit -qm all; sync";
    workspace::run(scratch.command("sh").args(["-ec", commit]).current_dir(directory))
}

/// 16 MiB of source code. For redaction, it has line breaks to skip and near misses to rule out.
pub(super) fn sample_text() -> Result<String> {
    let mut cat = Command::new("sh");
    cat.args(["-c", "cat crates/*/src/*.rs"]).current_dir(workspace::root());
    let text = workspace::output(&mut cat)?;
    Ok(text.chars().filter(char::is_ascii).cycle().take(SAMPLE_BYTES).collect())
}

/// The directory on the developer's `PATH` that has `program`.
pub(super) fn directory_of(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    std::env::split_paths(&path).find(|directory| directory.join(program).is_file())
}

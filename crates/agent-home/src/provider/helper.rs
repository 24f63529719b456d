//! Checks that a command which prints a key runs nothing that a sandbox could have written.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use host_context::find_on_path;
use records::shell::{self, Role};

use crate::host::{Author, HostHome};

/// A helper that runs more scripts than this is not run.
const MAX_SCRIPTS: usize = 64;

/// The first words of a shell command that name no program.
const SHELL_WORDS: &[&str] = &[
    ".", ":", "[[", "case", "cd", "declare", "export", "for", "read", "set", "source", "trap",
    "umask", "unset",
];

const NO_PROGRAM: &str = "names no program of this machine";
const WRITABLE: &str = "names a file that a sandbox has been able to write";

pub(super) struct HelperCheck<'a> {
    pub(super) host: &'a HostHome,
    /// The `PATH` that the command gets.
    pub(super) search_path: Vec<PathBuf>,
}

impl HelperCheck<'_> {
    /// Checks `command`, and each script that it runs. An error completes "the helper …".
    pub(super) fn check(&self, command: &str) -> Result<(), &'static str> {
        if let Some(first) = shell::words(command).first()
            && first.role == Role::Program
            && !first.follows_expansion
            && !SHELL_WORDS.contains(&first.text.as_str())
            && !self.program(&first.text).is_some_and(|path| path.exists())
        {
            return Err(NO_PROGRAM);
        }

        let mut pending = self.files_run_by(command, None)?;
        let mut checked = BTreeSet::new();
        while let Some(script) = pending.pop() {
            let real = store::real_path(&script);
            if real.starts_with("/usr") || !checked.insert(real.clone()) {
                continue;
            }
            if checked.len() > MAX_SCRIPTS {
                return Err("runs too many scripts to check");
            }
            if let Some(text) = self.host.read_script(&real) {
                pending.extend(self.files_run_by(&text, real.parent())?);
            }
        }
        Ok(())
    }

    /// The files that `text` runs, which is a command, or a script in `own_directory`.
    fn files_run_by(
        &self,
        text: &str,
        own_directory: Option<&Path>,
    ) -> Result<Vec<PathBuf>, &'static str> {
        // A script does not expand aliases.
        let lines = text.lines().filter(|line| !line.trim_start().starts_with("alias "));
        let words = shell::words(&lines.collect::<Vec<_>>().join("\n"));
        // A relative path may start from the home, or from any directory that the text names.
        let mut starts = vec![self.host.path.clone()];
        starts.extend(own_directory.map(Path::to_owned));
        let named = words.iter().filter_map(|word| self.host.absolute(&word.text));
        starts.extend(named.filter(|path| path.is_dir()));

        let mut run = Vec::new();
        for word in &words {
            let value = word.text.rsplit('=').next().unwrap_or_default();
            let is_run = matches!(word.role, Role::Program | Role::Script);
            let mut paths = Vec::new();
            if word.role == Role::Program && !word.follows_expansion {
                paths.extend(self.program(value));
            }
            match self.host.absolute(value) {
                Some(path) if !word.follows_expansion => paths.push(path),
                _ if value.contains('/') || word.role == Role::Script => {
                    let relative = value.trim_start_matches('/');
                    paths.extend(
                        starts.iter().map(|it| it.join(relative)).filter(|it| it.is_file()),
                    );
                }
                _ => {}
            }

            // To keep a directory's path in a variable runs nothing, unless code is searched there.
            let only_assigns = word.text.contains('=')
                && !word.text.contains("PATH=")
                && !word.text.starts_with('-');
            paths.retain(|path| !(only_assigns && path.is_dir()) && path != Path::new("/tmp"));
            if paths.iter().any(|path| self.host.author_of(path) != Author::User) {
                return Err(WRITABLE);
            }
            if is_run {
                run.append(&mut paths);
            }
        }
        Ok(run)
    }

    fn program(&self, text: &str) -> Option<PathBuf> {
        self.host.absolute(text).or_else(|| find_on_path(text.as_ref(), &self.search_path))
    }
}

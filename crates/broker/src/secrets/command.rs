//! Prepares the command that prints a secret.
//!
//! That command runs unconfined, so nothing that a sandbox can write may decide what it does.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use config_layers::{CommandLine, Origin, VarName};
use project::ApprovedProject;
use records::{Code, Environment, Refusal};
use secrets::SecretCommand;
use session_shim::{EXEC_FLAG, SHIM_NAME};
use store::PrivateDir;

/// Variables that tell of the user's directory or of an enclosing session, and are never inherited.
const NEVER_INHERITED: [&str; 4] = ["OLDPWD", "PWD", "AIRLOCK_ADDR", "AIRLOCK_SESSION"];

/// The bytes that may separate one path from the next in a variable's value.
const PATH_SEPARATORS: &[u8] = b":;=, \t\"'";

/// A secret's `source = "command"`, as the config has it.
pub(super) struct SourceCommand<'a> {
    pub(super) command_line: &'a CommandLine,
    pub(super) timeout: Duration,
    pub(super) variables: &'a BTreeMap<VarName, String>,
    pub(super) inherits_environment: bool,
    pub(super) origin: &'a Origin,
}

impl SourceCommand<'_> {
    /// Vets the command, and writes the approved copies of its project files into `directory`.
    pub(super) fn prepare(
        &self,
        project: &ApprovedProject,
        directory: &PrivateDir,
    ) -> Result<SecretCommand, Refusal> {
        let programs = project.programs();
        let vetted = programs.vet(self.command_line, self.origin)?;
        let copies = directory.create_child("programs")?;
        vetted.write_copies(&copies)?;

        let mut words: Vec<OsString> =
            vec![project.host().binary(SHIM_NAME).into(), EXEC_FLAG.into()];
        words.extend(vetted.words(copies.path()));
        Ok(SecretCommand {
            words,
            env: self.environment(project, programs.search_path())?,
            directory: directory.create_child("empty")?.path().into(),
            timeout: self.timeout,
        })
    }

    /// The user's own environment, less whatever points at a place that a sandbox can write.
    /// Otherwise `PYTHONPATH` or `GIT_DIR` would have the command run the agent's code.
    fn environment(
        &self,
        project: &ApprovedProject,
        search_path: OsString,
    ) -> Result<Environment, Refusal> {
        let mut env = Environment::default();
        if self.inherits_environment {
            for (name, value) in project.host().env.iter() {
                let is_withheld = NEVER_INHERITED.iter().any(|never| name == *never)
                    || project.is_secret_source(&name.to_string_lossy())
                    || names_writable_path(project, value);
                if !is_withheld {
                    env.set(name, value);
                }
            }
        }
        env.set("PATH", search_path);

        for (name, value) in self.variables {
            if names_writable_path(project, value.as_ref()) {
                let cause = format!("{name} points at a place that a sandbox can write");
                let remedy = "A secret's command is unconfined. Remove it.";
                return Err(self.origin.refuse(Code::ProgramUntrusted, cause, remedy));
            }
            env.set(name.as_str(), value);
        }
        Ok(env)
    }
}

/// Whether a variable's value names the project, or another place that a sandbox can write.
fn names_writable_path(project: &ApprovedProject, value: &OsStr) -> bool {
    // The root is looked for apart, because it may have a separator in its own name.
    if contains_path(value.as_bytes(), &project.bases().root) {
        return true;
    }
    for word in value.as_bytes().split(|byte| PATH_SEPARATORS.contains(byte)) {
        // A path may follow an option, as in `-I/usr/include`.
        let Some(start) = word.iter().position(|&byte| byte == b'/') else { continue };
        let (_, path) = word.split_at(start);
        if let Ok(resolved) = confine::resolve(Path::new(OsStr::from_bytes(path)))
            && project.writable().controlling_path(&resolved).is_some()
        {
            return true;
        }
    }
    false
}

/// Whether `text` contains `path`, or a path beneath it.
fn contains_path(text: &[u8], path: &Path) -> bool {
    for start in 0..text.len() {
        let (_, tail) = text.split_at(start);
        if let Some(after) = tail.strip_prefix(path.as_os_str().as_bytes())
            && after.first().is_none_or(|byte| b"/: ".contains(byte))
        {
            return true;
        }
    }
    false
}

//! What the agent's hooks need, and what the user hears of anything that they would miss.
//!
//! Most agents go on when a hook fails. So a guard that misses a part would let everything pass, and
//! the launch is refused instead.

mod commands;
mod in_files;
mod mentions;
mod scripts;
mod search;

use std::collections::BTreeSet;
use std::path::Path;

use config_layers::{Expansion, Profile};
use records::{Environment, Refusal};

use self::mentions::is_script;
use self::search::{HookSearch, Lacking, Wanted, holds_a_secret};
use super::view::View;
use crate::expansion::{Reference, expand};
use crate::host::children;
use crate::notices::{self, read_line};
use crate::reach;
use crate::settings::{HostSettings, KeyPath, Named};

/// Variables that a shell sets for itself. An agent sets its own `*_PROJECT_DIR`.
const SHELL_VARIABLES: &[&str] = &["OLDPWD", "SHLVL", "TMPDIR", "_"];

/// One hook, as the user is told of it.
struct Hook {
    key: KeyPath,
    /// Its key and its file.
    described: String,
    /// Whether it can stop what the agent is about to do.
    is_guard: bool,
}

impl View<'_, '_> {
    /// Shows what a hook in the user's settings needs. `env` has the sandbox's variables.
    pub(super) fn show_hook(
        &mut self,
        profile: &Profile,
        file: &HostSettings,
        named: &Named,
        env: &Environment,
    ) -> Result<(), Refusal> {
        let hook = Hook {
            key: named.key.clone(),
            described: file.describe_key(&named.key),
            is_guard: file.is_guard(&named.key, profile, self.host),
        };
        let command = &named.text;
        let lacking = HookSearch::run(self, profile, command, &file.author, Wanted::AllFiles);
        self.report(profile, &hook, &lacking)?;

        for name in variables_in(command) {
            let is_lost = self.host.env.non_empty(&name).is_some() && env.get(&name).is_none();
            if !is_lost
                || SHELL_VARIABLES.contains(&name.as_str())
                || name.ends_with("_PROJECT_DIR")
            {
                continue;
            }
            let cause = format!("{name}, which the hook {} uses, stays outside", hook.described);
            let remedy = format!("To hand it to the agent, use `--passthrough-env {name}`.");
            let starts_a_path = ["$NAME/", "${NAME}/", "$NAME\"/"]
                .iter()
                .any(|form| command.contains(&form.replace("NAME", &name)));
            if hook.is_guard && starts_a_path {
                return Err(notices::lost_hook(cause, &remedy, profile, &hook.key));
            }
            self.shown.notices.insert(format!("{cause}. {remedy}"));
        }
        Ok(())
    }

    /// Masks each script in the real `directory` of hooks that has a secret written in it.
    pub(super) fn mask_scripts_with_secrets(&mut self, directory: &Path) {
        for script in children(directory) {
            let real = store::real_path(&script);
            if is_script(&script) && !self.is_granted(&real) && holds_a_secret(self.host, &real) {
                self.sandbox.toolchains.replace_file(real.clone(), Vec::new());
                self.shown.masked.insert(real);
            }
        }
    }

    /// Names what `hook` lacks. For a guard, that is a refusal.
    fn report(&mut self, profile: &Profile, hook: &Hook, lacking: &Lacking) -> Result<(), Refusal> {
        let described = &hook.described;
        let mut problems = Vec::new();
        for real in &lacking.files {
            self.shown.masked.remove(real);
            let path = self.host.display(real);
            let cause = format!("the hook {described} needs {path}, which stays outside");
            problems.push((cause, format!("To show it to the agent, {}.", read_line(&path))));
        }
        for real in &lacking.logs {
            let path = self.host.display(real);
            let cause = format!("the hook {described} writes {path}, which is read-only inside");
            let line = format!("`write = [{path:?}]` under `[agent.filesystem]`");
            problems.push((
                cause,
                format!("To let it and the agent write that, create it and add {line}."),
            ));
        }

        // Any other hook's refused hosts are named at exit.
        let fetching = if hook.is_guard { lacking.fetching.as_slice() } else { &[] };
        for command in fetching {
            for host in reach::closed_hosts(self.sandbox.project, profile, command) {
                let cause = format!("the hook {described} needs {host}, which is not allowed");
                problems.push((cause, format!("To allow it, {}.", reach::how_to_allow(&host))));
            }
        }

        for (cause, remedy) in problems {
            if hook.is_guard {
                return Err(notices::lost_hook(cause, &remedy, profile, &hook.key));
            }
            self.shown.notices.insert(format!("{cause}. {remedy}"));
        }
        Ok(())
    }
}

/// The variables that a shell `command` uses.
fn variables_in(command: &str) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    expand(command, &[Expansion::Braces, Expansion::Dollar], |reference| {
        if let Reference::Variable(name) = reference {
            names.insert(name.to_owned());
        }
        None
    });
    names
}

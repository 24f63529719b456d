//! The agent's files that the sandbox reads where they are, and cannot change: instructions, skills,
//! hook scripts and plugins.

mod hooks;
mod imports;
mod view;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use host_context::may_hold_credentials;
use records::{Environment, Refusal};

pub use self::view::SandboxFiles;
pub(crate) use self::view::Shown;
use self::view::{Kind, View};
use crate::arguments::{listed_values, option_values};
use crate::host::expand_wildcards;
use crate::notices::{self, read_line};
use crate::settings::{HostSettings, Named, NamedKind};
use crate::setup::AgentSetup;

/// Adds the agent's files to `sandbox`, whose variables are `env`. Refuses if a guard would miss one.
pub(crate) fn show_files<'a>(
    setup: &'a AgentSetup,
    sandbox: SandboxFiles<'a, '_>,
    env: &Environment,
) -> Result<Shown, Refusal> {
    let _span = tracing::debug_span!("show the agent's files").entered();
    let mut view =
        View { host: &setup.host, sandbox, shown: Shown::default(), followed: BTreeSet::new() };
    view.show_listed(setup);
    view.show_instructions_above(setup);
    for (real, contents) in &setup.replaced_files {
        view.sandbox.toolchains.replace_file(real.clone(), contents.clone());
        view.shown.masked.remove(real);
    }
    for file in &setup.settings {
        for named in &file.filtered.named {
            match named.kind {
                NamedKind::Hook => view.show_hook(&setup.profile, file, named, env)?,
                NamedKind::Path => view.show_named_path(file, named),
                NamedKind::Directory if file.is_in_use => {
                    view.name_if_outside(&named.text, &file.describe_key(&named.key), "write");
                }
                NamedKind::Directory | NamedKind::Plugin => {}
            }
        }
    }
    view.show_others_hooks(setup)?;
    if setup.profile.refuses_links {
        view.copy_linked_instructions(&setup.profile.instructions);
    }
    view.name_what_stays_outside(setup);
    Ok(view.shown)
}

impl View<'_, '_> {
    /// Shows what the profile lists, and the plugins.
    fn show_listed(&mut self, setup: &AgentSetup) {
        let profile = &setup.profile;
        for (patterns, kind) in [
            (&profile.read, Kind::Skills),
            (&profile.instructions, Kind::Skills),
            (&profile.scripts, Kind::Scripts),
            (&profile.plugins.paths, Kind::Scripts),
        ] {
            for usual in patterns.iter().flat_map(|pattern| self.host.find(pattern)) {
                // The profile's own file takes this place.
                let is_taken = profile.files.keys().any(|own| own.starts_with(&usual));
                let place = self.host.locate(&usual);
                let is_safe = !place.is_file() || !may_hold_credentials(&store::real_path(&place));
                if !is_taken && (!is_safe || self.show_own(&usual, kind).is_none()) {
                    self.name_missing(&place, "the agent reads");
                }
                if usual.ends_with("hooks") {
                    self.mask_scripts_with_secrets(&store::real_path(&place));
                }
            }
        }
        for plugin in &setup.named_plugins {
            if self.show(plugin, Kind::Scripts).is_none() {
                self.name_missing(plugin, "is a plugin");
            }
        }
        for usual in profile.instructions.iter().flat_map(|pattern| self.host.find(pattern)) {
            self.follow_imports(&self.host.locate(&usual), Path::new("/"));
        }
    }

    /// Shows the instructions in the directories above the project, and names what the project's own
    /// import from outside.
    fn show_instructions_above(&mut self, setup: &AgentSetup) {
        let host = self.host;
        for directory in host.project.directory.ancestors() {
            for name in &setup.profile.instructions_above {
                let path = directory.join(name);
                // In the home, it may be one of the agent's own, which has been seen to.
                let mut own = setup.profile.instructions.iter();
                if !path.exists() || own.any(|own| host.path.join(own).starts_with(&path)) {
                    continue;
                }
                let real = store::real_path(&path);
                let is_safe = host.author_of(&path).may_name(&real) && !may_hold_credentials(&real);
                if directory.starts_with(&host.project_root)
                    || (is_safe && self.show(&path, Kind::Skills).is_some())
                {
                    // Such a directory may be an archive that somebody else has packed.
                    let is_home = store::real_path(&host.path) == directory;
                    self.follow_imports(&path, if is_home { Path::new("/") } else { directory });
                } else {
                    self.name_missing(&path, "the agent reads");
                }
            }
        }
    }

    /// Shows the instructions, skills or code that a setting names, if it names any.
    fn show_named_path(&mut self, file: &HostSettings, named: &Named) {
        let host = self.host;
        let text = named.text.trim_start_matches("file://").trim_start_matches('+');
        let beside = host.locate(file.path.parent().unwrap_or(Path::new("")));
        let pattern = host.absolute(text).unwrap_or(beside.join(text));
        for path in expand_wildcards(&pattern, Path::to_owned) {
            // A relative path may be meant to start from the project.
            let is_in_project =
                host.absolute(text).is_none() && host.project_root.join(text).exists();
            if !path.exists() || is_in_project {
                continue;
            }
            let is_shown = host.resolve(&path).is_some_and(|real| {
                let is_safe =
                    file.author.may_name(&real) && (real.is_dir() || !may_hold_credentials(&real));
                (is_safe || self.is_visible(&real)) && self.show(&path, Kind::Scripts).is_some()
            });
            if !is_shown {
                self.name_missing(&path, &format!("{} names", file.describe_key(&named.key)));
            }
        }
    }

    fn name_what_stays_outside(&mut self, setup: &AgentSetup) {
        let profile = &setup.profile;
        for (options, access) in
            [(&profile.directory_options, "write"), (&profile.file_options, "read")]
        {
            for option in options {
                let option_list = std::slice::from_ref(option);
                let values = if access == "write" {
                    listed_values(&setup.args, option_list)
                } else {
                    option_values(&setup.args, option_list)
                };
                for value in values {
                    self.name_if_outside(value, option, access);
                }
            }
        }

        for (pattern, advice) in &profile.stays_outside {
            let is_outside =
                |usual: &PathBuf| !self.is_visible(&store::real_path(&self.host.locate(usual)));
            if let Some(usual) = self.host.find(pattern).into_iter().find(is_outside) {
                self.shown.notices.insert(format!("~/{} stays outside. {advice}", usual.display()));
            }
        }

        for directory in self.host.project.root.ancestors().skip(1) {
            for path in profile.servers.above.iter().map(|name| directory.join(name)) {
                if path.is_file() && !self.is_visible(&store::real_path(&path)) {
                    self.shown.notices.insert(format!(
                        "the MCP servers in {} stay outside. To bring one, move it to your own settings.",
                        self.host.display(&path)
                    ));
                }
            }
        }

        let is_still_masked = |real: &&PathBuf| !self.is_visible(real);
        let masked: Vec<String> = self
            .shown
            .masked
            .iter()
            .filter(is_still_masked)
            .map(|it| self.host.display(it))
            .collect();
        if let Some(first) = masked.first() {
            self.shown.notices.insert(format!(
                "these files among the agent's scripts and plugins may hold a secret, and stay \
                 outside: {}. To show one, {}.",
                notices::list(&masked),
                read_line(first)
            ));
        }
    }

    /// Names the path `text`, which `named_by` gives to the agent, unless the sandbox has it.
    fn name_if_outside(&mut self, text: &str, named_by: &str, access: &str) {
        let path = self.host.absolute(text).unwrap_or(self.host.project.directory.join(text));
        let real = store::real_path(&path);
        // A pipe from the shell is no file to grant, and every sandbox has a `/tmp`.
        let is_grantable = (real.is_file() || real.is_dir()) && real != Path::new("/tmp");
        if is_grantable && !self.is_visible(&real) {
            let path = self.host.display(&real);
            self.shown.notices.insert(format!(
                "{path}, which {named_by} names, is not granted. To grant it, use \
                 `--allow-{access} {path}`, or add `{access} = [{path:?}]` under \
                 `[agent.filesystem]`."
            ));
        }
    }

    /// Names `path`, which stays outside. `role` completes "PATH, which …".
    fn name_missing(&mut self, path: &Path, role: &str) {
        let real = store::real_path(path);
        self.shown.masked.remove(&real);
        let path = self.host.display(&real);
        let line = read_line(&path);
        self.shown
            .notices
            .insert(format!("{path}, which {role}, stays outside. To show it, {line}."));
    }
}

//! Writes the user's git config again with the settings that are safe and that work in the sandbox.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use git_repo::{Checkout, ConfigItem, Key, RemoteUrl, Setting, render_settings};
use host_context::{find_on_path, is_executable, may_hold_credentials};
use records::shell::{self, Role};
use records::{has_obvious_secret, is_login_name, is_made_of_words, may_quote_secret};
use store::real_path;

use super::keys::{Kind, is_safe_command, kind_of};
use crate::host::{Author, HostHome, children};
use crate::notices::{list, read_line};
use crate::shown::SandboxFiles;

/// These are part of the shell, and so need no program.
const BUILT_INS: [&str; 8] = ["cd", "echo", "exec", "exit", "false", "test", "true", ":"];

pub(super) struct Rebuilder<'a, 's, 't> {
    host: &'a HostHome,
    sandbox: &'a mut SandboxFiles<'s, 't>,
    checkout: &'a Checkout,
    /// The name and the text of each conditional include.
    pub(super) included: Vec<(String, Vec<u8>)>,
    /// The keys that stay outside.
    left_out: BTreeSet<Key>,
    /// What is to be said of hooks that will not work.
    hook_notices: Vec<String>,
}

impl<'a, 's, 't> Rebuilder<'a, 's, 't> {
    pub(super) fn new(
        host: &'a HostHome,
        sandbox: &'a mut SandboxFiles<'s, 't>,
        checkout: &'a Checkout,
    ) -> Self {
        let included = Vec::new();
        Self {
            host,
            sandbox,
            checkout,
            included,
            left_out: BTreeSet::new(),
            hook_notices: Vec::new(),
        }
    }

    /// A setting for the attributes file that git reads unasked from `git_directory`, if there is one.
    pub(super) fn attributes_in(&mut self, git_directory: &Path) -> Vec<u8> {
        let path = self.host.path.join(git_directory).join("attributes");
        let key = Key::new("core", None, "attributesFile");
        match self.show_file(&path, &Author::User) {
            Some(real) => render_settings([(&key, real.as_os_str().as_encoded_bytes())]),
            None => Vec::new(),
        }
    }

    /// The text of a config that has what is kept of `items`.
    pub(super) fn rebuild(&mut self, items: &[ConfigItem]) -> Vec<u8> {
        let mut kept = Vec::new();
        for item in items {
            match item {
                ConfigItem::Setting(setting) => kept.extend(self.keep(setting)),
                ConfigItem::Conditional(condition, items) => {
                    kept.extend(self.include(condition, items))
                }
            }
        }
        // If this filter failed in the sandbox, git would commit large files whole, and say nothing.
        if kept.iter().any(|(key, _)| *key == Key::new("filter", Some("lfs"), "clean")) {
            kept.push((Key::new("filter", Some("lfs"), "required"), "true".into()));
        }
        render_settings(kept.iter().map(|(key, value)| (key, &value[..])))
    }

    /// What the user is told of the `effective` settings that stay outside.
    pub(super) fn notices(&mut self, effective: &[&Setting]) -> Vec<String> {
        let mut names = Vec::new();
        for key in effective.iter().map(|it| &it.key).filter(|key| self.left_out.contains(key)) {
            let mut shown = key.clone();
            // A subsection can be an address, with a token in it.
            shown.subsection =
                shown.subsection.map(|it| if is_made_of_words(&it) { it } else { "*".into() });
            if !names.contains(&shown) {
                names.push(shown);
            }
        }
        let mut notices = std::mem::take(&mut self.hook_notices);
        if !names.is_empty() {
            notices.push(format!(
                "these of your git settings stay outside the sandbox: {}. A route or `[ssh]` takes \
                 the place of a login. To have another, run `git config --global KEY VALUE` there.",
                list(&names)
            ));
        }
        notices
    }

    /// The settings that include what is kept of `items`, under the same condition.
    fn include(&mut self, condition: &str, items: &[ConfigItem]) -> Vec<(Key, Vec<u8>)> {
        let text = self.rebuild(items);
        if text.is_empty() || has_obvious_secret(condition) {
            return Vec::new();
        }
        let name = format!("included-{}", self.included.len() + 1);
        self.included.push((name.clone(), text));

        let mut conditions = vec![condition.to_owned()];
        // Without mounts a draft has a path of its own, among Airlock's data.
        let is_about_place = condition.starts_with("gitdir") || condition.starts_with("worktree");
        if !self.sandbox.backend.has_mounts() && is_about_place && self.checkout.meets(condition) {
            let data = real_path(&self.sandbox.project.host().app_dirs.data);
            conditions.push(format!("gitdir:{}/", data.display()));
        }
        let include = |it: &String| (Key::new("includeIf", Some(it), "path"), name.clone().into());
        conditions.iter().map(include).collect()
    }

    /// What the sandbox gets for one setting.
    fn keep(&mut self, setting: &Setting) -> Option<(Key, Vec<u8>)> {
        let Setting { key, value, file } = setting;
        let kind = kind_of(key);
        if kind == Some(Kind::Needless) {
            return None;
        }
        let text = String::from_utf8_lossy(value);
        let mut kept_key = key.clone();
        if kind == Some(Kind::Rewrite) {
            kept_key.subsection = key.subsection.as_deref().map(without_web_account);
        }
        let has_safe_key = kept_key.subsection.as_deref().is_none_or(|it| !may_quote_secret(it));
        let as_it_is = |is_safe: bool| is_safe.then(|| value.clone());

        let kept = match kind {
            _ if !has_safe_key || has_login(&text) => None,
            Some(Kind::Words) => as_it_is(!has_obvious_secret(&text)),
            Some(Kind::Rewrite) => {
                as_it_is(!may_quote_secret(&text) && !self.only_switches_to_ssh(key, &text))
            }
            Some(Kind::Alias) => match text.strip_prefix('!') {
                Some(command) => {
                    self.show_scripts_in(command, &self.host.author_of(file));
                    as_it_is(is_safe_command(command))
                }
                None => as_it_is(!may_quote_secret(&text)),
            },
            Some(Kind::Command) => {
                self.show_scripts_in(&text, &self.host.author_of(file));
                as_it_is(is_safe_command(&text) && self.can_run(&text))
            }
            Some(kind @ (Kind::Hooks | Kind::File)) => {
                self.keep_path(&text, kind, &self.host.author_of(file))
            }
            Some(Kind::Needless) | None => None,
        };
        if let Some(kept) = kept {
            return Some((kept_key, kept));
        }
        self.left_out.insert(key.clone());
        // Git would go on without a filter, and commit what that takes out. Now it stops.
        let is_filter = key.section == "filter" && has_safe_key;
        is_filter.then(|| (Key { name: "required".into(), ..key.clone() }, "true".into()))
    }

    /// Whether a rewrite turns the https address `from` into one of the same host over SSH, which the
    /// sandbox is not granted. Without it, what is public can still be fetched.
    fn only_switches_to_ssh(&self, key: &Key, from: &str) -> bool {
        let host_of = |url: &str| match RemoteUrl::parse(url)? {
            RemoteUrl::Network { host, .. } => Some(host),
            RemoteUrl::Local(_) => None,
        };
        let to = key.subsection.as_deref().unwrap_or_default();
        let Some(host) = host_of(from) else { return false };
        from.starts_with("https://")
            && !to.starts_with("http")
            && host_of(to).as_ref() == Some(&host)
            && !self.sandbox.project.config().ssh_hosts().any(|granted| granted.covers(&host))
    }

    /// The value for a setting that names a path, once that has been shown to the sandbox.
    fn keep_path(&mut self, text: &str, kind: Kind, author: &Author) -> Option<Vec<u8>> {
        // A relative path starts from the repository.
        let Some(path) = self.host.absolute(text) else { return Some(text.into()) };
        let real = match kind {
            _ if !path.exists() || path == Path::new("/dev/null") => path,
            Kind::Hooks => self.show_hooks(&path, author)?,
            _ => self.show_file(&path, author)?,
        };
        Some(real.into_os_string().into_encoded_bytes())
    }

    fn show_file(&mut self, path: &Path, author: &Author) -> Option<PathBuf> {
        let real = self.host.resolve(path).filter(|real| real.is_file())?;
        if !self.sandbox.shows(&real) && author.may_name(&real) && !may_hold_credentials(&real) {
            self.sandbox.toolchains.offer(&real);
        }
        self.sandbox.shows(&real).then_some(real)
    }

    fn show_hooks(&mut self, directory: &Path, author: &Author) -> Option<PathBuf> {
        let real = self.host.resolve(directory)?;
        let mut missing = Vec::new();
        if !self.sandbox.shows(&real) && author.may_name(&real) {
            missing = self.sandbox.toolchains.add_scripts(&real);
        }
        if self.sandbox.shows(&real) {
            for hook in children(&real).iter().filter(|hook| is_executable(hook)) {
                let Some(target) = self.host.resolve(hook) else { continue };
                self.sandbox.toolchains.add_command(hook.as_os_str());
                let text = self.host.read_script(&target).unwrap_or_default();
                self.show_scripts_in(&text, &self.host.author_of(&target));
            }
        } else {
            missing.push(real.clone());
        }
        for path in missing {
            let shown = self.host.display(&path);
            let remedy = read_line(&shown);
            self.hook_notices.push(format!(
                "your git hooks need {shown}, which stays outside. To bring it, {remedy}."
            ));
        }
        // Even if it is missing there, git must not run the repository's hooks in its place.
        Some(real)
    }

    /// Shows the programs and scripts that a shell command runs by their paths.
    fn show_scripts_in(&mut self, command: &str, author: &Author) {
        let command = command.replace("${HOME}/", "~/").replace("$HOME/", "~/");
        for word in shell::words(&command).iter().filter(|word| word.role != Role::Argument) {
            if let Some(path) = self.host.absolute(&word.text)
                && let Some(real) = self.host.resolve(&path).filter(|real| real.is_file())
                && !self.sandbox.shows(&real)
                && author.may_name(&real)
                && !may_hold_credentials(&real)
            {
                self.sandbox.toolchains.add_script(&path);
            }
        }
    }

    /// Whether the sandbox has the program with which `command` starts. One that the host lacks too
    /// counts, since it fails in the same way.
    fn can_run(&self, command: &str) -> bool {
        let words = shell::words(command);
        let Some(program) = words.first().filter(|it| !BUILT_INS.contains(&&*it.text)) else {
            return true;
        };
        let search_path = self.sandbox.project.host().search_path();
        let on_host =
            self.host.absolute(&program.text).or(find_on_path(program.text.as_ref(), &search_path));
        on_host.is_none_or(|path| !path.exists() || self.sandbox.shows(&real_path(&path)))
    }
}

/// Whether a value has a web address with an account, or sets a variable such as `GH_PAT`.
fn has_login(value: &str) -> bool {
    for word in value.split([' ', '\t', '\n', ';', '!']) {
        let address = word.find("http").and_then(|start| word.get(start..)).unwrap_or_default();
        if without_web_account(address) != address && !address.contains('$') {
            return true;
        }
        if let Some((name, value)) = word.split_once('=')
            && is_login_name(name)
            && !name.starts_with("credential.")
            && value.trim_start_matches(['"', '\'']).starts_with(char::is_alphanumeric)
        {
            return true;
        }
    }
    false
}

/// Over HTTP, even a user's name may be a token. Over SSH it is needed.
fn without_web_account(url: &str) -> String {
    if url.to_ascii_lowercase().starts_with("http") {
        git_repo::without_account(url)
    } else {
        url.into()
    }
}

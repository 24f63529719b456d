//! The user's own git config, with its includes and their conditions.
//!
//! Values stay bytes here, because a name or a path in an old config may not be UTF-8.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use store::real_path;

use crate::config::{Config, Key, MAX_INCLUDE_DEPTH, open, settings_of};
use crate::{GitDirs, Refs};

/// No more files than this are read, however they include each other.
const MAX_FILES: usize = 256;

/// The user's global config, in the order in which git reads it.
#[derive(Debug, Default)]
pub struct GlobalConfig {
    /// The settings. An include with no condition has been put in its place.
    pub items: Vec<ConfigItem>,
    /// The files that do not parse.
    pub unreadable: Vec<PathBuf>,
    files_read: usize,
}

/// A part of a config.
#[derive(Debug)]
pub enum ConfigItem {
    /// One setting.
    Setting(Setting),
    /// What an `includeIf` includes. A path in the condition is absolute, or starts with a wildcard.
    Conditional(String, Vec<ConfigItem>),
}

/// One setting, and where it is written.
#[derive(Debug, Clone)]
pub struct Setting {
    /// Its name.
    pub key: Key,
    /// Its value. A key with none has `true`.
    pub value: Vec<u8>,
    /// Its file.
    pub file: PathBuf,
}

/// What the conditions of includes ask about a repository.
#[derive(Debug, Default)]
pub struct Checkout {
    git_directory: PathBuf,
    work_tree: PathBuf,
    branch: Option<String>,
    /// The repository's own settings.
    pub config: Config,
}

impl GlobalConfig {
    /// Adds the file at `path`. `home` is what `~` stands for, and `read` gives a file's bytes.
    pub fn add_file(&mut self, path: &Path, home: &Path, read: &dyn Fn(&Path) -> Option<Vec<u8>>) {
        let items = self.items_of(path, &Includer { home, read }, 0);
        self.items.extend(items);
    }

    /// The settings that hold in `checkout`, in order.
    pub fn settings_in(&self, checkout: &Checkout) -> Vec<&Setting> {
        let mut settings = Vec::new();
        let mut pending: Vec<&ConfigItem> = self.items.iter().rev().collect();
        while let Some(item) = pending.pop() {
            match item {
                ConfigItem::Setting(setting) => settings.push(setting),
                ConfigItem::Conditional(condition, items) if checkout.meets(condition) => {
                    pending.extend(items.iter().rev());
                }
                ConfigItem::Conditional(..) => {}
            }
        }
        settings
    }

    fn items_of(&mut self, path: &Path, includer: &Includer<'_>, depth: usize) -> Vec<ConfigItem> {
        let mut items = Vec::new();
        self.files_read += 1;
        if depth > MAX_INCLUDE_DEPTH || self.files_read > MAX_FILES {
            return items;
        }
        let Some(bytes) = (includer.read)(path) else { return items };
        // The parser's error is not kept, because it quotes the file.
        let Some(file) = open(&bytes) else {
            self.unreadable.push(path.to_owned());
            return items;
        };

        let directory = path.parent().unwrap_or(path);
        for (key, value) in settings_of(&file) {
            let written = Path::new(OsStr::from_bytes(&value));
            let included = match written.strip_prefix("~") {
                Ok(in_home) => includer.home.join(in_home),
                Err(_) => directory.join(written),
            };
            match key.parts() {
                ("include", None, "path") => {
                    items.extend(self.items_of(&included, includer, depth + 1))
                }
                ("includeif", Some(condition), "path") => {
                    let condition = with_absolute_path(condition, path, includer.home);
                    items.push(ConfigItem::Conditional(
                        condition,
                        self.items_of(&included, includer, depth + 1),
                    ));
                }
                _ => items.push(ConfigItem::Setting(Setting { key, value, file: path.to_owned() })),
            }
        }
        items
    }
}

struct Includer<'a> {
    home: &'a Path,
    read: &'a dyn Fn(&Path) -> Option<Vec<u8>>,
}

/// `condition`, with what git puts in place of `~/` and `./` when it reads the file at `path`.
fn with_absolute_path(condition: &str, path: &Path, home: &Path) -> String {
    let Some((kind, pattern)) = condition.split_once(':') else { return condition.into() };
    let (start, rest) = match pattern.split_once('/') {
        Some(("~", rest)) => (real_path(home), rest),
        Some((".", rest)) => (real_path(path).with_file_name(""), rest),
        _ => return condition.into(),
    };
    format!("{kind}:{}/{rest}", start.to_string_lossy().trim_end_matches('/'))
}

impl Checkout {
    /// Reads the repository whose work tree is at `root`, or above it. With none, no condition holds.
    pub fn of(root: &Path) -> Self {
        let found = root.ancestors().find_map(|tree| Some((tree, GitDirs::of(tree)?)));
        let Some((work_tree, dirs)) = found else { return Self::default() };
        let mut config = Config::default();
        for file in dirs.configs().iter().filter_map(|path| Config::read(path)) {
            config.apply(&Config::default().changes_to(&file));
        }
        let branch = crate::read_file(&dirs.own.join("HEAD")).and_then(|head| {
            Some(str::from_utf8(&head).ok()?.trim().strip_prefix("ref: refs/heads/")?.to_owned())
        });
        // A repository with a reftable has a placeholder there.
        let branch = match branch.as_deref() {
            Some(".invalid") => {
                Refs::read(&dirs).branch().map(|name| name.trim_start_matches("refs/heads/").into())
            }
            _ => branch,
        };
        Self { git_directory: dirs.own, work_tree: work_tree.to_owned(), branch, config }
    }

    /// The address of each remote.
    pub fn remote_urls(&self) -> impl Iterator<Item = &str> {
        let is_url = |key: &Key| key.section == "remote" && key.name == "url";
        self.config.entries().filter(move |(key, _)| is_url(key)).map(|(_, url)| url)
    }

    /// Whether the condition of an `includeIf` holds here, as git's manual defines it.
    pub fn meets(&self, condition: &str) -> bool {
        let Some((kind, pattern)) = condition.split_once(':') else { return false };
        let matches = |pattern: &str, text: &Path| {
            let mut glob = GlobBuilder::new(pattern);
            let glob = glob.literal_separator(true).case_insensitive(kind.ends_with("/i")).build();
            glob.is_ok_and(|glob| glob.compile_matcher().is_match(text))
        };
        let to_the_end =
            if pattern.ends_with('/') { format!("{pattern}**") } else { pattern.into() };
        let anywhere =
            if pattern.starts_with('/') { to_the_end.clone() } else { format!("**/{to_the_end}") };
        match kind.trim_end_matches("/i") {
            "gitdir" => matches(&anywhere, &self.git_directory),
            "worktree" => matches(&anywhere, &self.work_tree),
            "onbranch" => self.branch.as_ref().is_some_and(|it| matches(&to_the_end, it.as_ref())),
            "hasconfig" => pattern.strip_prefix("remote.*.url:").is_some_and(|pattern| {
                self.remote_urls().any(|url| matches(pattern, url.as_ref()))
            }),
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_condition_is_judged_and_values_are_kept_byte_for_byte() {
        let read = |path: &Path| {
            match path.to_str()? {
            "/h/.gitconfig" => Some(
                b"[User]\nNAME = Ren\xe9\n[pull]\nrebase\n\
                  [includeIf \"gitdir:~/work/\"]\npath = a\n[includeIf \"gitdir/i:APP/.git\"]\npath = b\n\
                  [includeIf \"onbranch:team/\"]\npath = c\n[includeIf \"gitdir:~/play/\"]\npath = d\n\
                  [includeIf \"hasconfig:remote.*.url:https://git.test/**\"]\npath = e\n\
                  [include]\npath = broken"
                    .to_vec(),
            ),
            "/h/broken" => Some(b"[".to_vec()),
            other => Some(format!("[from]\nfile = {other}").into()),
        }
        };
        let mut config = GlobalConfig::default();
        config.add_file("/h/.gitconfig".as_ref(), "/h".as_ref(), &read);
        let checkout = Checkout {
            git_directory: "/h/work/app/.git".into(),
            work_tree: "/h/work/app".into(),
            branch: Some("team/a".into()),
            config: Config::parse(b"[remote \"o\"]\nurl = https://git.test/t/app").unwrap(),
        };

        let values: Vec<_> = config.settings_in(&checkout).iter().map(|it| &it.value[..]).collect();
        assert_eq!(values, [&b"Ren\xe9"[..], b"true", b"/h/a", b"/h/b", b"/h/c", b"/h/e"]);
        assert_eq!(config.unreadable, [Path::new("/h/broken")]);
    }
}

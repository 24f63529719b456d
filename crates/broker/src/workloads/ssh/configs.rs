//! Reads OpenSSH's client configs, with the files that they include.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use confine::Policy;
use ssh_filter::client_config::{self, Line};
use ssh_filter::known_hosts::matches_patterns;
use store::{Links, ReadOnce, real_path};

/// Where distributions keep the system's config. ssh reads the first that exists.
pub(super) const SYSTEM_CONFIGS: [&str; 2] = ["/etc/ssh/ssh_config", "/usr/etc/ssh/ssh_config"];
const MAX_FILES: usize = 256;
const MAX_SIZE: usize = 4 << 20;

/// A config, with each `Include` replaced by what it includes.
#[derive(Debug, Default)]
pub(super) struct FlatConfig {
    pub(super) lines: Vec<Line>,
    /// The same as text, with its comments and quotes.
    pub(super) text: String,
    /// The real path and the bytes of each included file.
    included: Vec<(PathBuf, Vec<u8>)>,
}

/// Where a config's includes start from, and which files may be read.
pub(super) struct Source<'a> {
    pub(super) home: &'a Path,
    /// Gives the real path of a file, if it may be read.
    pub(super) resolve: &'a dyn Fn(&Path) -> Option<PathBuf>,
}

impl FlatConfig {
    /// The system's config. A file that not everyone may read is left out.
    pub(super) fn of_system() -> Self {
        let is_public =
            |real: &PathBuf| real.metadata().is_ok_and(|metadata| metadata.mode() & 0o004 != 0);
        let resolve = |path: &Path| Some(real_path(path)).filter(is_public);
        let path = SYSTEM_CONFIGS.iter().map(Path::new).find(|path| path.exists());
        path.map(|it| Self::read(it, &Source { home: "/".as_ref(), resolve: &resolve }))
            .unwrap_or_default()
    }

    pub(super) fn read(path: &Path, source: &Source<'_>) -> Self {
        let mut config = Self::default();
        config.add(path, path.parent().unwrap_or(path), source);
        // The first is the file itself.
        config.included.drain(..config.included.len().min(1));
        config
    }

    fn add(&mut self, path: &Path, base: &Path, source: &Source<'_>) {
        let Some(real) = (source.resolve)(path) else { return };
        let Ok(Some(file)) = ReadOnce::open(&real, Links::Refuse, MAX_SIZE) else { return };
        if self.included.len() >= MAX_FILES {
            return;
        }
        self.included.push((real, file.bytes().to_vec()));

        // After an included file, the block that had the `Include` goes on.
        let mut block = "Match all".to_owned();
        for line in String::from_utf8_lossy(file.bytes()).lines() {
            match client_config::lines(line).pop() {
                Some((keyword, patterns)) if keyword == "include" => {
                    for pattern in patterns {
                        let pattern = match pattern.strip_prefix("~/") {
                            Some(in_home) => source.home.join(in_home),
                            None => base.join(pattern),
                        };
                        for included in matching_files(&pattern) {
                            self.add(&included, base, source);
                            self.push(&block);
                        }
                    }
                }
                Some((keyword, _)) if keyword == "host" || keyword == "match" => {
                    block = line.into();
                    self.push(line);
                }
                Some(_) => self.push(line),
                None => {}
            }
        }
    }

    fn push(&mut self, line: &str) {
        self.lines.extend(client_config::lines(line));
        self.text += &format!("{line}\n");
    }
}

/// The files whose names match the last part of `pattern`, in order.
fn matching_files(pattern: &Path) -> Vec<PathBuf> {
    let wanted = pattern.file_name().unwrap_or_default().to_string_lossy();
    let mut files = git_repo::children(pattern.parent().unwrap_or(pattern));
    files.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        matches_patterns([&*wanted].into_iter(), &name)
            && (!name.starts_with('.') || name == wanted)
    });
    files.sort();
    files
}

/// Shows a copy, which is the user's own, of each file that the system's config includes. In a user
/// namespace root's files seem to be nobody's, and ssh then refuses to start.
pub(crate) fn own_included_configs(policy: &mut Policy) {
    if !policy.chosen_backend().has_mounts() || rustix::process::geteuid().is_root() {
        return;
    }
    let mut included = FlatConfig::of_system().included;
    included.sort();
    included.dedup();
    for (real, bytes) in included {
        if real.starts_with("/etc") || real.starts_with("/usr") || real.starts_with("/nix/store") {
            policy.file(real, bytes);
        }
    }
}

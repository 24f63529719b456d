//! The user's own git config, with its includes.
//!
//! Values stay bytes here, because a name or a path in an old config may not be UTF-8.

use std::path::Path;

use gix_config::file::includes::{self, conditional};
use gix_config::file::{Metadata, init};
use gix_config::path::interpolate;
use gix_config::{AsBStr, File, Source};

use crate::config::Key;

/// The user's global config files, in the order in which git reads them.
#[derive(Debug, Default)]
pub struct GlobalConfig {
    files: Vec<File>,
}

impl GlobalConfig {
    /// Adds `bytes`, the text of the file at `path`, with the includes that apply in the repository
    /// `git_directory`. `home` is what `~` stands for. A file that does not parse is left out.
    ///
    /// Includes are read as git reads them, through links and with no limit on size, so this is not
    /// for a config that a sandbox can write.
    pub fn add_file(&mut self, mut bytes: Vec<u8>, path: &Path, home: &Path, git_directory: &Path) {
        let includes = includes::Options::follow(
            interpolate::Context { home_dir: Some(home), ..Default::default() },
            conditional::Context { git_dir: Some(git_directory), ..Default::default() },
        );
        let options = init::Options { includes, lossy: true, ignore_io_errors: true };
        let metadata = Metadata::from(Source::User).at(path);
        match File::from_bytes_owned(&mut bytes, metadata, options) {
            Ok(file) => self.files.push(file),
            // The parser's error is not logged, because it quotes the file.
            Err(_) => tracing::debug!(?path, "left out a git config that does not parse"),
        }
    }

    /// The last value of `key`, which is the one that counts. A key with no value has `true`.
    pub fn value(&self, key: &Key) -> Option<Vec<u8>> {
        let subsection = key.subsection.as_deref().map(AsBStr::as_bstr);
        let mut last = None;
        for section in self.files.iter().flat_map(File::sections) {
            let header = section.header();
            if header.name().eq_ignore_ascii_case(key.section.as_bytes())
                && header.subsection_name() == subsection
            {
                match section.value_implicit(&key.name) {
                    Some(Some(value)) => last = Some(value.to_vec()),
                    Some(None) => last = Some(b"true".to_vec()),
                    None => {}
                }
            }
        }
        last
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::render_settings;

    #[test]
    fn the_users_own_config_follows_the_includes_for_its_repository() {
        let home = tempfile::tempdir().unwrap();
        let home = home.path().canonicalize().unwrap();
        std::fs::write(home.join("work.inc"), "[user]\nname = Work\n").unwrap();
        let text = b"[user]\nname = Me\n[includeIf \"gitdir:~/work/\"]\npath = work.inc\n";
        for (project, name) in [("work/app", "Work"), ("play/app", "Me")] {
            let git = home.join(project).join(".git");
            std::fs::create_dir_all(&git).unwrap();
            let mut config = GlobalConfig::default();
            config.add_file(text.to_vec(), &home.join(".gitconfig"), &home, &git);
            assert_eq!(config.value(&Key::new("user", None, "name")).unwrap(), name.as_bytes());
        }
    }

    #[test]
    fn the_last_value_is_kept_byte_for_byte() {
        let mut config = GlobalConfig::default();
        let nowhere = Path::new("/nonexistent");
        for text in [&b"[user]\nname = A\n[pull]\nrebase\n"[..], b"[User]\nNAME = Ren\xe9\n", b"["]
        {
            config.add_file(text.to_vec(), nowhere, nowhere, nowhere);
        }

        let name = Key::new("user", None, "name");
        let value = config.value(&name).unwrap();
        assert_eq!(render_settings([(&name, &value[..])]), b"[user]\n\tname = Ren\xe9\n");
        assert_eq!(config.value(&Key::new("pull", None, "rebase")).unwrap(), b"true");
        assert_eq!(config.value(&Key::new("user", Some("other"), "name")), None);
    }
}

//! Programs such as `npx` and `uvx`, which download a server and then run it.
//!
//! Airlock has no list of registries. It reads the user's settings, and last asks the launcher.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use config_layers::{SecretText, VarName};
use host_context::find_on_path;
use project::{ApprovedProject, hosts_in};
use records::HostPattern;
use store::{Links, ReadOnce};

const MAX_SETTINGS_SIZE: usize = 1 << 20;

/// The flags whose value is the package to download.
const PACKAGE_FLAGS: &[&str] = &["-p", "--package", "--from"];
/// The other flags that take the next word as their value.
const FLAGS_WITH_VALUE: &[&str] =
    &["--with", "--python", "--registry", "--index", "--index-url", "--default-index"];

/// A family of launchers, and the places that say which registry they use.
#[derive(Debug)]
struct Launcher {
    /// The words with which each of its commands starts.
    commands: &'static [&'static [&'static str]],
    /// The variables that name its registry. The server is given the first.
    variables: &'static [&'static str],
    /// Its settings file, under the home.
    settings_file: &'static str,
    /// The starts of the lines in that file that name the registry.
    settings_keys: &'static [&'static str],
    /// A command whose output has the URL of its default registry.
    query: &'static [&'static str],
    /// How that URL ends, which tells it from any others in the output.
    default_url_suffix: &'static str,
}

const NPM: Launcher = Launcher {
    commands: &[
        &["npx"],
        &["bunx"],
        &["pnpx"],
        &["npm", "exec"],
        &["pnpm", "dlx"],
        &["yarn", "dlx"],
    ],
    variables: &["NPM_CONFIG_REGISTRY", "npm_config_registry"],
    settings_file: ".npmrc",
    settings_keys: &["registry"],
    query: &["npm", "config", "get", "registry"],
    default_url_suffix: "",
};

const UV: Launcher = Launcher {
    commands: &[&["uvx"], &["uv", "tool", "run"]],
    variables: &["UV_DEFAULT_INDEX", "UV_INDEX_URL"],
    settings_file: ".config/uv/uv.toml",
    settings_keys: &["index-url", "url"],
    query: &["uv", "tool", "run", "--help"],
    default_url_suffix: "/simple",
};

impl Launcher {
    /// The launcher with which `words` start, and the arguments that it is given.
    fn find(words: &[String]) -> Option<(&'static Self, &[String])> {
        for launcher in [&NPM, &UV] {
            for command in launcher.commands {
                if let Some((start, arguments)) = words.split_at_checked(command.len())
                    && command.first() == Some(&program_name(start))
                    && start.iter().skip(1).eq(command.iter().skip(1))
                {
                    return Some((launcher, arguments));
                }
            }
        }
        None
    }

    fn registry_in_environment(&self, global: &ApprovedProject) -> Option<String> {
        let env = &global.host().env;
        self.variables.iter().find_map(|name| first_url(env.non_empty(name)?.to_str()?, ""))
    }

    fn registry_in_settings(&self, home: &Path) -> Option<String> {
        let path = home.join(self.settings_file);
        let file = match ReadOnce::open(&path, Links::Follow, MAX_SETTINGS_SIZE) {
            Ok(file) => file?,
            Err(error) => {
                tracing::debug!(?path, %error, "could not read a launcher's settings");
                return None;
            }
        };
        let names_registry =
            |line: &&str| self.settings_keys.iter().any(|key| line.trim_start().starts_with(key));
        let text = String::from_utf8_lossy(file.bytes());
        text.lines().filter(names_registry).find_map(|line| first_url(line, ""))
    }
}

/// Where a launcher downloads a server from.
#[derive(Debug)]
pub struct Registry {
    /// The registry's host.
    pub host: HostPattern,
    /// The variable that points the launcher there, with its value.
    pub variable: Option<(VarName, String)>,
}

/// All that is needed to find a launcher's registry. Finding it may take a while, so a session
/// leaves that until the server starts.
#[derive(Debug)]
pub struct RegistryQuery {
    launcher: &'static Launcher,
    /// The URL in the user's environment, which may have a password in it.
    in_environment: Option<SecretText>,
    home: PathBuf,
    /// `PATH`, less what a sandbox could have written.
    search_path: OsString,
}

impl RegistryQuery {
    /// It is `None` unless `words` start with a launcher.
    pub fn for_command(project: &ApprovedProject, words: &[String]) -> Option<Self> {
        let (launcher, _) = Launcher::find(words)?;
        Some(Self {
            launcher,
            in_environment: launcher.registry_in_environment(project).map(SecretText::new),
            home: project.bases().home.clone(),
            search_path: project.programs().search_path(),
        })
    }

    /// The registry that the launcher uses on the host.
    pub fn find(&self) -> Option<Registry> {
        let url = match &self.in_environment {
            Some(url) => url.expose().to_owned(),
            None => self.launcher.registry_in_settings(&self.home).or_else(|| self.ask())?,
        };
        let host = hosts_in(&url).next()?;
        let name = VarName::try_from(self.launcher.variables.first()?.to_string()).ok()?;
        // A URL with an account in it would hand over a password.
        let variable = if url.contains('@') { None } else { Some((name, url)) };
        Some(Registry { host, variable })
    }

    /// Runs the launcher with no sandbox. So it runs away from any project, and from any program
    /// that a sandbox could have written.
    fn ask(&self) -> Option<String> {
        let (name, arguments) = self.launcher.query.split_first()?;
        let directories: Vec<_> = std::env::split_paths(&self.search_path).collect();
        let program = find_on_path(name.as_ref(), &directories)?;

        let output = Command::new(&program)
            .args(arguments)
            .env_clear()
            .env("PATH", &self.search_path)
            .env("HOME", &self.home)
            .current_dir("/")
            .stdin(Stdio::null())
            .output();
        match output {
            Ok(output) => {
                let text = String::from_utf8_lossy(&output.stdout);
                first_url(&text, self.launcher.default_url_suffix)
            }
            Err(error) => {
                tracing::debug!(?program, %error, "could not ask a launcher for its registry");
                None
            }
        }
    }
}

/// The package that a launcher would fetch anew at each start, because it has no exact version.
pub(crate) fn floating_package(words: &[String]) -> Option<&str> {
    let (_, arguments) = Launcher::find(words)?;
    let package = package_in(arguments)?;
    let is_local_path = package.starts_with(['.', '/']);
    if is_local_path || has_exact_version(package) { None } else { Some(package) }
}

/// The file name of a command's program.
pub(super) fn program_name(words: &[String]) -> &str {
    words.first().and_then(|program| program.rsplit('/').next()).unwrap_or_default()
}

/// The package that a launcher's arguments name.
fn package_in(arguments: &[String]) -> Option<&str> {
    let mut arguments = arguments.iter().map(String::as_str);
    while let Some(argument) = arguments.next() {
        if PACKAGE_FLAGS.contains(&argument) {
            return arguments.next();
        }
        if let Some(("--package" | "--from", package)) = argument.split_once('=') {
            return Some(package);
        }
        if !argument.starts_with('-') {
            return Some(argument);
        }
        if FLAGS_WITH_VALUE.contains(&argument) {
            arguments.next();
        }
    }
    None
}

/// Whether `package` ends as `@1.2.3` or `==1.2.3` do.
fn has_exact_version(package: &str) -> bool {
    let Some((_, version)) = package.rsplit_once("==").or(package.rsplit_once('@')) else {
        return false;
    };
    version.starts_with(|c: char| c.is_ascii_digit())
        && version.matches('.').count() >= 2
        && !version.ends_with(['x', '*'])
}

/// The first web URL in `text` that ends with `suffix`.
fn first_url(text: &str, suffix: &str) -> Option<String> {
    let is_wanted = |word: &&str| {
        word.starts_with("http") && word.ends_with(suffix) && hosts_in(word).next().is_some()
    };
    let mut words = text.split(|c: char| c.is_whitespace() || "\"'=<>()".contains(c));
    words.find(is_wanted).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_exact_version_does_not_float() {
        for (line, floating) in [
            ("npx -y @scope/a /tmp", Some("@scope/a")),
            ("/usr/bin/npx a@latest", Some("a@latest")),
            ("npx a@1", Some("a@1")),
            ("npx a@^1.2.3", Some("a@^1.2.3")),
            ("npx -y @scope/a@1.2.3 b", None),
            ("npx --package=a@1.2.3 b", None),
            ("uvx --python 3.12 a", Some("a")),
            ("uv tool run --from a==1.2.3 b", None),
            ("uv run a", None),
        ] {
            let words: Vec<_> = line.split(' ').map(str::to_owned).collect();
            assert_eq!(floating_package(&words), floating, "{line}");
        }
    }

    #[test]
    fn uvs_index_is_read_from_the_users_settings() {
        let home = tempfile::tempdir().unwrap();
        let directory = home.path().join(".config/uv");
        std::fs::create_dir_all(&directory).unwrap();
        std::fs::write(directory.join("uv.toml"), "index-url = \"https://a.test/simple\"").unwrap();
        assert_eq!(UV.registry_in_settings(home.path()).unwrap(), "https://a.test/simple");
    }
}

//! The grants that a server plainly needs, from its entry alone.

mod paths;

use std::path::Path;
use std::process::{Command, Stdio};

use config_layers::{ServerGrants, VarName};
use host_context::find_on_path;
use mcp_guard::Launch;
use records::HostPattern;
use store::{Links, ReadOnce};

use self::paths::Paths;
use project::ApprovedProject;
use project::hosts_in;

/// They need a daemon's socket, which no sandbox has.
const CONTAINERS: &[&str] = &["docker", "podman", "nerdctl"];

/// A program that downloads the server, and where it is told to look.
struct Launcher {
    names: &'static [&'static [&'static str]],
    /// The first is given to the server.
    variables: &'static [&'static str],
    /// A file under the home, and the starts of the lines in it that name the registry.
    file: (&'static str, &'static [&'static str]),
    /// A command whose output has its default, and how that URL ends.
    question: (&'static [&'static str], &'static str),
}

const LAUNCHERS: &[Launcher] = &[
    Launcher {
        names: &[
            &["npx"],
            &["bunx"],
            &["pnpx"],
            &["npm", "exec"],
            &["pnpm", "dlx"],
            &["yarn", "dlx"],
        ],
        variables: &["NPM_CONFIG_REGISTRY", "npm_config_registry"],
        file: (".npmrc", &["registry"]),
        question: (&["npm", "config", "get", "registry"], ""),
    },
    Launcher {
        names: &[&["uvx"], &["uv", "tool", "run"]],
        variables: &["UV_DEFAULT_INDEX", "UV_INDEX_URL"],
        file: (".config()/uv/uv.toml", &["index-url", "url"]),
        question: (&["uv", "tool", "run", "--help"], "/simple"),
    },
];

/// Why a server is better left unwrapped, if it is.
pub(super) fn obstacle(launch: &Launch) -> Option<&'static str> {
    CONTAINERS
        .contains(&program_name(&launch.words))
        .then_some("it runs in a container, which a sandbox cannot start")
}

/// The grants, and notes on what was left out. `project` is the one that the entry is for.
pub(super) fn grants(
    user: &ApprovedProject,
    launch: &Launch,
    project: Option<&Path>,
) -> (ServerGrants, Vec<String>) {
    let (mut grants, mut notes) = (ServerGrants::default(), Vec::new());
    Paths::add(user, (launch, project), &mut grants, &mut notes);
    if grants
        .write
        .iter()
        .any(|path| user.bases().home.join(path.trim_start_matches("~/")).is_dir())
    {
        notes.push(
            "where it may write, it can leave files that other tools run, such as an `.envrc`"
                .into(),
        );
    }
    let texts = launch.words.iter().chain(launch.values.iter().map(|(_, value)| value));
    notes.extend(
        texts.flat_map(|text| hosts_in(text)).map(|host| {
            format!("it names {host}. If it is to connect there, add that to `network`.")
        }),
    );
    for name in &launch.variables {
        match VarName::try_from(name.clone()) {
            Ok(name) if user.is_secret_source(name.as_str()) => {
                notes.push(format!("{name} is the source of one of your secrets. To pass it on, use `env.{name}.secret`."));
            }
            Ok(name) if !(name.as_str() == "HOME" || name.as_str().starts_with("AIRLOCK_")) => {
                grants.passthrough_env.push(name)
            }
            _ => notes.push(format!("the variable {name:?} is not passed on")),
        }
    }
    if launch.has_env_file {
        notes.push("add the variables of its `envFile` to `passthrough_env`".into());
    }
    if let Some((launcher, _)) = launcher_of(&launch.words) {
        let url = registry(user, launcher);
        grants
            .network
            .extend(url.iter().flat_map(|url| hosts_in(url)).take(1).collect::<Vec<HostPattern>>());
        // With an account in it, it would put a password in the config.
        let variable =
            launcher.variables.first().and_then(|name| VarName::try_from((*name).to_owned()).ok());
        grants.env.extend(variable.zip(url.filter(|url| !url.contains('@'))));
        notes.push(match grants.network.is_empty() {
            true => "its launcher's registry was not found. Add that to `network`.".into(),
            false => "if downloads come from another host, the server's log will name it".into(),
        });
    }
    (grants, notes)
}

/// The package that a launcher would fetch anew, if it has no exact version.
pub(super) fn floating_package(words: &[String]) -> Option<&str> {
    let (_, arguments) = launcher_of(words)?;
    let mut arguments = arguments.iter().map(String::as_str);
    let package = loop {
        match arguments.next()? {
            "-p" | "--package" | "--from" => break arguments.next()?,
            "--with" | "--python" | "--registry" | "--index" | "--index-url"
            | "--default-index" => _ = arguments.next(),
            flag if flag.starts_with("--package=") || flag.starts_with("--from=") => {
                break flag.split_once('=')?.1;
            }
            flag if flag.starts_with('-') => {}
            package => break package,
        }
    };
    let version =
        package.rsplit_once("==").or(package.rsplit_once('@')).map_or("", |(_, version)| version);
    let is_exact = version.starts_with(|c: char| c.is_ascii_digit())
        && version.matches('.').count() >= 2
        && !version.ends_with(['x', '*']);
    (!(is_exact || package.starts_with(['.', '/']))).then_some(package)
}

fn program_name(words: &[String]) -> &str {
    words.first().and_then(|program| program.rsplit('/').next()).unwrap_or_default()
}

/// With the arguments that follow its name.
fn launcher_of(words: &[String]) -> Option<(&'static Launcher, &[String])> {
    let all = LAUNCHERS
        .iter()
        .flat_map(|launcher| launcher.names.iter().map(move |name| (launcher, name)));
    let is_named = |name: &[&str]| {
        name.first() == Some(&program_name(words))
            && words.get(1..name.len()).is_some_and(|rest| rest.iter().eq(name.iter().skip(1)))
    };
    all.filter(|(_, name)| is_named(name))
        .find_map(|(launcher, name)| Some((launcher, words.get(name.len()..)?)))
}

/// Airlock has no list of registries. It reads the user's settings, and last asks the launcher.
fn registry(user: &ApprovedProject, launcher: &Launcher) -> Option<String> {
    let url_in = |text: &str, end: &str| {
        let mut words = text.split(|c: char| c.is_whitespace() || "\"'=<>()".contains(c));
        words
            .find(|word| {
                word.starts_with("http") && word.ends_with(end) && hosts_in(word).next().is_some()
            })
            .map(str::to_owned)
    };
    let by_variable = launcher
        .variables
        .iter()
        .find_map(|name| url_in(user.host().env.non_empty(name)?.to_str()?, ""));
    let by_file = || {
        let file = ReadOnce::open(&user.bases().home.join(launcher.file.0), Links::Follow, 1 << 20)
            .ok()??;
        let text = String::from_utf8_lossy(file.bytes());
        text.lines()
            .filter(|line| launcher.file.1.iter().any(|key| line.trim_start().starts_with(key)))
            .find_map(|line| url_in(line, ""))
    };
    let by_asking = || {
        // Away from any project, and from any program that a sandbox could have written.
        let (path, (words, end)) = (user.programs().search_path(), launcher.question);
        let program = find_on_path(
            words.first()?.as_ref(),
            &std::env::split_paths(&path).collect::<Vec<_>>(),
        )?;
        let mut command = Command::new(program);
        command
            .args(words.iter().skip(1))
            .env_clear()
            .env("PATH", path)
            .env("HOME", &user.bases().home);
        let output = command.current_dir("/").stdin(Stdio::null()).output().ok()?;
        url_in(&String::from_utf8_lossy(&output.stdout), end)
    };
    by_variable.or_else(by_file).or_else(by_asking)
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
}

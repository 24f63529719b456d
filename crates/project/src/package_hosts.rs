//! Finds the hosts that a project's dependencies come from. Airlock has no list of registries: it
//! reads the project's lock files and the package managers' own settings.

use std::path::{Path, PathBuf};

use config_layers::{Config, PathBases};
use host_context::{HostContext, find_on_path, read_package_settings};
use package_settings::{Manager, Registries, UserSettings};
use records::{HostPattern, Refusal};
use store::{Links, ReadOnce, real_path};

use crate::anchors;
use crate::mirrors::{MirrorPlanner, Suggestion};
use crate::urls::hosts_in;

const MAX_FILE_SIZE: usize = 64 << 20;
/// No more hosts than this are offered to the user.
const MAX_HOSTS: usize = 20;

/// Where one language's package managers write down the hosts that they use.
struct Ecosystem {
    /// One of the managers, which stands for them all.
    manager: Option<Manager>,
    /// One of these in the root shows that the project uses it.
    manifests: &'static [&'static str],
    /// The lock files, and others in the root that have addresses.
    files: &'static [&'static str],
    /// A URL counts only on a line with one of these. Others are home pages and funding links.
    keywords: &'static [&'static str],
}

const ECOSYSTEMS: &[Ecosystem] = &[
    Ecosystem {
        manager: Some(Manager::Npm),
        manifests: &["package.json", "package-lock.json", "yarn.lock", "pnpm-lock.yaml"],
        files: &[
            "package-lock.json",
            "npm-shrinkwrap.json",
            "yarn.lock",
            "pnpm-lock.yaml",
            "bun.lock",
        ],
        keywords: &["resolved", "resolution", "tarball", ".tgz"],
    },
    Ecosystem {
        manager: Some(Manager::Pip),
        manifests: &[
            "pyproject.toml",
            "requirements.txt",
            "setup.py",
            "Pipfile",
            "uv.lock",
            "poetry.lock",
        ],
        files: &["uv.lock", "pylock.toml", "poetry.lock", "Pipfile.lock", "requirements.txt"],
        keywords: &["url", "registry", "-i ", "find-links"],
    },
    Ecosystem {
        manager: Some(Manager::Cargo),
        manifests: &["Cargo.toml", "Cargo.lock"],
        files: &["Cargo.lock"],
        // Not `registry+`: that is the index's name, and cargo fetches from elsewhere.
        keywords: &["sparse+", "git+", "\"dl\""],
    },
    Ecosystem {
        manager: Some(Manager::Go),
        manifests: &["go.mod", "go.work"],
        files: &[],
        keywords: &["GOPROXY"],
    },
    Ecosystem {
        manager: Some(Manager::Maven),
        manifests: &["pom.xml"],
        files: &[".mvn/wrapper/maven-wrapper.properties"],
        keywords: &["Url"],
    },
    Ecosystem {
        manager: Some(Manager::Gradle),
        manifests: &["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"],
        files: &["gradle/wrapper/gradle-wrapper.properties"],
        keywords: &["distributionUrl"],
    },
    Ecosystem {
        manager: Some(Manager::Conda),
        manifests: &["environment.yml", "environment.yaml", "conda-lock.yml", "pixi.lock"],
        files: &["conda-lock.yml", "pixi.lock"],
        keywords: &["url", "conda:"],
    },
    Ecosystem {
        manager: None,
        manifests: &["Gemfile", "Gemfile.lock"],
        files: &["Gemfile.lock"],
        keywords: &["remote:"],
    },
];

/// What the user is told of a host that was found in cargo's own directory.
const CARGO_CACHE: &str = "cargo's cache";

/// Whether `root` has a file that shows which package manager it uses.
pub(crate) fn has_manifest(root: &Path) -> bool {
    ECOSYSTEMS.iter().flat_map(|it| it.manifests).any(|name| root.join(name).exists())
}

/// Each host that `config` has not settled, once.
pub(crate) fn find(
    host_context: &HostContext,
    bases: &PathBases,
    config: &Config,
) -> Result<Vec<Suggestion>, Refusal> {
    let root = &bases.root;
    let is_used = |it: &&Ecosystem| it.manifests.iter().any(|name| root.join(name).exists());
    let mut in_use: Vec<_> = ECOSYSTEMS.iter().filter(is_used).collect();
    // A project that has no manifest yet may come to use any of the user's registries.
    if in_use.is_empty() {
        in_use = ECOSYSTEMS.iter().collect();
    }
    let managers: Vec<_> = in_use.iter().filter_map(|ecosystem| ecosystem.manager).collect();

    let writable = anchors::writable_places(host_context, bases, config)?;
    let settings = read_package_settings(host_context, &writable);
    let registries = Registries::new(&settings, &managers, |name| read_text(&root.join(name)));
    let planner = MirrorPlanner { host_context, bases, config, registries: &registries };

    let mut found = FoundHosts::default();
    for (host, source) in registries.users_hosts().into_iter().chain(registries.projects_hosts()) {
        found.add(host, &planner.name_of(source));
    }
    for ecosystem in ECOSYSTEMS.iter().filter(is_used) {
        for name in ecosystem.files {
            found.add_from_file(&root.join(name), name, ecosystem);
        }
        // A mirror takes the place of the manager's default.
        let mut own = registries.users_hosts().into_iter().map(|(_, source)| source.manager());
        if ecosystem.manager == Some(Manager::Go) && own.any(|manager| manager == Manager::Go) {
            continue;
        }
        for (path, source) in files_with_defaults(host_context, ecosystem) {
            found.add_from_file(&path, source, ecosystem);
        }
    }
    if root.join("Cargo.toml").exists() {
        for index in cargo_indexes(host_context) {
            if let Some(host) = host_of_cargo_index(&index) {
                found.add_from_text(&format!("https://{host}"), CARGO_CACHE);
            }
        }
    }
    let suggest = |(host, reason)| planner.suggestion_for(host, reason);
    Ok(found.hosts.into_iter().filter_map(suggest).collect())
}

/// The variables from which the settings of npm and its like in `root` take a token.
pub fn token_variables_of(root: &Path) -> Vec<String> {
    let no_settings = UserSettings::default();
    let registries =
        Registries::new(&no_settings, &[Manager::Npm], |name| read_text(&root.join(name)));
    registries.projects_variables().map(str::to_owned).collect()
}

/// The text of a file. What it holds is only suggested, so one that cannot be read is skipped.
fn read_text(path: &Path) -> Option<String> {
    match ReadOnce::open(path, Links::Refuse, MAX_FILE_SIZE) {
        Ok(file) => Some(String::from_utf8_lossy(file?.bytes()).into_owned()),
        Err(error) => {
            tracing::debug!(?path, %error, "could not look for registries in a file");
            None
        }
    }
}

#[derive(Default)]
struct FoundHosts {
    hosts: Vec<(HostPattern, String)>,
}

impl FoundHosts {
    fn add_from_file(&mut self, path: &Path, source: &str, ecosystem: &Ecosystem) {
        for line in read_text(path).unwrap_or_default().lines().map(str::trim) {
            let is_comment = line.starts_with(['#', ';']);
            if !is_comment && ecosystem.keywords.iter().any(|keyword| line.contains(keyword)) {
                // Java's properties escape a colon.
                self.add_from_text(&line.replace("\\:", ":"), source);
            }
        }
    }

    fn add_from_text(&mut self, text: &str, source: &str) {
        for host in hosts_in(text) {
            self.add(host, source);
        }
    }

    fn add(&mut self, host: HostPattern, source: &str) {
        let is_new = self.hosts.iter().all(|(known, _)| *known != host);
        if is_new && self.hosts.len() < MAX_HOSTS {
            self.hosts.push((host, format!("from {source}")));
        }
    }
}

/// The files in which a package manager records its own defaults, each with what to call it.
fn files_with_defaults(
    host_context: &HostContext,
    ecosystem: &Ecosystem,
) -> Vec<(PathBuf, &'static str)> {
    let mut files = Vec::new();
    if ecosystem.manifests.contains(&"Cargo.toml") {
        for index in cargo_indexes(host_context) {
            files.push((real_path(&index.join("config.json")), CARGO_CACHE));
        }
    } else if ecosystem.manifests.contains(&"go.mod")
        && let Some(go) = find_on_path("go".as_ref(), &host_context.search_path())
        && let Some(bin) = real_path(&go).parent()
    {
        files.push((bin.with_file_name("go.env"), "go.env"));
    }
    files
}

/// The directory of each registry index that cargo has used. Most users have none.
fn cargo_indexes(host_context: &HostContext) -> Vec<PathBuf> {
    let cargo_home = match host_context.env.non_empty("CARGO_HOME") {
        Some(path) => PathBuf::from(path),
        None => host_context.app_dirs.home.join(".cargo"),
    };
    let Ok(entries) = cargo_home.join("registry/index").read_dir() else { return Vec::new() };
    entries.flatten().map(|entry| entry.path()).collect()
}

/// Cargo names an index's directory `HOST-HASH`.
fn host_of_cargo_index(index: &Path) -> Option<&str> {
    let (host, _hash) = index.file_name()?.to_str()?.rsplit_once('-')?;
    Some(host)
}

//! Finds the hosts that a project's dependencies come from. Airlock has no list of registries: it
//! reads the project's lock files and the package managers' own settings.

use std::path::{Path, PathBuf};

use host_context::{HostContext, find_on_path};
use records::HostPattern;
use store::{Links, ReadOnce, real_path};

use crate::urls::hosts_in;

const MAX_FILE_SIZE: usize = 64 << 20;
/// No more hosts than this are offered to the user.
const MAX_HOSTS: usize = 12;

/// Where one language's package managers write down the hosts that they use.
struct Ecosystem {
    /// One of these in the root shows that the project uses it.
    manifests: &'static [&'static str],
    /// Lock files and settings: in the root, or under `~/` or `/`.
    files: &'static [&'static str],
    /// Environment variables that name a registry.
    variables: &'static [&'static str],
    /// A URL counts only on a line with one of these. Others are home pages and funding links.
    keywords: &'static [&'static str],
}

const ECOSYSTEMS: &[Ecosystem] = &[
    Ecosystem {
        manifests: &["package.json", "package-lock.json", "yarn.lock", "pnpm-lock.yaml"],
        files: &[
            "package-lock.json",
            "yarn.lock",
            "pnpm-lock.yaml",
            ".npmrc",
            ".yarnrc.yml",
            "~/.npmrc",
            "~/.yarnrc.yml",
        ],
        variables: &["NPM_CONFIG_REGISTRY", "npm_config_registry"],
        keywords: &["resolved", "tarball", "registry", "RegistryServer"],
    },
    Ecosystem {
        manifests: &["pyproject.toml", "requirements.txt", "Pipfile", "uv.lock", "poetry.lock"],
        files: &[
            "uv.lock",
            "poetry.lock",
            "Pipfile.lock",
            "requirements.txt",
            "uv.toml",
            "~/.config/uv/uv.toml",
            "~/.config/pip/pip.conf",
            "~/.pip/pip.conf",
            "/etc/pip.conf",
        ],
        variables: &["PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL"],
        keywords: &["url", "registry"],
    },
    Ecosystem {
        manifests: &["Cargo.toml", "Cargo.lock"],
        files: &["Cargo.lock", ".cargo/config.toml", "~/.cargo/config.toml"],
        variables: &[],
        // Not `registry+`: that is the index's name, and cargo fetches from elsewhere.
        keywords: &["sparse+", "git+", "\"dl\""],
    },
    Ecosystem {
        manifests: &["go.mod"],
        files: &["~/.config/go/env"],
        variables: &["GOPROXY"],
        keywords: &["GOPROXY"],
    },
    Ecosystem {
        manifests: &["Gemfile", "Gemfile.lock"],
        files: &["Gemfile.lock"],
        variables: &[],
        keywords: &["remote:"],
    },
];

/// What the user is told of a host that was found in cargo's own directory.
const CARGO_CACHE: &str = "cargo's cache";

/// Each host once, with a phrase such as "from uv.lock" that says what names it.
pub(crate) fn find(host_context: &HostContext, root: &Path) -> Vec<(HostPattern, String)> {
    let mut found = FoundHosts::default();
    for ecosystem in ECOSYSTEMS {
        if !ecosystem.manifests.iter().any(|name| root.join(name).exists()) {
            continue;
        }
        for name in ecosystem.files {
            found.add_from_file(&locate(name, host_context, root), name, ecosystem);
        }
        for (path, source) in files_with_defaults(host_context, ecosystem) {
            found.add_from_file(&path, source, ecosystem);
        }
        for name in ecosystem.variables {
            if let Some(value) = host_context.env.non_empty(name) {
                found.add_from_text(&value.to_string_lossy(), name);
            }
        }
    }
    if root.join("Cargo.toml").exists() {
        for index in cargo_indexes(host_context) {
            if let Some(host) = host_of_cargo_index(&index) {
                found.add_from_text(&format!("https://{host}"), CARGO_CACHE);
            }
        }
    }
    found.hosts
}

#[derive(Default)]
struct FoundHosts {
    hosts: Vec<(HostPattern, String)>,
}

impl FoundHosts {
    /// Adds the hosts in a file. They are only suggestions, so one that cannot be read is skipped.
    fn add_from_file(&mut self, path: &Path, source: &str, ecosystem: &Ecosystem) {
        let file = match ReadOnce::open(path, Links::Refuse, MAX_FILE_SIZE) {
            Ok(Some(file)) => file,
            Ok(None) => return,
            Err(error) => {
                tracing::debug!(?path, %error, "could not look for registries in a file");
                return;
            }
        };
        for line in String::from_utf8_lossy(file.bytes()).lines().map(str::trim) {
            let is_comment = line.starts_with(['#', ';']);
            if !is_comment && ecosystem.keywords.iter().any(|keyword| line.contains(keyword)) {
                self.add_from_text(line, source);
            }
        }
    }

    fn add_from_text(&mut self, text: &str, source: &str) {
        for host in hosts_in(text) {
            let is_new = self.hosts.iter().all(|(known, _)| *known != host);
            if is_new && self.hosts.len() < MAX_HOSTS {
                self.hosts.push((host, format!("from {source}")));
            }
        }
    }
}

/// The path of one of [`Ecosystem::files`]. Links are followed only outside the project, where they
/// are the user's own.
fn locate(name: &str, host_context: &HostContext, root: &Path) -> PathBuf {
    if let Some(in_home) = name.strip_prefix("~/") {
        real_path(&host_context.app_dirs.home.join(in_home))
    } else if name.starts_with('/') {
        real_path(Path::new(name))
    } else {
        root.join(name)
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

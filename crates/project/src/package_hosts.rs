//! Finds the hosts that a project's dependencies come from. Airlock has no list of registries: it
//! reads the project's lock files and the package managers' own settings.

use std::path::{Path, PathBuf};

use host_context::{HostContext, find_on_path};
use records::HostPattern;
use store::{Links, ReadOnce, real_path};

use super::hosts_in;

const MAX_FILE_SIZE: usize = 64 << 20;
const MAX_HOSTS: usize = 12;

struct Ecosystem {
    /// One of these in the root shows that the project uses it.
    manifests: &'static [&'static str],
    /// In the root, or under `~/` or `/`.
    files: &'static [&'static str],
    variables: &'static [&'static str],
    /// A URL counts on a line with one of these. Others are home pages and funding links.
    marks: &'static [&'static str],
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
        marks: &["resolved", "tarball", "registry", "RegistryServer"],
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
        marks: &["url", "registry"],
    },
    Ecosystem {
        manifests: &["Cargo.toml", "Cargo.lock"],
        files: &["Cargo.lock", ".cargo/config.toml", "~/.cargo/config.toml"],
        variables: &[],
        // Not `registry+`: that is the index's name, and cargo fetches from elsewhere.
        marks: &["sparse+", "git+", "\"dl\""],
    },
    Ecosystem {
        manifests: &["go.mod"],
        files: &["~/.config/go/env"],
        variables: &["GOPROXY"],
        marks: &["GOPROXY"],
    },
    Ecosystem {
        manifests: &["Gemfile", "Gemfile.lock"],
        files: &["Gemfile.lock"],
        variables: &[],
        marks: &["remote:"],
    },
];

/// Each host once, with the file or variable that names it.
pub(super) fn find(caller: &HostContext, root: &Path) -> Vec<(HostPattern, String)> {
    let mut found: Vec<(HostPattern, String)> = Vec::new();
    let mut add = |text: &str, source: &str| {
        for host in hosts_in(text) {
            if found.len() < MAX_HOSTS && found.iter().all(|(known, _)| *known != host) {
                found.push((host, format!("from {source}")));
            }
        }
    };
    for ecosystem in
        ECOSYSTEMS.iter().filter(|it| it.manifests.iter().any(|name| root.join(name).exists()))
    {
        let place = |name: &str| match name.strip_prefix("~/") {
            None if !name.starts_with('/') => root.join(name),
            rest => real_path(&caller.app_dirs.home.join(rest.unwrap_or(name))),
        };
        let files = ecosystem.files.iter().map(|name| (place(name), *name));
        for (path, name) in files.chain(defaults(caller, ecosystem)) {
            let file = ReadOnce::open(&path, Links::Refuse, MAX_FILE_SIZE).ok().flatten();
            let text = String::from_utf8_lossy(file.as_ref().map_or(&[], ReadOnce::bytes));
            let marked = |line: &&str| {
                !line.starts_with(['#', ';'])
                    && ecosystem.marks.iter().any(|mark| line.contains(mark))
            };
            text.lines().map(str::trim).filter(marked).for_each(|line| add(line, name));
        }
        for name in ecosystem.variables {
            caller.env.non_empty(name).iter().for_each(|value| add(&value.to_string_lossy(), name));
        }
    }
    // Cargo names the directory of each index that it has used after that index's host.
    let indexes = cargo_indexes(caller).filter(|_| root.join("Cargo.toml").exists());
    for name in
        indexes.filter_map(|path| Some(path.file_name()?.to_str()?.rsplit_once('-')?.0.to_owned()))
    {
        add(&format!("https://{name}"), "cargo's cache");
    }
    found
}

/// Files in which a package manager records its own defaults.
fn defaults(caller: &HostContext, ecosystem: &Ecosystem) -> Vec<(PathBuf, &'static str)> {
    if ecosystem.manifests.contains(&"Cargo.toml") {
        cargo_indexes(caller)
            .map(|index| (real_path(&index.join("config.json")), "cargo's cache"))
            .collect()
    } else if ecosystem.manifests.contains(&"go.mod") {
        let go = find_on_path("go".as_ref(), &caller.search_path());
        go.and_then(|go| Some((real_path(&go).parent()?.with_file_name("go.env"), "go.env")))
            .into_iter()
            .collect()
    } else {
        Vec::new()
    }
}

fn cargo_indexes(caller: &HostContext) -> impl Iterator<Item = PathBuf> + use<> {
    let home = caller
        .env
        .non_empty("CARGO_HOME")
        .map_or(caller.app_dirs.home.join(".cargo"), PathBuf::from);
    home.join("registry/index").read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

//! Where version managers keep their own code, and the versions that they install.

use std::path::{Path, PathBuf};

use super::listing::expand;
use super::names::TreeKind;
use super::state::{Toolchains, is_system};

/// A version manager. A `*` in its paths stands for any name that does not start with a dot.
struct VersionManager {
    /// The variable that moves its directory.
    variable: Option<&'static str>,
    /// Its usual directory, under the home directory.
    directory: &'static str,
    /// Its own code, and its records of which version is in use.
    own_files: &'static [&'static str],
    /// The directories that each hold one installed version.
    releases: &'static [&'static str],
}

/// The files of pyenv and of rbenv, which share one layout.
const PYENV_LAYOUT: &[&str] = &[
    "bin",
    "completions",
    "libexec",
    "plugins/*/bin",
    "plugins/*/etc/pyenv.d",
    "plugins/*/etc/rbenv.d",
    "plugins/*/libexec",
    "plugins/*/shims",
    "pyenv.d",
    "rbenv.d",
    "shims",
    "version",
];

const MANAGERS: &[VersionManager] = &[
    VersionManager {
        variable: Some("ASDF_DATA_DIR"),
        directory: ".asdf",
        own_files: &[
            "asdf.sh",
            "bin",
            "lib",
            "plugins/*/bin",
            "plugins/*/lib",
            "plugins/*/shims",
            "shims",
            "version.txt",
        ],
        releases: &["installs/*/*"],
    },
    VersionManager {
        variable: Some("MISE_DATA_DIR"),
        directory: ".local/share/mise",
        own_files: &[
            "installs/*/.mise.backend",
            "plugins/*/bin",
            "plugins/*/hooks",
            "plugins/*/lib",
            "plugins/*/metadata.lua",
            "shims",
        ],
        releases: &["installs/*/*"],
    },
    VersionManager {
        variable: Some("NVM_DIR"),
        directory: ".nvm",
        own_files: &["alias", "bash_completion", "nvm-exec", "nvm.sh"],
        releases: &["versions/*/*"],
    },
    VersionManager {
        variable: Some("PYENV_ROOT"),
        directory: ".pyenv",
        own_files: PYENV_LAYOUT,
        releases: &["versions/*"],
    },
    VersionManager {
        variable: Some("RBENV_ROOT"),
        directory: ".rbenv",
        own_files: PYENV_LAYOUT,
        releases: &["versions/*"],
    },
    VersionManager {
        variable: Some("RUSTUP_HOME"),
        directory: ".rustup",
        own_files: &["settings.toml"],
        releases: &["toolchains/*"],
    },
    VersionManager {
        variable: Some("UV_PYTHON_INSTALL_DIR"),
        directory: ".local/share/uv/python",
        own_files: &[],
        releases: &["*"],
    },
    VersionManager {
        variable: Some("VOLTA_HOME"),
        directory: ".volta",
        own_files: &["bin", "layout.v3", "layout.v4", "tools/shared", "tools/user"],
        releases: &["tools/image/*/*", "tools/image/packages/*/*"],
    },
    VersionManager {
        variable: None,
        directory: ".local/share/fnm",
        own_files: &["fnm"],
        releases: &["aliases/*", "node-versions/*/installation"],
    },
    VersionManager {
        variable: None,
        directory: ".local/pipx",
        own_files: &[],
        releases: &["shared", "venvs/*"],
    },
    VersionManager {
        variable: None,
        directory: ".local/share/pipx",
        own_files: &[],
        releases: &["shared", "venvs/*"],
    },
    VersionManager {
        variable: None,
        directory: ".local/share/uv/tools",
        own_files: &[],
        releases: &["*"],
    },
    VersionManager {
        variable: None,
        directory: ".sdkman/candidates",
        own_files: &[],
        releases: &["*/*"],
    },
];

/// Variables that each name the directory of one installed version.
const RELEASE_VARIABLES: &[&str] = &["GOROOT", "JAVA_HOME"];

impl Toolchains<'_> {
    /// Offers each version manager that is installed, and its versions.
    pub(super) fn add_version_managers(&mut self) {
        for manager in MANAGERS {
            self.add_manager(manager, &self.directory_from(manager.variable, manager.directory));
        }
        for variable in RELEASE_VARIABLES {
            if let Some(tree) = self.spec.host.env.non_empty(variable) {
                self.add_tree(Path::new(tree), TreeKind::Release);
            }
        }
        self.add_tree(&self.directory_from(None, ".nix-profile"), TreeKind::Release);
        self.offer(&self.directory_from(None, ".tool-versions"));
        self.offer(&self.directory_from(Some("TERMINFO"), ".terminfo"));
    }

    fn add_manager(&mut self, manager: &VersionManager, directory: &Path) {
        let Some(resolved) = self.resolve(directory) else { return };
        tracing::debug!(?directory, "found a version manager");
        self.visited.insert(resolved.real.clone());
        if !is_system(&resolved.real) {
            self.manager_roots.insert(resolved.real.clone());
            self.listable.insert(directory.to_owned(), resolved.real);
        }

        for pattern in manager.own_files {
            for path in expand(directory, pattern) {
                self.offer(&path);
            }
        }
        for pattern in manager.releases {
            for release in expand(directory, pattern) {
                self.add_tree(&release, TreeKind::Release);
            }
        }
    }

    /// The path in `variable` if that is set, and otherwise `under_home` in the home directory.
    fn directory_from(&self, variable: Option<&str>, under_home: &str) -> PathBuf {
        let host = self.spec.host;
        match variable.and_then(|name| host.env.non_empty(name)) {
            Some(moved) => moved.into(),
            None => host.app_dirs.home.join(under_home),
        }
    }
}

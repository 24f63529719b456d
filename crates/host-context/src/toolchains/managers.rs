//! Where version managers keep their own code, and the versions that they install.

use std::path::{Path, PathBuf};

use super::listing::matches;
use super::names::Tree;
use super::{Toolchains, is_system};

struct Manager {
    /// The variable that moves its directory.
    variable: Option<&'static str>,
    /// Its usual directory, under the home directory.
    directory: &'static str,
    /// Its own code, and its records of which version is in use.
    own: &'static [&'static str],
    /// Each of these is one installed version.
    releases: &'static [&'static str],
}

/// pyenv and rbenv have one layout.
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

const MANAGERS: &[Manager] = &[
    Manager {
        variable: Some("ASDF_DATA_DIR"),
        directory: ".asdf",
        own: &[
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
    Manager {
        variable: Some("MISE_DATA_DIR"),
        directory: ".local/share/mise",
        own: &[
            "installs/*/.mise.backend",
            "plugins/*/bin",
            "plugins/*/hooks",
            "plugins/*/lib",
            "plugins/*/metadata.lua",
            "shims",
        ],
        releases: &["installs/*/*"],
    },
    Manager {
        variable: Some("NVM_DIR"),
        directory: ".nvm",
        own: &["alias", "bash_completion", "nvm-exec", "nvm.sh"],
        releases: &["versions/*/*"],
    },
    Manager {
        variable: Some("PYENV_ROOT"),
        directory: ".pyenv",
        own: PYENV_LAYOUT,
        releases: &["versions/*"],
    },
    Manager {
        variable: Some("RBENV_ROOT"),
        directory: ".rbenv",
        own: PYENV_LAYOUT,
        releases: &["versions/*"],
    },
    Manager {
        variable: Some("RUSTUP_HOME"),
        directory: ".rustup",
        own: &["settings.toml"],
        releases: &["toolchains/*"],
    },
    Manager {
        variable: Some("UV_PYTHON_INSTALL_DIR"),
        directory: ".local/share/uv/python",
        own: &[],
        releases: &["*"],
    },
    Manager {
        variable: Some("VOLTA_HOME"),
        directory: ".volta",
        own: &["bin", "layout.v3", "layout.v4", "tools/shared", "tools/user"],
        releases: &["tools/image/*/*", "tools/image/packages/*/*"],
    },
    Manager {
        variable: None,
        directory: ".local/share/fnm",
        own: &["fnm"],
        releases: &["aliases/*", "node-versions/*/installation"],
    },
    Manager {
        variable: None,
        directory: ".local/pipx",
        own: &[],
        releases: &["shared", "venvs/*"],
    },
    Manager {
        variable: None,
        directory: ".local/share/pipx",
        own: &[],
        releases: &["shared", "venvs/*"],
    },
    Manager { variable: None, directory: ".local/share/uv/tools", own: &[], releases: &["*"] },
    Manager { variable: None, directory: ".sdkman/candidates", own: &[], releases: &["*/*"] },
];

/// Each names one installed version.
const RELEASE_VARIABLES: &[&str] = &["GOROOT", "JAVA_HOME"];

impl Toolchains<'_> {
    pub(super) fn add_version_managers(&mut self) {
        for manager in MANAGERS {
            self.add_manager(manager, &self.locate(manager.variable, manager.directory));
        }
        for variable in RELEASE_VARIABLES {
            if let Some(tree) = self.spec.host.env.non_empty(variable) {
                self.add_tree(Path::new(tree), Tree::Release);
            }
        }
        self.add_tree(&self.locate(None, ".nix-profile"), Tree::Release);
        self.offer(&self.locate(None, ".tool-versions"));
        self.offer(&self.locate(Some("TERMINFO"), ".terminfo"));
    }

    fn add_manager(&mut self, manager: &Manager, directory: &Path) {
        let Some(place) = self.resolve(directory) else { return };
        self.visited.insert(place.real.clone());
        if !is_system(&place.real) {
            self.manager_roots.insert(place.real.clone());
            self.listed.insert(directory.to_owned(), place.real);
        }
        for pattern in manager.own {
            for path in matches(directory, pattern) {
                self.offer(&path);
            }
        }
        for pattern in manager.releases {
            for release in matches(directory, pattern) {
                self.add_tree(&release, Tree::Release);
            }
        }
    }

    fn locate(&self, variable: Option<&str>, under_home: &str) -> PathBuf {
        let host = self.spec.host;
        match variable.and_then(|name| host.env.non_empty(name)) {
            Some(moved) => moved.into(),
            None => host.app_dirs.home.join(under_home),
        }
    }
}

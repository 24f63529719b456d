//! Gives a sandbox the settings files of install trees, rebuilt from the keys that are known to be
//! safe.

mod activate;
mod cargo;
mod conda_records;

use std::path::Path;

use package_settings::{Manager, Rebuilt, rebuild};
use store::{Links, ReadOnce};

use super::listing::entries;
use super::state::{Mask, Toolchains, is_system};
use super::workarounds::MavenConf;
use crate::find_on_path;

/// No settings file is near this size. A larger one is masked.
const MAX_SIZE: usize = 1 << 20;

/// How a settings file is rebuilt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Format {
    Conda,
    Npm,
    Pip,
    Go,
    Maven,
    /// The file must exist, and nothing in it is needed.
    Empty,
}

impl Format {
    fn of_manager(self) -> Option<(Manager, package_settings::Format)> {
        use package_settings::Format as Written;
        Some(match self {
            Self::Conda => (Manager::Conda, Written::Yaml),
            Self::Npm => (Manager::Npm, Written::Npmrc),
            Self::Pip => (Manager::Pip, Written::PipConf),
            Self::Go => (Manager::Go, Written::Properties),
            Self::Maven => (Manager::Maven, Written::MavenXml),
            Self::Empty => return None,
        })
    }
}

/// The settings files of an install tree, or of `/usr` or `/usr/local`.
const IN_TREE: &[(&str, Format)] = &[
    (".condarc", Format::Conda),
    ("conda-meta/history", Format::Empty),
    ("conf/settings.xml", Format::Maven),
    ("credentials.toml", Format::Empty),
    ("etc/npmrc", Format::Npm),
    ("go.env", Format::Go),
    ("lib/R/etc/Renviron.site", Format::Empty),
    ("lib/node_modules/npm/npmrc", Format::Npm),
    ("libexec/conf/settings.xml", Format::Maven),
    ("pip.conf", Format::Pip),
];

/// The system's own settings files.
const IN_SYSTEM: &[(&str, Format)] = &[
    ("/etc/maven/settings.xml", Format::Maven),
    ("/etc/npmrc", Format::Npm),
    ("/etc/pip.conf", Format::Pip),
    ("/etc/xdg/pip/pip.conf", Format::Pip),
];

impl Toolchains<'_> {
    /// A script to run in cargo's place, if cargo could stop at a config that it cannot read.
    pub fn cargo_wrapper(&self) -> Option<Vec<u8>> {
        let cargo = match self.workarounds.cargo_search_top {
            Some(_) => find_on_path("cargo".as_ref(), &self.search_path)?,
            None => return None,
        };
        Some(cargo::wrapper(&cargo))
    }

    /// Masks each of the system's settings files that holds a credential.
    pub(super) fn mask_system_settings(&mut self) {
        for (path, format) in IN_SYSTEM {
            self.mask_settings(Path::new(path), *format);
        }
    }

    /// Masks the settings files of the install tree at the real path `tree`.
    pub(super) fn mask_settings_in(&mut self, tree: &Path) {
        for (name, format) in IN_TREE {
            self.mask_settings(&tree.join(name), *format);
        }
        if tree.join("pyvenv.cfg").is_file() {
            self.mask_activation_scripts(tree);
        }
        if !self.spec.backend.has_mounts() && tree.join("bin/conda").is_file() {
            self.offer_conda_records(tree);
        }
    }

    /// conda stops at a record that it can list and cannot read. With mounts it sees none.
    fn offer_conda_records(&mut self, tree: &Path) {
        let directory = tree.join("conda-meta");
        let mut masked = entries(&directory);
        masked.retain(|entry| {
            !(entry.name.ends_with(".json") && conda_records::has_plain_addresses(&entry.path))
        });
        self.offer_without(&directory, &masked);
    }

    /// Masks each activation script of a virtual environment that someone has edited.
    fn mask_activation_scripts(&mut self, environment: &Path) {
        for name in activate::SCRIPTS {
            let script = environment.join("bin").join(name);
            if !script.is_file() || script.is_symlink() {
                continue;
            }
            if read_text(&script).is_none_or(|text| activate::has_been_edited(&text)) {
                tracing::debug!(?script, "masked an activation script that may have been edited");
                self.mask(script, Mask::File(activate::replacement(name, environment)));
            }
        }
    }

    /// Gives the sandbox a rebuilt copy of the settings file at `path`, or the file itself where
    /// that is both safe and needed.
    fn mask_settings(&mut self, path: &Path, format: Format) {
        if !path.is_file() {
            return;
        }
        let Some(resolved) = self.resolve(path) else { return };
        let text = read_text(&resolved.real).unwrap_or_default();
        let rebuilt = match format.of_manager() {
            Some((manager, format)) => rebuild(manager, format, &text),
            None => {
                Rebuilt { had_credential: path.ends_with("credentials.toml"), ..Rebuilt::default() }
            }
        };

        // The system's settings are for every user of the machine, and stay as they are if they
        // can.
        if is_system(&resolved.real) && !rebuilt.had_credential {
            self.offer(path);
            return;
        }
        if !self.spec.backend.has_mounts() {
            if (format == Format::Go && !rebuilt.had_credential)
                || (format == Format::Conda && rebuilt.is_whole)
            {
                // Without its file, Go has no proxy to fetch modules from, and conda does not
                // start.
                self.offer(path);
                return;
            }
            if format == Format::Maven && self.is_maven_in_use(path) {
                let original = path.with_file_name("");
                self.workarounds.maven =
                    Some(MavenConf { original, settings: rebuilt.text.clone() });
            }
        }

        // The path may be a link into the user's dotfiles, which the sandbox must not see. So the
        // link itself is masked, unless the sandbox can reach its target anyway.
        let is_target_visible = is_system(&resolved.real) || !self.spec.backend.has_mounts();
        let masked = if is_target_visible { resolved.real } else { path.to_owned() };
        tracing::debug!(path = ?masked, had_credential = rebuilt.had_credential, "masked a settings file");
        self.mask(masked, Mask::File(rebuilt.text.into_bytes()));
    }

    /// Whether `settings` belong to the Maven that is first on `PATH`. If that is a shim, any may.
    fn is_maven_in_use(&self, settings: &Path) -> bool {
        let Some(program) = find_on_path("mvn".as_ref(), &self.search_path) else {
            return false;
        };
        let own_settings = store::real_path(&program).with_file_name("../conf/settings.xml");
        !own_settings.exists() || store::real_path(&own_settings) == store::real_path(settings)
    }

    /// Offers the cargo configs above the project that are safe, for a sandbox without mounts.
    ///
    /// Cargo looks in every directory above the project, and stops at a config that it sees and
    /// cannot read. With mounts it sees none.
    pub(super) fn add_cargo_configs(&mut self) {
        for ancestor in self.spec.root.ancestors().skip(1) {
            for name in [".cargo/config", ".cargo/config.toml"] {
                let config = ancestor.join(name);
                if !config.is_file() {
                    continue;
                }
                let is_safe = read_text(&config).is_some_and(|text| {
                    rebuild(Manager::Cargo, package_settings::Format::Toml, &text).is_whole
                });
                if !is_safe || self.offer(&config).is_none() {
                    tracing::debug!(
                        ?config,
                        "left out a cargo config, and ended cargo's search below it"
                    );
                    self.workarounds.cargo_search_top = Some(self.spec.root.to_owned());
                }
            }
        }
    }
}

/// Reads a settings file. One that cannot be read here could not be read in the sandbox either, so
/// that is no error.
fn read_text(path: &Path) -> Option<String> {
    let file = match ReadOnce::open(path, Links::Follow, MAX_SIZE) {
        Ok(file) => file?,
        Err(error) => {
            tracing::debug!(%error, ?path, "could not read a settings file");
            return None;
        }
    };
    let text = String::from_utf8_lossy(file.bytes());
    Some(text.trim_start_matches('\u{feff}').to_owned())
}

//! Finds the programs that the user has installed, so that they work in a sandbox with no config.
//!
//! People keep credentials beside their programs, in more places than a list could name. So a
//! sandbox is shown only the parts of an install tree that run, and gets the tree's settings
//! rebuilt from known keys. Everything found is read-only, and nothing is found through a link that
//! a sandbox can write.
//!
//! To *offer* a path is to make it readable in the sandbox. To *mask* a path is to put something
//! else in its place: a rebuilt or empty file, or something that cannot be read.
//!
//! | Module | Job |
//! |---|---|
//! | `state` | What has been found so far, and the checks that every offered path passes |
//! | `managers`, `programs` | Where to look: version managers, and `PATH` |
//! | `skills`, `scripts` | An agent's skills, and its hooks and plugins |
//! | `on_demand` | Test browsers, and the Python of a project's environment |
//! | `trees`, `names` | Which entries of an install tree are offered |
//! | `stray_credentials` | Masking credentials inside the parts that are offered |
//! | `settings`, `workarounds` | Rebuilding settings files, and doing without them |
//! | `policy` | Turning the result into a sandbox's rules |
//!
//! A new version manager is one entry in `managers::MANAGERS`.

mod listing;
mod managers;
mod names;
mod on_demand;
mod policy;
mod programs;
mod scripts;
mod settings;
mod skills;
mod state;
mod stray_credentials;
mod trees;
mod workarounds;

pub use self::scripts::may_hold_credentials;
pub use self::state::{ToolchainSpec, Toolchains};

impl<'a> Toolchains<'a> {
    /// Finds what known version managers have installed, and whatever is on `PATH`.
    pub fn discover(spec: ToolchainSpec<'a>) -> Self {
        let _span = tracing::debug_span!("discover toolchains").entered();
        let mut toolchains = Self::new(spec);

        toolchains.add_version_managers();
        for directory in toolchains.search_path.clone() {
            toolchains.add_directory_of_programs(&directory);
        }
        toolchains.mask_system_settings();
        if !toolchains.spec.backend.has_mounts() {
            toolchains.add_cargo_configs();
        }

        tracing::debug!(
            offered = toolchains.offered.len(),
            masked = toolchains.masks.len(),
            "discovered toolchains"
        );
        toolchains
    }
}

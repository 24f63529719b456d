//! The user's own tools behave inside as they do outside: package managers, compilers, git, the
//! system's programs and the desktop.

mod desktop;
mod git;
mod landlock;
mod mirror;
mod packages;
mod projects;
mod settings;
mod system;
mod variables;

use crate::rig::{Rig, can_use_backend};

/// The lived-in home on the backend that can mount, and then on the one that cannot.
fn lived_in_on_both_backends() -> impl Iterator<Item = Rig> {
    let backends = ["auto", "landlock"].into_iter().filter(|backend| can_use_backend(backend));
    backends.map(|backend| Rig::lived_in().on(backend))
}

//! Home directories, as the system's list of accounts has them.

use std::path::PathBuf;

use nix::unistd::User;

/// The home of the account called `name`, if there is one.
pub fn home_of(name: &str) -> Option<PathBuf> {
    home_in(User::from_name(name))
}

/// The home of the account that this process runs as, whatever `HOME` says.
pub(crate) fn own_home() -> Option<PathBuf> {
    let home = home_in(User::from_uid(nix::unistd::geteuid()));
    home.filter(|home| home.is_absolute())
}

fn home_in(lookup: nix::Result<Option<User>>) -> Option<PathBuf> {
    match lookup {
        Ok(user) => user.map(|user| user.dir),
        Err(error) => {
            tracing::debug!(%error, "could not look up an account");
            None
        }
    }
}

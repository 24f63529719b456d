//! What the tests are built on. Most start from a [`Rig`], which is a throwaway user.
//!
//! A test that needs more than git and a base system starts with `require!`, which skips it on a
//! machine that lacks those things. `xtask::requirements` lists them.

mod host;
mod lived_in;
mod process;
mod pty;
mod server;
mod upstream;
mod user;

pub(crate) use xtask::require;

pub(crate) use self::host::{
    developer_output, free_port, link_or_copy, mode, node_modules, system_command, system_program,
    uv_program,
};
pub(crate) use self::process::{DEADLINE, Ran, Run, Running, becomes_readable};
pub(crate) use self::pty::Pty;
pub(crate) use self::server::Server;
pub(crate) use self::upstream::{Upstream, once_listening};
pub(crate) use self::user::{CANARY, Rig, can_be_root, can_use_backend};

//! What the launching process knows of the host: its environment, its directories, its installed
//! programs, and where credentials lie.
//!
//! **Invariant:** what a sandbox gets from the host, it gets by allowlist and read-only. Of an
//! install tree it sees the parts that run, and settings files are rebuilt from known keys. Nothing
//! is offered that overlaps a known credential, or that is reached through a link that a sandbox
//! could have written. Discovery never runs a program that it finds.
//!
//! **Never knows:** config files or sessions. It is told the grants and the hidden paths.
//!
//! | Module | Job |
//! |---|---|
//! | `context` | [`HostContext`]: the environment and directories, read once |
//! | `search` | Finding a program on `PATH`, and a script's interpreter |
//! | `credentials` | The list of places where people keep credentials |
//! | `loopback_names` | The names that `/etc/hosts` gives to this machine |
//! | `packages` | The user's settings for their package managers |
//! | `toolchains` | [`Toolchains`]: which installed programs a sandbox may read |

#![forbid(unsafe_code)]

mod context;
mod credentials;
mod loopback_names;
mod packages;
mod search;
mod toolchains;

pub use context::{DEFAULT_PATH, HostContext};
pub use credentials::CredentialPaths;
pub use loopback_names::loopback_names;
pub use packages::read_package_settings;
pub use search::{find_on_path, interpreter_in, interpreter_of, is_executable};
pub use toolchains::{ToolchainSpec, Toolchains, may_hold_credentials};

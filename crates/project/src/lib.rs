//! Finds a project's root, reads its layers of config, and checks that the user has approved them.
//!
//! **Invariant:** bytes that the user has not approved affect nothing, and the bytes that are
//! checked are the bytes that are used. Four steps keep this true:
//!
//! 1. [`Project::read`] reads each config file once, and parses the bytes that it keeps (`layers`,
//!    `project_file`).
//! 2. Those same bytes, with each project file that their commands name, are compared with the
//!    trust ledger (`ledger_check`). A [`Review`] shows the user what differs, and approves only the
//!    bytes that it has shown.
//! 3. Only `approved` can build an [`ApprovedProject`], which is what every sandbox is made from.
//!    Its fields are private, and none of its methods adds a grant.
//! 4. A command that names a project file runs the approved copy, and not the file (`programs`).
//!
//! **Never knows:** the git guard, sandboxes or the proxy.
//!
//! # Modules, in reading order
//!
//! | Module | Its job |
//! |---|---|
//! | `root` | Finds the project root and the names of its config files. |
//! | `anchors` | Works out what a sandbox could write, and refuses if Airlock's own files are among it. |
//! | `programs` | Decides what a configured command may run. |
//! | `project_file`, `layers` | Read and merge the layers. |
//! | `moved`, `worktree` | Decide whether an approval holds after a move, or in a linked worktree. |
//! | `ledger_check` | Compares what was read with what was approved. |
//! | `review`, `warnings` | Show the user a change, and record their approval. |
//! | `approved` | Builds the [`ApprovedProject`]. |
//! | `fingerprint` | Tells later whether the files have changed since they were read. |
//! | `init`, `save`, `package_hosts`, `mirrors` | Write a first config, and save hosts and registries' routes in the user's layers. |
//! | `host_argument`, `denials` | Read a host that the user types, and say which denials allowing it takes back. |

#![forbid(unsafe_code)]

mod anchors;
mod approved;
mod config_strings;
mod denials;
mod fingerprint;
mod gitignore;
mod host_argument;
mod init;
mod layers;
mod ledger_check;
mod mirrors;
mod moved;
mod package_hosts;
mod programs;
mod project_file;
mod review;
mod root;
mod save;
mod urls;
mod warnings;
mod worktree;

pub use self::anchors::is_session_tmp;
pub use self::approved::{ApprovedProject, RunOptions, RunProject};
pub use self::denials::{DenyRule, denies_all_of, rules_left_after_allowing};
pub use self::fingerprint::Fingerprint;
pub use self::host_argument::parse_host_arguments;
pub use self::init::StarterConfig;
pub use self::layers::Project;
pub use self::mirrors::Suggestion;
pub use self::package_hosts::token_variables_of;
pub use self::programs::{
    Programs, VettedCommand, Word, code_paths_in, ever_writable, safe_search_path, words_of,
};
pub use self::review::Review;
pub use self::root::{Selection, repositories};
pub use self::save::{Edit, LocalFileApproval, SavedHosts};
pub use self::urls::hosts_in;
pub use self::warnings::STARTUP_FILES;

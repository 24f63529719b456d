//! Finds the work that an agent left outside its project: in its private home, `/tmp` or `/var/tmp`.
//!
//! The host shows none of those places where the agent saw them. So when a session ends, the work in
//! them is named with its real path, and the caches among its temporary files are removed. A session
//! that could not do so, because it was killed or its terminal had closed, leaves that to the next.
//!
//! **Invariant:** nothing is removed from a private home, and what may be work in a temporary
//! directory is kept for 30 days after its session has been reported. The trees are hostile, so no
//! link in them is followed, and no name in them chooses a place on the host.
//!
//! **Never knows:** the proxy, the git guard, or how a sandbox is built.
//!
//! # Modules, in reading order
//!
//! | Module | Its job |
//! |---|---|
//! | `session`, `sandbox` | [`StrayWork`], which a session holds from its start, and what it is given. |
//! | `report` | What happens when the session ends. It drives the rest. |
//! | `storage` | Where temporary directories are on the host, and for how long. |
//! | `area`, `tree` | One of the three places, and how its files are read safely. |
//! | `search`, `clear_work` | Look through an area for work. |
//! | `rules`, `generated` | Tell work from a tool's own files, by name. |
//! | `worktrees` | Recognises git worktrees that were added in an area. |
//! | `masking` | Takes secrets out of the files that are kept. |
//! | `notice` | Words what the user is told. |

#![forbid(unsafe_code)]

mod area;
mod clear_work;
mod generated;
mod masking;
mod notice;
mod report;
mod rules;
mod sandbox;
mod search;
mod session;
mod storage;
mod tree;
mod worktrees;

pub use self::sandbox::AgentSandbox;
pub use self::session::{StrayWork, TemporaryDirs};
pub use self::storage::unreadable_records;

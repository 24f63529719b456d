//! The private directory that stands in for `$HOME` in a sandbox, and what is brought into it from
//! the host: an agent's settings, its login, its choice of provider, and the user's git identity.
//!
//! **Invariant:** a setting comes in only if an allowlist knows it to be safe, and each of an
//! agent's that stays outside is named to the user once. One that decides where the agent's
//! requests go either works inside, or the launch is refused. Nothing is written to the user's real
//! home, and only a login passes from one project's private home to another's.
//!
//! **Never knows:** the proxy, or how secrets are fetched and injected.
//!
//! # Modules, in reading order
//!
//! | Module | Its job |
//! |---|---|
//! | `private_home` | [`PrivateHome`], which a session uses, and which drives the rest. |
//! | `layout`, `directories`, `migration` | Where the homes are, and the caches that they share. |
//! | `host`, `document` | Read a file of the real home, and parse or write JSON and TOML. |
//! | `allowlist`, `permissions` | Decide which keys and which permission rules are safe to bring. |
//! | `settings` | Copies those into the private home, and names the rest. |
//! | `provider` | Checks that the agent's requests go where they do on the host. |
//! | `login_policy`, `login` | Decide which changes to a login are shared, and share them. |
//! | `git` | Builds the sandbox's global git config. |
//! | `stored` | The records that all this keeps between sessions. |

#![forbid(unsafe_code)]

mod allowlist;
mod directories;
mod document;
mod git;
mod host;
mod layout;
mod login;
mod login_policy;
mod migration;
mod permissions;
mod private_home;
mod provider;
mod settings;
mod stored;

pub use self::git::{GitConfigLocation, GitFiles, GitIgnore};
pub use self::layout::home_location;
pub use self::private_home::PrivateHome;
pub use self::stored::unreadable_records;

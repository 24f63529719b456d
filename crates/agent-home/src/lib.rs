//! The private directory that stands in for `$HOME` in a sandbox, and what is brought into it from
//! the host: an agent's settings, hooks, plugins, servers, conversations, provider and login, and the
//! user's settings for git and for package managers.
//!
//! **Invariant:** a setting comes in only if an allowlist knows it to be safe, and each
//! that stays outside is named to the user once. One that decides where the agent's
//! requests go, or that guards against the agent, either works inside, or the launch is refused. A
//! file that a sandbox could have written opens nothing. Nothing is written to the user's real
//! home, and only a login passes from one project's private home to another's.
//!
//! **Never knows:** the proxy, how secrets are fetched and injected, or how a server is confined.
//!
//! # Modules, in reading order
//!
//! | Module | Its job |
//! |---|---|
//! | `setup` | [`AgentSetup`] reads the host's set-up once, and says what the session must supply. |
//! | `private_home` | [`PrivateHome`] puts the rest in the home. |
//! | `host`, `project_paths` | The real home, who may have written its files, and which project this is. |
//! | `document`, `surrogates`, `expansion`, `variables`, `arguments` | An agent's files, variables and options, as it reads them. |
//! | `settings`, `rules` | Decide which keys, hooks and rules are safe to bring. |
//! | `provider` | Has the agent's requests go where they do on the host, with its keys outside. |
//! | `servers` | Takes the MCP servers and their secrets out of the settings. |
//! | `shown` | Instructions, skills, scripts and plugins, which are read where they are. |
//! | `placed`, `conversations`, `briefing` | The other files in the home. |
//! | `login` | Shares a login between projects, and keeps its tokens outside the sandbox. |
//! | `git` | Builds the sandbox's global git config. |
//! | `tools` | Puts the package managers' settings in the home. |
//! | `layout`, `directories`, `migration` | Where the homes are, and the caches that they share. |
//! | `stored`, `home_record`, `notices` | The records that all this keeps, and what it tells the user. |

#![forbid(unsafe_code)]

mod arguments;
mod briefing;
mod conversations;
mod directories;
mod document;
mod expansion;
mod git;
mod home_record;
mod host;
mod layout;
mod login;
mod migration;
mod notices;
mod placed;
mod private_home;
mod project_paths;
mod provider;
mod reach;
mod rules;
mod servers;
mod settings;
mod setup;
mod shown;
mod stored;
mod surrogates;
mod tools;
mod variables;

pub use self::briefing::Briefing;
pub use self::git::{GitConfigLocation, GitFiles, GitIgnore};
pub use self::layout::home_location;
pub use self::login::{Answer, Endpoint, LoginKeeper, LoginRequests, Mask, SecretKind, Server};
pub use self::private_home::PrivateHome;
pub use self::servers::{BroughtServer, LocalServer, RemoteServer, ServerKind};
pub use self::setup::{AgentSetup, SessionNeeds};
pub use self::shown::SandboxFiles;
pub use self::stored::unreadable_records;

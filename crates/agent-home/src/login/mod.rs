//! An agent's login: which projects share it, and how its tokens stay outside the sandbox.
//!
//! | Module | Its job |
//! |---|---|
//! | `shared`, `policy`, `sync`, `session` | Decide which changes to a login are shared, and share them. |
//! | `plan` | Decides whether the login stays outside, and which requests the proxy handles. |
//! | `stand_in`, `grants`, `token_store` | What the agent holds, the real tokens, and their file. |
//! | `translator`, `backups` | Put stand-ins in the place of real tokens in the agent's files, and back. |
//! | `messages`, `keeper` | Answer the proxy: give it the token to attach, and catch and refresh tokens. |

mod backups;
mod grants;
mod keeper;
mod messages;
mod plan;
mod policy;
mod session;
mod shared;
mod stand_in;
mod sync;
mod token_store;
mod translator;

pub use self::keeper::{Answer, LoginKeeper, Mask, Server};
pub(crate) use self::plan::LoginPlan;
pub use self::plan::{Endpoint, LoginRequests};
pub(crate) use self::session::SessionLogin;
pub(crate) use self::shared::{LOGINS, LoginFiles, SharedLogins, logins_file_name};
pub use self::stand_in::SecretKind;
pub(crate) use self::token_store::TokenStore;

//! Decides which hosts and ports a sandbox may reach, and explains each denial. Nothing here does I/O.

mod addresses;
mod denial;
mod route_refusal;
mod summary;
mod target;
mod verdict;

pub(crate) use self::addresses::host_prefix_length;
pub(crate) use self::denial::{Denial, Failure, Reason};
pub(crate) use self::route_refusal::{RangeRefusal, RouteRefusal};
pub use self::summary::Denials;
pub(crate) use self::target::{Endpoint, HTTP_PORT, HTTPS_PORT};
pub use self::target::{Scheme, Target};
pub(crate) use self::verdict::{Allowed, find_deny_rule, listed_ports, verdict};
pub use self::verdict::{Explanation, explain};

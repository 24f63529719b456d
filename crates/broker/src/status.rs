//! The user's running sessions.

use host_context::HostContext;
use records::Refusal;

use crate::service::control::{Line, Order, PATIENCE, Status};
use crate::service::seats;

/// Every running session of this user, in any project.
#[derive(Debug, Default, serde::Serialize)]
#[non_exhaustive]
pub struct Sessions {
    /// Those that answered.
    pub sessions: Vec<Status>,
    /// The ids of those that did not, as when one is suspended or waits for a password.
    pub unresponsive: Vec<String>,
}

impl Sessions {
    /// Those of the project at `root`.
    pub(crate) fn of(caller: &HostContext, root: &std::path::Path) -> Result<Vec<Status>, Refusal> {
        let mut sessions = Self::find(caller)?.sessions;
        sessions.retain(|session| session.root == root.to_string_lossy());
        Ok(sessions)
    }

    /// Asks each session, all at once.
    pub fn find(caller: &HostContext) -> Result<Self, Refusal> {
        let (seats, mut found) = (seats(&caller.app_dirs.runtime)?, Self::default());
        std::thread::scope(|scope| {
            let ask = |seat| {
                let ask =
                    move || Line::open(seat)?.order::<Status>(Order::Status, Some(PATIENCE / 2));
                std::thread::Builder::new().spawn_scoped(scope, ask)
            };
            for (seat, asked) in seats.iter().zip(seats.iter().map(ask).collect::<Vec<_>>()) {
                let id = seat.path().file_name().unwrap_or_default().to_string_lossy();
                match asked.ok().and_then(|asked| asked.join().ok()?.ok()) {
                    Some(status) => found.sessions.push(status),
                    None if seat.path().exists() => found.unresponsive.push(id.into()),
                    None => {}
                }
            }
        });
        found.sessions.sort_by(|a, b| (&a.root, a.pid).cmp(&(&b.root, b.pid)));
        Ok(found)
    }
}

//! `airlock init`.

use airlock::{Reporter, SUCCESS};
use host_context::HostContext;
use project::{Selection, StarterConfig};
use records::{Refusal, escape};

use crate::offer::{self, Answers};
use crate::prompt;

pub(crate) fn init(
    host: &HostContext,
    selection: &Selection,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    let starter = StarterConfig::new(host, selection)?;
    let Answers { allowed, denied } = offer::ask(&starter.suggested_hosts, reporter);
    if !prompt::can_ask() {
        for (pattern, reason) in &starter.suggested_hosts {
            reporter.notice(escape(&format!("You may want to allow {pattern} ({reason}).")));
        }
    }
    let path = starter.write(&allowed)?;
    reporter.notice(format!("Wrote {path:?}. Edit it, then approve it with `airlock trust`."));
    // A `never` is the user's own, so it stays out of the file that the team shares.
    offer::save(host, selection, &Answers { allowed: Vec::new(), denied }, reporter)?;
    Ok(SUCCESS)
}

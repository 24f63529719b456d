//! `airlock why`.

use std::ffi::OsStr;

use airlock::Reporter;
use host_context::HostContext;
use project::Selection;
use records::Refusal;
use session_shim::Client;

pub(crate) fn explain(
    host: HostContext,
    selection: Selection,
    subject: Option<&OsStr>,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    let query = broker::question(&host, subject);
    // A sandbox cannot read the config, so there its session answers.
    let lines = match host.env.non_empty("AIRLOCK_SANDBOX") {
        Some(_) => Client::connect(&host.env)?.why(query)?,
        None => broker::why(host, selection, query)?,
    };
    let status = airlock::print_escaped(&lines)?;
    if subject.is_none() {
        reporter.notice(
            "A refused connection to localhost is not recorded: ask `airlock why localhost:PORT`.",
        );
    }
    Ok(status)
}

//! `airlock doctor`.

use airlock::cli::DoctorArgs;
use airlock::{Reporter, SUCCESS};
use broker::{Checkup, ResetRecord};
use host_context::HostContext;
use project::Selection;
use records::Refusal;

/// The exit status when a check has found an error.
const FOUND_ERRORS: u8 = 1;

pub(crate) fn doctor(
    host: &HostContext,
    selection: &Selection,
    args: &DoctorArgs,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    if let Some(path) = &args.reset_record {
        let reset = ResetRecord::reset(host, path)?;
        reporter.show(format!("The record is now {:?}.\n{}", reset.kept_at, reset.loss));
        return Ok(SUCCESS);
    }
    if args.install_apparmor {
        let file = broker::install_apparmor_profile(host)?;
        reporter.notice(format!("Installed {file:?}. Run this again if you move Airlock."));
    }
    if args.reset_network {
        let had_no_record = broker::open_takeover(host)?.reset()?;
        if had_no_record {
            reporter.alert("there was no record of your earlier proxy, so now none is set.");
        }
    }

    let checkup = Checkup::run(host, selection);
    if args.json {
        airlock::print_json(&serde_json::json!(checkup))?;
    } else {
        airlock::print_lines(&checkup.lines())?;
    }
    Ok(if checkup.has_errors() { FOUND_ERRORS } else { SUCCESS })
}

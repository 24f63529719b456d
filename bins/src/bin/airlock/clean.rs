//! `airlock clean`.

use airlock::cli::CleanArgs;
use airlock::{Reporter, SUCCESS};
use broker::{Storage, StoredItem};
use host_context::HostContext;
use records::{Code, Refusal, escape_bytes};

use crate::diff::print_if_any;
use crate::prompt;

pub(crate) fn clean(
    host: &HostContext,
    args: &CleanArgs,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    let mut storage = Storage::survey(host)?;
    print_if_any(&storage.items.iter().flat_map(describe).collect::<Vec<_>>())?;

    let unneeded = storage.unneeded();
    let mut failures = std::mem::take(&mut storage.problems);
    if unneeded.0 == 0 {
        reporter.notice("There is nothing to free.");
    } else if args.dry_run {
        reporter.notice(format!("{unneeded} can be freed."));
    } else {
        if !args.yes {
            prompt::require_consent(&format!("Free {unneeded}?"), Code::NotConfirmed)?;
        }
        failures.extend(storage.free());
        if failures.is_empty() {
            reporter.notice(format!("Freed {unneeded}."));
        }
    }
    reporter.finish_with(failures)?;
    Ok(SUCCESS)
}

fn describe(item: &StoredItem) -> Vec<String> {
    let mut parts: Vec<_> = item.parts.iter().filter(|(_, size)| size.0 > 0).collect();
    parts.sort_by_key(|(_, size)| std::cmp::Reverse(**size));
    let parts: Vec<String> = parts.iter().map(|(name, size)| format!("{name} {size}")).collect();

    let owner = escape_bytes(item.owner.as_os_str().as_encoded_bytes());
    let mut lines =
        vec![format!("{:>10}  {owner}", item.size()), format!("{:12}{}", "", parts.join(", "))];
    if item.is_gone {
        lines.push(format!(
            "{:12}to free: all of it, because the project was deleted or cannot be found",
            ""
        ));
    } else if let Some(drafts) = &item.orphaned_drafts {
        let drafts = escape_bytes(drafts.as_os_str().as_encoded_bytes());
        lines.push(format!(
            "{:12}the project is gone, and this is kept until you delete its drafts: {drafts}",
            ""
        ));
    } else if item.unneeded.0 > 0 {
        lines.push(format!("{:12}to free: {} that no session or draft needs", "", item.unneeded));
    }
    lines
}

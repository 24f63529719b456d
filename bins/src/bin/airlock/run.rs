//! `airlock run`.

use airlock::{Reporter, print};
use broker::{Request, Session};
use config_layers::Flags;
use host_context::HostContext;
use project::Selection;
use records::Refusal;

use crate::cli::Run;
use crate::hosts;
use crate::progress::Bar;

pub(crate) fn run(
    caller: HostContext,
    selection: Selection,
    arguments: Run,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    let mut flags = Flags::default();
    flags.read = arguments.allow_read;
    flags.write = arguments.allow_write;
    flags.hosts = arguments.allow_host;
    flags.passthrough_env = arguments.passthrough_env;
    flags.backend = arguments.backend;
    let mut words = arguments.command.into_iter();
    let (program, args) = (words.next().unwrap_or_default(), words.collect());
    let request = Request { selection, flags, profile: arguments.profile, program, args };
    if arguments.dry_run {
        return print(Session::dry_run(caller, request)?);
    }

    let selection = request.selection.clone();
    hosts::offer_at_first_run(&caller, &selection, reporter);
    let (bar, warn) = (Bar::default(), move |warning: &str| reporter.warn(warning));
    let ask = |groups, interrupts: Option<&_>| crate::review::offer(groups, interrupts, reporter);
    let ask = crate::ask::has_terminal().then_some(&ask as _);
    let ending = Session::run(caller.clone(), request, warn, &|progress| bar.show(progress), ask)?;
    if !ending.denials.is_empty() {
        reporter.say(&ending.denials);
    }
    broker::tell(&ending.report, &warn);
    if ending.left_config_unapproved(&caller, &selection) {
        reporter.warn(
            "the project's config changed during the session. Review it with `airlock trust`.",
        );
    }
    if !ending.was_interrupted() {
        let denied: Vec<_> =
            ending.denials.unlisted().map(|host| (host, "refused just now".into())).collect();
        hosts::offer(&caller, &selection, &denied, reporter);
    }
    ending.status()
}

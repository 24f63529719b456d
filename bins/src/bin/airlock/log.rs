//! `airlock log`.

use std::io::{self, Write};

use airlock::SUCCESS;
use airlock::cli::LogArgs;
use broker::History;
use host_context::HostContext;
use project::Selection;
use records::Refusal;

pub(crate) fn show(
    host: &HostContext,
    selection: &Selection,
    args: &LogArgs,
) -> Result<u8, Refusal> {
    let mut history = if args.takeover {
        History::of_takeover(host)?
    } else {
        History::of_project(host, selection)?
    };
    if args.follow {
        history.follow()?;
    }

    loop {
        let mut text = String::new();
        for entry in history.read_entries()? {
            let line = if args.json { entry.to_json() } else { format!("{entry}\n") };
            text.push_str(&line);
        }
        match io::stdout().write_all(text.as_bytes()) {
            Ok(()) if args.follow => history.wait()?,
            Ok(()) => return Ok(SUCCESS),
            // A reader that has left, such as `head`, wants no more.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(SUCCESS),
            Err(error) => return Err(Refusal::io("write to standard output")(error)),
        }
    }
}

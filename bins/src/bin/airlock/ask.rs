//! `airlock ask`, which runs inside a sandbox.

use std::ffi::OsString;
use std::path::Path;

use airlock::cli::AskArgs;
use airlock::{Reporter, SUCCESS};
use config_layers::path_of_flag;
use records::{Code, Environment, Refusal};
use session_shim::{Ask, Client, Wanted};

pub(crate) fn ask(env: &Environment, args: AskArgs, reporter: Reporter) -> Result<u8, Refusal> {
    let reason = args.reason.to_string_lossy().into_owned();
    if reason.trim().is_empty() {
        return Err(Refusal::new(Code::Usage, "the reason is empty", "Say why the task needs it."));
    }
    let wanted = match (&args.read, &args.write) {
        (Some(path), _) => Wanted::Read(absolute(path, env)?),
        (_, Some(path)) => Wanted::Write(absolute(path, env)?),
        (None, None) => {
            let hosts = project::parse_host_arguments(args.host.as_slice())?;
            Wanted::Host(hosts.iter().map(ToString::to_string).collect())
        }
    };

    let on_waiting = |id: &str| {
        reporter.notice(format!(
            "Waiting for the user. In another terminal, `airlock pending` shows the request, {id}."
        ));
    };
    Client::connect(env)?.ask(Ask { wanted, reason, timeout: args.timeout }, on_waiting)?;
    reporter.notice("Granted.");
    Ok(SUCCESS)
}

fn absolute(path: &Path, env: &Environment) -> Result<OsString, Refusal> {
    let directory = std::env::current_dir().map_err(Refusal::io("find the working directory"))?;
    let home = Path::new(env.get("HOME").unwrap_or_default());
    Ok(path_of_flag(path, home, &directory).into())
}

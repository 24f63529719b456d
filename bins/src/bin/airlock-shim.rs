//! Under its own name, builds one sandbox for the session that started it. Under a tool's name,
//! asks the session to run that tool.

#![forbid(unsafe_code)]

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use airlock::SUCCESS;
use diagnostics::Verbosity;
use records::{Environment, Refusal};
use session_shim::{Client, EXEC_FLAG, JOIN_FLAG, SHIM_NAME};

fn main() -> ExitCode {
    airlock::main(|env, _| dispatch(&env))
}

fn dispatch(env: &Environment) -> Result<u8, Refusal> {
    let mut words = std::env::args_os();
    let invoked_as = words.next().unwrap_or_default();
    let name = Path::new(&invoked_as).file_name().unwrap_or_default();
    let args: Vec<OsString> = words.collect();

    if name != SHIM_NAME {
        // All arguments are the tool's. A session never passes its own `AIRLOCK_LOG` into a sandbox,
        // so one that is set here was set on purpose.
        diagnostics::init(SHIM_NAME, Verbosity::from_env(env)?);
        return Client::connect(env)?.call(name.into(), args);
    }
    match args.as_slice() {
        // Standard error is the command's here, so there are no diagnostics.
        [flag, program, args @ ..] if flag == EXEC_FLAG => Err(session_shim::exec(program, args)),
        [flag] if flag == JOIN_FLAG => Err(session_shim::become_joined_command(env)),
        [flag] if flag == "--version" => {
            airlock::print(format!("{SHIM_NAME} {}\n", records::VERSION))
        }
        _ => {
            // The session sends its filter of diagnostics over the socket.
            session_shim::serve()?;
            Ok(SUCCESS)
        }
    }
}

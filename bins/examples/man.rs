//! Writes a man page for each command into the working directory. `cargo xtask dist` runs it.

use airlock::cli::Cli;
use clap::CommandFactory;

fn main() -> std::io::Result<()> {
    clap_mangen::generate_to(Cli::command(), ".")
}

//! Development tasks. Run them with `cargo xtask`.

#![forbid(unsafe_code)]

mod agents;
mod bench;
mod consumer;
#[cfg(target_os = "linux")]
mod cpython;
mod demo;
mod dist;
mod dogfood;
mod fuzz;
mod http;
mod macos;
mod processes;
mod root_proof;
mod scratch;
mod setup;
#[cfg(target_os = "linux")]
mod soak;
#[cfg(target_os = "linux")]
mod supervisor;
mod test;
mod tidy;
mod workspace;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(name = "cargo xtask")]
struct Arguments {
    /// Be the supervisor, for the front process with this id
    #[arg(long, hide = true)]
    supervise: Option<i32>,
    /// Run the task in this very process
    #[arg(long, hide = true)]
    worker: bool,
    #[command(subcommand)]
    task: Task,
}

#[derive(Subcommand)]
enum Task {
    /// Build Airlock and show a real session against a loopback server
    Demo,
    /// Run every check and test that this machine can, and name the rest
    Test,
    /// Install what the tests use: Debian packages as root, and the rest under `target`
    Setup,
    /// Check the direction of crates and modules, and the style rules that clippy lacks
    Tidy {
        /// Only the files under these paths
        paths: Vec<String>,
    },
    /// Run the tests that take minutes
    Slow,
    /// Run the real agents in a sandbox, as their users have set them up, against a mock model
    Agents {
        /// Only these agents
        names: Vec<String>,
    },
    /// Run CPython's own test suite on the host and on each Linux backend, and compare
    #[cfg(target_os = "linux")]
    Cpython,
    /// Run the whole chain on this host's own backend
    Dogfood {
        /// This many times
        #[arg(long, default_value_t = 1)]
        repeat: usize,
        /// With this backend instead
        #[arg(long)]
        backend: Option<String>,
    },
    /// Lint and link the binaries for macOS
    Macos,
    /// Test each promise on older kernels, in disposable machines
    RootProof,
    /// Run many sessions at once, and kill them at random
    #[cfg(target_os = "linux")]
    Soak {
        /// For this long
        #[arg(long, default_value_t = 120)]
        seconds: u64,
    },
    /// Fuzz the parsers
    Fuzz {
        /// Only these targets
        targets: Vec<String>,
        /// Each for this long
        #[arg(long, default_value_t = 180)]
        seconds: u32,
    },
    /// Make the release's files, and try out the tarball
    Dist {
        /// Also try out `cargo install --git`, from the last commit
        #[arg(long)]
        check_install: bool,
    },
    /// Measure speed, as ratios to a baseline in the same run
    Bench {
        /// Only these parts
        parts: Vec<bench::Part>,
    },
}

fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Ok(status) => status,
        Err(error) => {
            // No backtrace: it would push the failing step's own output off the end of a log.
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: Arguments) -> Result<ExitCode> {
    // Only Linux has the means to supervise a task.
    #[cfg(target_os = "linux")]
    if !arguments.worker && supervisor::is_supported() {
        return match arguments.supervise {
            Some(front) => supervisor::run_supervisor(front),
            None => supervisor::run_front(),
        };
    }
    run_task(arguments.task)?;
    Ok(ExitCode::SUCCESS)
}

fn run_task(task: Task) -> Result<()> {
    match task {
        Task::Demo => demo::run(),
        Task::Test => test::run_all(),
        Task::Setup => setup::install_all(),
        Task::Tidy { paths } => tidy::check(&paths),
        Task::Slow => test::run_slow(),
        Task::Agents { names } => agents::run(&names),
        Task::Dogfood { repeat, backend } => dogfood::run(repeat, backend.as_deref()),
        #[cfg(target_os = "linux")]
        Task::Cpython => cpython::run(),
        Task::Macos => macos::install_and_check(),
        Task::RootProof => root_proof::run_all(),
        #[cfg(target_os = "linux")]
        Task::Soak { seconds } => soak::run(std::time::Duration::from_secs(seconds)),
        Task::Fuzz { targets, seconds } => fuzz::run_all(targets, seconds),
        Task::Dist { check_install: false } => dist::make_release(),
        Task::Dist { check_install: true } => dist::make_release_and_check_install(),
        Task::Bench { parts } => bench::run(&parts),
    }
}

//! Speed, as ratios to a baseline that is measured in the same run.

mod checkpoints;
mod git;
mod grants;
mod inputs;
mod mcp;
mod network;
mod session;
mod snapshots;
mod takeover;
mod timing;
mod tools;
mod work;

use std::path::{Path, PathBuf};

use anyhow::Result;
use xtask::requirements::{
    CURL, GNOME_SETTINGS, NGINX, NOBODY, NPM, OPENSSL, Requirement, is_root, program,
};

use self::inputs::{GITCONFIG, UNUSED_SERVER};
use self::timing::{BWRAP_ARGS, Comparison, ROUNDS};
use crate::scratch::Scratch;
use crate::setup;
use crate::workspace::{self, Profile};

const REQUIREMENTS: &[Requirement] = &[
    program("bwrap", &["bubblewrap"]),
    program("rsync", &["rsync"]),
    program("wrk", &["wrk"]),
    CURL,
    GNOME_SETTINGS,
    NGINX,
    NPM,
    OPENSSL,
];

/// Other sandboxes, which are measured if they are on `PATH`.
const PEERS: [&str; 2] = ["srt", "codex"];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Part {
    StartUp,
    Session,
    Grants,
    Work,
    Tools,
    Git,
    Checkpoints,
    Network,
    Snapshots,
    Mcp,
    Takeover,
}

type Measure = fn(&Scratch) -> Result<()>;

/// The parts that are measured as an ordinary user and, where that is possible, as root too.
const FOR_EACH_USER: [(Part, Measure); 2] =
    [(Part::StartUp, measure_start_up), (Part::Tools, tools::measure)];

/// The parts that are measured as the current user, each in a home of its own.
const FOR_THIS_USER: [(Part, Measure); 9] = [
    (Part::Session, session::measure),
    (Part::Grants, grants::measure),
    (Part::Work, work::measure),
    (Part::Takeover, takeover::measure),
    (Part::Mcp, mcp::measure),
    (Part::Snapshots, snapshots::measure),
    (Part::Git, git::measure),
    (Part::Checkpoints, checkpoints::measure),
    (Part::Network, network::measure),
];

/// With no `parts`, it measures them all.
pub(crate) fn run(parts: &[Part]) -> Result<()> {
    setup::system_packages(REQUIREMENTS)?;
    let binaries = workspace::build(Profile::Release)?;
    let is_wanted = |(part, _): &(Part, Measure)| parts.is_empty() || parts.contains(part);

    let for_each_user: Vec<_> = FOR_EACH_USER.into_iter().filter(is_wanted).collect();
    if !for_each_user.is_empty() {
        measure_as_each_user(&binaries, &for_each_user)?;
    }
    for (part, measure) in FOR_THIS_USER.into_iter().filter(is_wanted) {
        measure(&Scratch::new(&binaries, &extra_path(part)?)?)?;
    }
    Ok(())
}

/// Only the parts that need these directories get them, since what lies beside a peer could shadow
/// the programs that the other parts measure.
fn extra_path(part: Part) -> Result<Vec<PathBuf>> {
    let mut directories = Vec::new();
    if matches!(part, Part::Session | Part::Work) {
        directories.extend(PEERS.into_iter().filter_map(inputs::directory_of));
        directories.push(work::toolchain_programs()?);
    }
    Ok(directories)
}

fn measure_as_each_user(binaries: &Path, parts: &[(Part, Measure)]) -> Result<()> {
    let users: &[_] = if is_root() {
        &[("an ordinary user", Some(NOBODY)), ("root", None)]
    } else {
        &[("an ordinary user", None)]
    };
    println!("The baseline is `bwrap {BWRAP_ARGS}`. Medians of {ROUNDS} interleaved runs.");
    for &(name, uid) in users {
        let mut scratch = Scratch::new(binaries, &[])?;
        let allowlist = "network.allow = ['example.test', '*.example.test']";
        scratch.write(".gitconfig", GITCONFIG)?;
        scratch.write("project/airlock.toml", allowlist)?;
        scratch.write("tools/airlock.toml", &tools::config())?;
        scratch.write("tools/text", &inputs::sample_text()?)?;
        if let Some(uid) = uid {
            scratch.become_user(uid)?;
        }
        scratch.airlock(&["trust", "--yes"]).output()?;

        println!("\nAs {name}:");
        for (_, measure) in parts {
            measure(&scratch)?;
        }
    }
    Ok(())
}

fn measure_start_up(scratch: &Scratch) -> Result<()> {
    let mut bwrap = timing::bwrap(scratch);
    let mut airlock = scratch.airlock(&["run", "true"]);
    let with_allowlist = Comparison::of_commands(&mut bwrap, &mut airlock, ROUNDS)?;
    with_allowlist.report("start-up, with an allowlist", "at most 2x");

    let project = scratch.home().join("everything");
    scratch.create_full_project(&project, UNUSED_SERVER)?;
    let with_everything =
        Comparison::of_commands(&mut bwrap, airlock.current_dir(project), ROUNDS)?;
    with_everything.report("start-up, with everything on", "at most 1.25x");
    Ok(())
}

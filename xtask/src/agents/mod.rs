//! Has the real agents work in a sandbox as their users have set them up, against a mock model.

mod homes;
mod install;
mod logins;
mod model;
mod snapshot;
mod turns;

use std::fs;

use anyhow::{Context, Result, ensure};
use xtask::requirements::downloads;

use self::homes::{AGENTS, Agent};
use self::turns::User;
use crate::scratch::Scratch;
use crate::workspace::{self, Profile};

/// Runs the checks of these `names`, or with none, all. Each agent has one, and there are `logins`
/// and `snapshot`.
pub(crate) fn run(names: &[String]) -> Result<()> {
    let binaries = workspace::build(Profile::Debug)?;
    let search_path = install::all()?;
    let mut failed = Vec::new();
    for agent in AGENTS {
        let name = agent.one_turn.first().copied().unwrap_or_default();
        if !is_wanted(names, name) {
            continue;
        }
        let program =
            search_path.iter().map(|directory| directory.join(name)).find(|it| it.exists());
        let Some(program) = program else {
            println!("skipped: {name} cannot be installed here");
            continue;
        };
        for backend in ["namespaces", "landlock"] {
            let user = User::new(agent, &program, &binaries, &search_path)?;
            match check(agent, &user, backend) {
                Ok(()) => println!("ok: {name} on {backend}"),
                Err(error) => {
                    let log = downloads().join(format!("{name}-{backend}.log"));
                    fs::write(&log, user.transcript())?;
                    println!("FAILED: {name} on {backend}: {error:#}\nSee {}.", log.display());
                    failed.push(name);
                }
            }
        }
    }
    ensure!(failed.is_empty(), "these failed: {}", failed.join(", "));
    if is_wanted(names, "logins") {
        logins::check(&binaries, &search_path)?;
    }
    if is_wanted(names, "snapshot") {
        snapshot::check(&Scratch::new(&binaries, &search_path)?)?;
    }
    Ok(())
}

fn is_wanted(names: &[String], name: &str) -> bool {
    names.is_empty() || names.iter().any(|wanted| wanted == name)
}

fn check(agent: &Agent, user: &User, backend: &str) -> Result<()> {
    user.work_on_the_host().context("with no sandbox")?;

    let said = user.work_inside(backend).context("in a sandbox")?;
    // Conversations that share one database stay outside, and that is said once.
    let mut lines =
        said.lines().filter(|line| agent.resume.is_some() || !line.contains(".db stays"));
    ensure!(lines.next().is_none(), "Airlock said: {said}");

    let said = user.work_on_a_terminal().context("on a terminal")?;
    ensure!(said.is_empty(), "on a terminal, Airlock said: {said}");
    Ok(())
}

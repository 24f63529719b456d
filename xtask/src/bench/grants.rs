//! What it takes to give a running session a path, a port or a host.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use super::inputs::{GITCONFIG, UNUSED_SERVER, commit_all, write_source_tree};
use super::timing::{self, Comparison};
use crate::scratch::Scratch;

/// Each round adds a new grant to the same session.
const ROUNDS: usize = 20;
const FILES_IN_GRANT: usize = 1000;

pub(super) fn measure(scratch: &Scratch) -> Result<()> {
    scratch.write(".gitconfig", GITCONFIG)?;
    scratch.create_full_project(&scratch.home().join("project"), UNUSED_SERVER)?;
    let read = make_repositories(scratch, "read")?;
    let write = make_repositories(scratch, "write")?;
    let hosts = (0..ROUNDS).map(|round| format!("host-{round}.test")).collect();

    let mut cat = scratch.airlock(&["run", "--", "cat"]);
    let mut session = cat.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    // Once a line has come back, the sandbox is up.
    session.stdin.as_mut().context("no input")?.write_all(b"\n")?;
    let output = session.stdout.as_mut().context("no output")?;
    BufReader::new(output).read_line(&mut String::new())?;

    println!(
        "\nThe whole of `airlock allow`. Each path is a repository of {FILES_IN_GRANT} files."
    );
    for (flag, values) in [
        ("--read", read),
        ("--write", write),
        ("--publish", free_ports()?),
        ("--host-port", free_ports()?),
        ("--", hosts),
    ] {
        let mut values = values.iter();
        let grant = || {
            let value = values.next().context("nothing is left to grant")?;
            timing::time(&mut scratch.airlock(&["-q", "allow", flag, value]))
        };
        let bwrap = || timing::time(&mut timing::bwrap(scratch));
        let what = if flag == "--" { "HOST" } else { flag };
        Comparison::measure(bwrap, grant, ROUNDS)?.report(&format!("allow {what}"), "under 50 ms");
    }
    ensure!(session.wait_with_output()?.status.success(), "the session failed");
    Ok(())
}

fn make_repositories(scratch: &Scratch, name: &str) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    for round in 0..ROUNDS {
        let directory = scratch.home().join(format!("{name}-{round}"));
        write_source_tree(&directory, FILES_IN_GRANT)?;
        commit_all(scratch, &directory)?;
        paths.push(directory.display().to_string());
    }
    Ok(paths)
}

fn free_ports() -> Result<Vec<String>> {
    // They are all held until the end, so that no two are the same.
    let mut listeners = Vec::new();
    let mut ports = Vec::new();
    for _ in 0..ROUNDS {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        ports.push(listener.local_addr()?.port().to_string());
        listeners.push(listener);
    }
    Ok(ports)
}

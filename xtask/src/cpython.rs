//! Measures how much of CPython's own test suite passes in a sandbox, of what passes on the host.

use std::collections::BTreeSet;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use nix::sched::{CloneFlags, unshare};
use xtask::requirements::{self, CPYTHON_SUITE, IPROUTE};

use crate::scratch::Scratch;
use crate::setup;
use crate::workspace::{self, Profile, build};

/// The parts of the suite that use the kernel most.
const MODULES: &str = "test_asyncio test_concurrent_futures test_epoll test_fcntl test_glob \
    test_mmap test_multiprocessing_fork test_multiprocessing_forkserver test_multiprocessing_spawn \
    test_openpty test_os test_pathlib test_poll test_posix test_pty test_resource test_select \
    test_selectors test_shutil test_signal test_socket test_stat test_subprocess \
    test_tempfile test_threading";

/// Linux 7 has no UDP-Lite, at which the whole of `test_socket` stops. vsock leads out of any namespace.
const IGNORED: [&str; 2] = ["*UDPLITE*", "*VSOCK*"];

/// Each backend, and the least share that it must pass, in percent.
const TARGETS: [(&str, f64); 2] = [("namespaces", 99.9), ("landlock", 98.0)];

/// An ordinary user that is not the one whom a sandbox shows for every other.
const USER: u32 = 1437;
const REPORT: &str = "report.xml";

pub(crate) fn run() -> Result<()> {
    setup::system_packages(&[CPYTHON_SUITE, IPROUTE])?;
    let mut scratch = Scratch::new(&build(Profile::Debug)?, &[])?;
    ensure!(requirements::is_root(), "run this as root, so that it can have a network of its own");
    scratch.become_user(USER)?;
    // Some cases look up names, and must not reach a real server.
    unshare(CloneFlags::CLONE_NEWNET)?;
    workspace::run(Command::new("ip").args(["link", "set", "lo", "up"]))?;

    let on_host = passed_cases(&scratch, &["env"])?;
    ensure!(!on_host.is_empty(), "no case passes on the host");
    let mut missed = Vec::new();
    for (backend, target) in TARGETS {
        let inside = passed_cases(&scratch, &["airlock", "run", "--backend", backend, "--"])?;
        let lost: Vec<_> = on_host.difference(&inside).collect();
        for case in &lost {
            println!("{backend} does not pass {case}");
        }
        let passed = on_host.len() - lost.len();
        let share = 100.0 * passed as f64 / on_host.len() as f64;
        println!("{backend}: {passed} of {} cases, {share:.2}%", on_host.len());
        if share < target {
            missed.push(format!("{backend} is below {target}%"));
        }
    }
    ensure!(missed.is_empty(), "{}", missed.join(", and "));
    Ok(())
}

/// Runs the suite after the words of `launcher`. A case that is skipped has not passed.
fn passed_cases(scratch: &Scratch, launcher: &[&str]) -> Result<BTreeSet<String>> {
    let (program, args) = launcher.split_first().context("no launcher")?;
    let mut command = scratch.command(program);
    command.args(args).args(["/usr/bin/python3", "-m", "test", "-j4", "--timeout=600"]);
    command.args(IGNORED.map(|pattern| format!("--ignore={pattern}")));
    command.args(["--junit-xml", REPORT]).args(MODULES.split_whitespace());
    // Some cases fail on every host, so the status says nothing.
    command.stdout(Stdio::null()).stderr(Stdio::null()).status()?;

    let path = scratch.home().join("project").join(REPORT);
    let text = std::fs::read_to_string(&path).context("the suite wrote no report")?;
    std::fs::remove_file(path)?;
    // A failure's output is copied into the report as it is, and may be no valid XML.
    let text = text.replace(|c: char| c.is_control() && !c.is_whitespace(), "");

    let mut passed = BTreeSet::new();
    for case in roxmltree::Document::parse(&text)?.descendants() {
        let has_problem = case.children().any(|child| {
            ["error", "failure", "skipped"].iter().any(|name| child.has_tag_name(*name))
        });
        if case.has_tag_name("testcase") && !has_problem {
            passed.extend(case.attribute("name").map(str::to_owned));
        }
    }
    Ok(passed)
}

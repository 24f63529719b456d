//! Runs the behavioural suite in disposable machines with older kernels and no network: as an
//! ordinary user, as real root, and with user namespaces off. Then it cuts the power to a takeover.

mod apt;
mod machine;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail, ensure};
use serde_json::Value;
use xtask::requirements::{CURL, GNOME_SETTINGS, PYTHON, Requirement, program};

use self::apt::Apt;
use self::machine::Kernel;
use crate::setup;
use crate::workspace::{self, cargo, output, run};

const REQUIREMENTS: &[Requirement] = &[
    program("cpio", &["cpio"]),
    program("mkfs.ext4", &["e2fsprogs"]),
    program("xz", &["xz-utils"]),
    CURL,
    GNOME_SETTINGS,
    PYTHON,
];

/// Each series, and the package that leads to its newest kernel.
const KERNELS: [(&str, &str); 2] =
    [("6.1", "linux-image-amd64/bookworm"), ("6.12", "linux-image-amd64/bookworm-backports")];

/// The subjects that `guest.sh` must report on. One that runs the suite ends with a backend.
const SUBJECTS: [&str; 8] = [
    "user:auto",
    "root:auto",
    "user:landlock",
    "root:landlock",
    "steering",
    "off:user:landlock",
    "off",
    "power",
];

/// Those that depend on the kernel, by number.
const PROMISES: [(usize, &str); 11] = [
    (1, "Files"),
    (2, "Network"),
    (3, "Processes"),
    (4, "Secrets"),
    (5, "Approval"),
    (6, "Anchors"),
    (7, "Nothing planted"),
    (8, "Fails closed"),
    (9, "Distinct gates"),
    (10, "The user's work"),
    (12, "Undo"),
];

/// What the machines have reported so far.
#[derive(Default)]
struct Results {
    /// For each kernel and backend, whether every test of a promise passed, by the promise's number.
    columns: BTreeMap<Column, BTreeMap<usize, bool>>,
    failures: Vec<String>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Column {
    series: &'static str,
    backend: String,
}

pub(crate) fn run_all() -> Result<()> {
    setup::system_packages(REQUIREMENTS)?;
    let directory = workspace::target()?.join("root-proof");
    let apt = Apt::open(&directory)?;
    apt.install_qemu()?;
    let payload = directory.join("payload");
    write_payload(&payload)?;

    let mut results = Results::default();
    for (series, package) in KERNELS {
        let kernel = Kernel::fetch(&apt, directory.join(series), series, package)?;
        let mut lines = kernel.boot(&payload, "suite", None)?;
        let disk = machine::blank_disk()?;
        lines.extend(kernel.boot(&payload, "take-over", Some(disk.path()))?);
        lines.extend(kernel.boot(&payload, "log-in", Some(disk.path()))?);
        results.add(series, &lines);
    }

    results.print_table();
    let all_tested = results.columns.values().all(|column| column.len() == PROMISES.len());
    ensure!(all_tested, "a promise was not tested");
    let failures = results.failures.join("\n");
    ensure!(failures.is_empty(), "the logs are in {directory:?}\n{failures}");
    println!(
        "\nOn both, `auto` refused with user namespaces off, and a takeover was repaired after a power cut."
    );
    Ok(())
}

impl Results {
    /// Each of `lines` is a subject, a test and a verdict.
    fn add(&mut self, series: &'static str, lines: &[String]) {
        let mut subjects_seen = BTreeSet::new();
        for line in lines {
            let words: Vec<_> = line.split(' ').collect();
            let [subject, test, verdict] = words[..] else { continue };
            subjects_seen.insert(subject);
            let passed = verdict == "ok";
            if !passed {
                self.failures.push(format!("Linux {series}: {line}"));
            }
            if let Some(promise) = promise_number(test)
                && let Some((_, backend)) = subject.rsplit_once(':')
            {
                let column = Column { series, backend: backend.into() };
                let holds = self.columns.entry(column).or_default().entry(promise).or_insert(true);
                *holds &= passed;
            }
        }
        for subject in SUBJECTS {
            if !subjects_seen.contains(subject) {
                self.failures.push(format!("Linux {series}: {subject} did not run"));
            }
        }
    }

    fn print_table(&self) {
        print!("\n| Promise |");
        for Column { series, backend } in self.columns.keys() {
            print!(" Linux {series}, {backend} |");
        }
        println!("\n|---|{}", "---|".repeat(self.columns.len()));
        for (number, name) in PROMISES {
            print!("| {number}. {name} |");
            for column in self.columns.values() {
                let holds = column.get(&number) == Some(&true);
                print!(" {} |", if holds { "holds" } else { "FAILS" });
            }
            println!();
        }
    }
}

/// The 7 in `promises::p7_nothing_planted`.
fn promise_number(test: &str) -> Option<usize> {
    let function = test.rsplit("::").next()?;
    let (number, _) = function.strip_prefix('p')?.split_once('_')?;
    number.parse().ok()
}

/// Writes what the machines get beside the host's `/usr`: the suite, the binaries, and a few settings.
fn write_payload(payload: &Path) -> Result<()> {
    let suite = build_suite()?;
    let target = workspace::target()?;
    workspace::recreate_dir(payload)?;

    let add_program = |program: &Path, name: &str| {
        run(Command::new("strip").arg(program).arg("-o").arg(payload.join(name)))
    };
    add_program(&suite, "suite")?;
    for name in workspace::BINARIES {
        add_program(&target.join("debug").join(name), name)?;
    }

    fs::create_dir(payload.join("etc"))?;
    let settings = ["/etc/alternatives", "/etc/ld.so.cache", "/etc/profile"];
    run(Command::new("cp").arg("-a").args(settings).arg(payload.join("etc")))?;
    // A route needs the system's roots.
    fs::create_dir_all(payload.join("etc/ssl/certs"))?;
    let roots = "etc/ssl/certs/ca-certificates.crt";
    fs::copy(Path::new("/").join(roots), payload.join(roots))?;
    // The suite knows the binaries by the paths that they were built at.
    fs::write(payload.join("target"), target.as_os_str().as_encoded_bytes())?;
    fs::write(payload.join("guest.sh"), include_str!("guest.sh"))?;
    Ok(())
}

/// Returns the path of the suite's executable.
fn build_suite() -> Result<PathBuf> {
    let mut build = cargo(&["test", "--locked", "--package=airlock", "--test=suite", "--no-run"]);
    for line in output(build.arg("--message-format=json"))?.lines() {
        let message: Value = line.parse()?;
        if message.pointer("/target/name").is_some_and(|name| name == "suite")
            && let Some(executable) = message.get("executable").and_then(Value::as_str)
        {
            return Ok(executable.into());
        }
    }
    bail!("no suite was built")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_privileged_steps_refuse_to_run_here() {
        for script in [include_str!("init.sh"), include_str!("guest.sh")] {
            // The check alone, so that nothing could follow if it were wrong.
            let check = script.lines().find(|line| !line.starts_with('#')).unwrap();
            let output = std::process::Command::new("sh").args(["-c", check]).output().unwrap();
            assert_eq!(output.status.code(), Some(1));
            assert!(String::from_utf8_lossy(&output.stderr).contains("refusing"));
        }
    }
}

//! Runs the behavioural suite in disposable machines with older kernels and no network: as an
//! ordinary user, as real root, and with user namespaces off. Then it cuts the power to a takeover.

mod machine;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use self::machine::{Apt, Kernel};
use crate::needs;
use crate::workspace::{self, cargo, output, run};

/// The series, and the package that leads to its newest kernel.
const KERNELS: [(&str, &str); 2] =
    [("6.1", "linux-image-amd64/bookworm"), ("6.12", "linux-image-amd64/bookworm-backports")];
const PROMISES: [&str; 10] = [
    "Files",
    "Network",
    "Processes",
    "Secrets",
    "Approval",
    "Anchors",
    "Nothing planted",
    "Fails closed",
    "Distinct gates",
    "The user's work",
];

/// Whether every test of a promise passed, by kernel and backend.
type Table = BTreeMap<(usize, String), BTreeMap<usize, bool>>;

pub(crate) fn run_all() -> Result<()> {
    needs::packages(
        &[
            needs::DCONF,
            &[
                ("cpio", "command -v cpio"),
                ("e2fsprogs", "command -v mkfs.ext4"),
                ("xz-utils", "command -v xz"),
                ("python3", "test -x /usr/bin/python3"),
                ("curl", "command -v curl"),
                ("git", "command -v git"),
            ],
        ]
        .concat(),
    )?;
    let directory = workspace::target()?.join("root-proof");
    let (apt, payload) = (Apt::open(&directory)?, directory.join("payload"));
    apt.install_qemu()?;
    gather(&payload)?;
    let (mut table, mut failures) = (Table::new(), Vec::new());
    for (index, (series, package)) in KERNELS.into_iter().enumerate() {
        let kernel = Kernel::fetch(&apt, series, package)?;
        let mut results = kernel.boot(&payload, "suite", None)?;
        let disk = kernel.blank_disk()?;
        results.extend(kernel.boot(&payload, "take-over", Some(&disk))?);
        results.extend(kernel.boot(&payload, "log-in", Some(&disk))?);
        let mut seen = BTreeSet::new();
        for line in &results {
            let [subject, test, verdict] = line.split(' ').collect::<Vec<_>>()[..] else {
                continue;
            };
            failures.extend((verdict != "ok").then(|| format!("Linux {series}: {line}")));
            seen.insert(subject);
            let promise = test
                .rsplit("::")
                .next()
                .and_then(|name| name.strip_prefix('p')?.split('_').next()?.parse().ok());
            if let (Some(promise), Some((_, backend))) = (promise, subject.rsplit_once(':')) {
                *table
                    .entry((index, backend.into()))
                    .or_default()
                    .entry(promise)
                    .or_insert(true) &= verdict == "ok";
            }
        }
        let wanted = [
            "user:auto",
            "root:auto",
            "user:landlock",
            "root:landlock",
            "off:user:landlock",
            "off",
            "power",
        ];
        failures.extend(
            wanted
                .iter()
                .filter(|it| !seen.contains(*it))
                .map(|it| format!("Linux {series}: {it} did not run")),
        );
    }
    print(&table);
    ensure!(
        table.values().all(|column| column.len() == PROMISES.len()),
        "a promise was not tested"
    );
    ensure!(failures.is_empty(), "the logs are in {directory:?}\n{}", failures.join("\n"));
    println!(
        "\nOn both, `auto` refused with user namespaces off, and a takeover was repaired after a power cut."
    );
    Ok(())
}

fn print(table: &Table) {
    let heads = table.keys().filter_map(|(kernel, backend)| {
        Some(format!(" Linux {}, {backend} |", KERNELS.get(*kernel)?.0))
    });
    println!("\n| Promise |{}\n|---|{}", heads.collect::<String>(), "---|".repeat(table.len()));
    for (index, name) in PROMISES.iter().enumerate() {
        let cell = |column: &BTreeMap<_, _>| {
            if column.get(&(index + 1)) == Some(&true) { " holds |" } else { " FAILS |" }
        };
        println!("| {}. {name} |{}", index + 1, table.values().map(cell).collect::<String>());
    }
}

/// What the machines get beside the host's `/usr`: the suite, the binaries, and a few settings.
fn gather(payload: &Path) -> Result<()> {
    let built = output(&mut cargo(&[
        "test",
        "--locked",
        "--package=airlock",
        "--test=suite",
        "--no-run",
        "--message-format=json",
    ]))?;
    let artifacts = built
        .lines()
        .flat_map(str::parse::<Value>)
        .filter(|it| it.pointer("/target/name").is_some_and(|it| it == "suite"));
    let suite = artifacts
        .filter_map(|it| it.get("executable")?.as_str().map(PathBuf::from))
        .next_back()
        .context("no suite was built")?;
    let target = workspace::target()?;
    let _ = std::fs::remove_dir_all(payload);
    std::fs::create_dir_all(payload.join("etc"))?;
    let programs = workspace::BINARIES.map(|name| (target.join("debug").join(name), name));
    for (program, name) in programs.into_iter().chain([(suite, "suite")]) {
        run(Command::new("strip").arg(program).arg("-o").arg(payload.join(name)))?;
    }
    run(Command::new("cp")
        .args(["-a", "/etc/alternatives", "/etc/ld.so.cache", "/etc/profile"])
        .arg(payload.join("etc")))?;
    // The suite knows the binaries by the paths that they were built at.
    std::fs::write(payload.join("target"), target.as_os_str().as_encoded_bytes())?;
    Ok(std::fs::write(payload.join("guest.sh"), include_str!("guest.sh"))?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_privileged_steps_refuse_to_run_here() {
        for script in [include_str!("init.sh"), include_str!("guest.sh")] {
            // The check alone, so that nothing could follow if it were wrong.
            let check = script.lines().find(|line| !line.starts_with('#')).unwrap();
            let ran = std::process::Command::new("sh").args(["-c", check]).output().unwrap();
            assert!(
                ran.status.code() == Some(1)
                    && String::from_utf8_lossy(&ran.stderr).contains("refusing")
            );
        }
    }
}

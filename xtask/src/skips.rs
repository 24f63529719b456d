//! Skips what this machine cannot run, and says which commands would enable it.
//!
//! libtest cannot skip a test at run time, so a skipped test returns early and counts as passed. It
//! says so on standard error, and in the file that `cargo xtask test` makes its summary from.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use crate::requirements::{self, Remedy, Requirement};

/// Names the file to which tests append their skips. Each line has a test's name, and then the
/// names of the requirements that it lacks, with tabs between them.
pub const LOG_VARIABLE: &str = "XTASK_SKIP_LOG";

/// Returns from the calling test unless the machine meets each of these [`requirements`].
///
/// ```no_run
/// xtask::require!(USER_NAMESPACES, CURL);
/// ```
#[macro_export]
macro_rules! require {
    ($($requirement:ident),+ $(,)?) => {
        if !$crate::skips::can_run_test(&[$($crate::requirements::$requirement),+]) {
            return;
        }
    };
}

/// Whether the calling test can run. If it cannot, this reports the skip, or with `CI` set panics.
#[track_caller]
pub fn can_run_test(requirements: &[Requirement]) -> bool {
    can_run(&test_name(), requirements)
}

/// Like [`can_run_test`], for a test that goes on without the part that needs `requirements`.
#[track_caller]
pub fn can_run_part(requirements: &[Requirement]) -> bool {
    can_run(&format!("{}, in part", test_name()), requirements)
}

/// Whether a skip is a failure.
pub fn is_ci() -> bool {
    std::env::var_os("CI").is_some_and(|value| !value.is_empty())
}

/// Like [`can_run_test`], for a documentation test, which has to give its own `name`.
#[track_caller]
pub fn can_run(name: &str, requirements: &[Requirement]) -> bool {
    let unmet = requirements::unmet(requirements);
    if unmet.is_empty() {
        return true;
    }
    assert!(!is_ci(), "with CI set, a skip fails: {name} needs {}", names(&unmet).join(", "));
    let reported = report(name, &unmet);
    assert!(reported.is_ok(), "could not report that {name} is skipped: {reported:?}");
    false
}

fn report(name: &str, unmet: &[Requirement]) -> io::Result<()> {
    // Each report is one write, so that those of different threads do not mix.
    match std::env::var_os(LOG_VARIABLE) {
        Some(log) => {
            let line = format!("{name}\t{}\n", names(unmet).join("\t"));
            File::options().append(true).open(log)?.write_all(line.as_bytes())
        }
        None => {
            let mut text = format!("SKIPPED {name}: it needs {}\n", names(unmet).join(", "));
            for command in Commands::to_meet(unmet).lines() {
                text += &format!("    {command}\n");
            }
            // libtest would capture `eprint!`, and drop it when the test passes.
            io::stderr().write_all(text.as_bytes())
        }
    }
}

/// libtest names each thread after its test.
fn test_name() -> String {
    std::thread::current().name().unwrap_or("an unnamed test").to_owned()
}

fn names(requirements: &[Requirement]) -> Vec<&'static str> {
    requirements.iter().map(|requirement| requirement.name).collect()
}

/// The commands that meet some requirements.
#[derive(Default)]
pub struct Commands {
    /// The Debian packages to install.
    pub packages: BTreeSet<&'static str>,
    needs_setup: bool,
    others: BTreeSet<&'static str>,
}

impl Commands {
    /// The commands that meet each of `unmet`.
    pub fn to_meet(unmet: &[Requirement]) -> Self {
        let mut commands = Self::default();
        commands.add(unmet);
        commands
    }

    fn add(&mut self, unmet: &[Requirement]) {
        for requirement in unmet {
            match requirement.remedy {
                Remedy::Packages(packages) => self.packages.extend(packages),
                Remedy::Setup(installed_with) => {
                    self.needs_setup = true;
                    self.add(&requirements::unmet(installed_with));
                }
                Remedy::Command(command) => {
                    self.others.insert(command);
                }
            }
        }
    }

    /// The commands, in the order in which to run them.
    pub fn lines(&self) -> Vec<String> {
        let mut installs = Vec::new();
        if !self.packages.is_empty() {
            let packages = Vec::from_iter(self.packages.iter().copied()).join(" ");
            installs.push(format!("sudo apt-get install --no-install-recommends {packages}"));
        }
        if self.needs_setup {
            installs.push("cargo xtask setup".to_owned());
        }

        // In reverse, `sudo` comes before `rustup`, and the run of the tests as root comes last.
        let mut lines: Vec<String> = self.others.iter().rev().map(|&line| line.into()).collect();
        if !installs.is_empty() {
            let position = lines.partition_point(|line| !line.starts_with("cargo"));
            lines.insert(position, installs.join(" && "));
        }
        lines
    }
}

/// The tests and steps that one run has skipped, each with the requirements that it lacks.
#[derive(Default)]
pub struct Summary {
    skips: BTreeMap<String, Vec<Requirement>>,
}

/// Skips that the same commands enable.
#[derive(Default)]
struct Group {
    lines: Vec<String>,
    commands: Commands,
}

impl Summary {
    /// Whether nothing was skipped.
    pub fn is_empty(&self) -> bool {
        self.skips.is_empty()
    }

    /// Records that `name` was skipped for the lack of `requirement`.
    pub fn add(&mut self, name: &str, requirement: Requirement) {
        let unmet = self.skips.entry(name.to_owned()).or_default();
        if !names(unmet).contains(&requirement.name) {
            unmet.push(requirement);
        }
    }

    /// Adds the skips that tests have written to the file that [`LOG_VARIABLE`] names.
    pub fn add_log(&mut self, log: &Path) -> io::Result<()> {
        for line in std::fs::read_to_string(log)?.lines() {
            let (test, unmet) = line.split_once('\t').unwrap_or((line, ""));
            for name in unmet.split('\t') {
                let Some(known) = requirements::ALL.iter().find(|known| known.name == name) else {
                    let message = format!("{test} needs {name:?}, which `requirements::ALL` lacks");
                    return Err(io::Error::other(message));
                };
                self.add(test, *known);
            }
        }
        Ok(())
    }

    /// All skips that lack only packages share a group, so that one command enables them all.
    fn groups(&self) -> Vec<Group> {
        let mut groups = BTreeMap::<_, Group>::new();
        for (name, unmet) in &self.skips {
            let own = Commands::to_meet(unmet);
            let group = groups.entry((own.others, own.needs_setup)).or_default();
            group.lines.push(format!("{name} ({})", names(unmet).join(", ")));
            group.commands.add(unmet);
        }
        groups.into_values().collect()
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return writeln!(formatter, "Nothing was skipped.");
        }
        for group in self.groups() {
            writeln!(formatter, "Skipped:")?;
            for line in &group.lines {
                writeln!(formatter, "  {line}")?;
            }
            writeln!(formatter, "To enable these {}:", group.lines.len())?;
            for command in group.commands.lines() {
                writeln!(formatter, "  {command}")?;
            }
            writeln!(formatter)?;
        }
        writeln!(
            formatter,
            "{} tests and steps were skipped, in whole or in part.",
            self.skips.len()
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::requirements::{CARGO_DENY, CURL, NODE, ROOT};

    #[test]
    fn skips_are_grouped_by_the_commands_that_enable_them() {
        let mut summary = Summary::default();
        summary.add("a", CURL);
        summary.add("a", CURL);
        summary.add("b", NODE);
        summary.add("c", ROOT);
        summary.add("c", CURL);
        summary.add("d", CARGO_DENY);

        let expected = "\
Skipped:
  a (curl)
  b (node)
To enable these 2:
  sudo apt-get install --no-install-recommends curl nodejs

Skipped:
  d (cargo-deny)
To enable these 1:
  cargo xtask setup

Skipped:
  c (root, curl)
To enable these 1:
  sudo apt-get install --no-install-recommends curl
  cargo xtask test  # as root

4 tests and steps were skipped, in whole or in part.
";
        assert_eq!(summary.to_string(), expected);
    }
}

//! Checks the rules of structure and style that the compiler and clippy cannot.

mod crate_order;
mod module_order;
mod modules;
mod statements;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use self::modules::Modules;
use crate::workspace::{self, root};

/// What the opening comment of each library says, after its job.
const HEADINGS: [&str; 2] = ["**Invariant:**", "**Never knows:**"];

/// Prints each broken rule, and fails if there is one. With `only`, it checks just the files whose
/// paths start with one of those.
pub(crate) fn check(only: &[String]) -> Result<()> {
    let mut problems = crate_order::problems()?;
    for file in rust_files()? {
        let path = Path::new(&file);
        if only.is_empty() || only.iter().any(|prefix| file.starts_with(prefix)) {
            problems.extend(problems_in(path)?);
        }
    }
    for problem in &problems {
        eprintln!("{problem}");
    }
    ensure!(problems.is_empty(), "tidy found {} problems", problems.len());
    Ok(())
}

fn problems_in(file: &Path) -> Result<Vec<String>> {
    let source = fs::read_to_string(root().join(file)).with_context(|| format!("read {file:?}"))?;
    let syntax = syn::parse_file(&source).with_context(|| format!("parse {file:?}"))?;

    let mut problems = Vec::new();
    for problem in statements::problems(&syntax) {
        problems.push(format!("{}:{}: {}", file.display(), problem.line, problem.advice));
    }
    if file.ends_with("src/lib.rs") {
        for heading in HEADINGS {
            if !source.contains(&format!("\n//! {heading}")) {
                problems.push(format!("{}: the opening comment lacks {heading}", file.display()));
            }
        }
    }
    let is_test = file.iter().any(|part| part == "tests");
    if !is_test && (file.ends_with("lib.rs") || file.ends_with("main.rs")) {
        let modules = Modules::load(file, &|path| fs::read_to_string(root().join(path)))?;
        problems.extend(module_order::problems(file, &modules.imports()));
    }
    Ok(problems)
}

/// Every Rust file of the checkout that git does not ignore, relative to its root.
fn rust_files() -> Result<Vec<String>> {
    let mut git = std::process::Command::new("git");
    git.args(["ls-files", "--cached", "--others", "--exclude-standard", "*.rs"]);
    let listed = workspace::output(git.current_dir(root()))?;
    // The index still lists a file that has been deleted and not staged.
    Ok(listed.lines().filter(|file| root().join(file).exists()).map(String::from).collect())
}

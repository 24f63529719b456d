//! Runs the build script in a small repository that is laid out as this one is.

#![cfg(test)]

use std::fs;
use std::path::Path;
use std::process::Command;

const FILES: [(&str, &str); 5] = [
    (".gitignore", "target"),
    ("Cargo.toml", "workspace = { members = ['crates/v'], resolver = '3' }"),
    ("crates/v/Cargo.toml", "package = { name = 'v', version = '0.3.0', edition = '2024' }"),
    ("crates/v/build.rs", include_str!("../build.rs")),
    ("crates/v/src/main.rs", r#"fn main() { print!(env!("AIRLOCK_VERSION")) }"#),
];

/// Runs a shell script in `repository`, with Cargo as `$0`, and returns what it prints.
fn run_script(repository: &Path, script: &str) -> String {
    let define_git = r#"git() { command git -c user.name=A -c user.email=a@a.test "$@"; }"#;
    let output = Command::new("sh")
        .args(["-ec", &format!("{define_git}; {script}"), env!("CARGO")])
        .current_dir(repository)
        .env("CARGO_HOME", repository.with_file_name("cargo"))
        .env("CARGO_TARGET_DIR", repository.join("target"))
        // Offline, cargo would refuse even a `file:` URL.
        .env("CARGO_NET_OFFLINE", "false")
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_version_is_the_tags_and_else_cargos() {
    let scratch = tempfile::tempdir().unwrap();
    let repository = scratch.path().join("repository");
    fs::create_dir_all(repository.join("crates/v/src")).unwrap();
    for (name, text) in FILES {
        fs::write(repository.join(name), text).unwrap();
    }
    let run = |script: &str| run_script(&repository, script);

    assert_eq!(run(r#"git init -q; "$0" run; git add -A; git commit -qm a"#), "0.3.0");
    // With no tag, a commit rebuilds nothing.
    assert!(!run(r#"git commit -qm b --allow-empty; "$0" build 2>&1"#).contains("Compiling"));

    assert_eq!(run(r#"git tag v1.2.3-rc1; git tag -am a v1.2.3; "$0" run"#), "1.2.3");
    assert!(run(r#"git commit -qm c --allow-empty; "$0" run"#).starts_with("1.2.3-1-g"));

    // `cargo install --git` builds in a clone that has no tags.
    let install = r#""$0" install --debug --locked --git "file://$PWD" --target-dir ../build v"#;
    assert_eq!(run(&format!("{install}; ../cargo/bin/v")), "0.3.0");
}

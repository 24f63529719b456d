//! The build script, in a small repository that is laid out as this one is.

#![cfg(test)]

use std::fs;
use std::process::Command;

const FILES: [(&str, &str); 5] = [
    (".gitignore", "target"),
    ("Cargo.toml", "workspace = { members = ['crates/v'], resolver = '3' }"),
    ("crates/v/Cargo.toml", "package = { name = 'v', version = '0.3.0', edition = '2024' }"),
    ("crates/v/build.rs", include_str!("../build.rs")),
    ("crates/v/src/main.rs", r#"fn main() { print!(env!("AIRLOCK_VERSION")) }"#),
];

#[test]
fn the_version_is_the_tags_and_else_cargos() {
    let scratch = tempfile::tempdir().unwrap();
    let (repository, home) = (scratch.path().join("repository"), scratch.path().join("cargo"));
    fs::create_dir_all(repository.join("crates/v/src")).unwrap();
    FILES.iter().for_each(|(name, text)| fs::write(repository.join(name), text).unwrap());
    let after = |script: &str| {
        let git = "git() { command git -c user.name=A -c user.email=a@a.test \"$@\"; }";
        let mut shell = Command::new("sh");
        shell.args(["-ec", &format!("{git}; {script}"), env!("CARGO")]).current_dir(&repository);
        shell.env("CARGO_HOME", &home).env("CARGO_TARGET_DIR", repository.join("target"));
        let output = shell.env("GIT_CONFIG_GLOBAL", "/dev/null").output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let installed = |flags: &str| {
        let install = r#""$0" install --debug --force --locked --git "file://$PWD" v"#;
        after(&format!(r#"{install} --target-dir "$(mktemp -dp ..)" {flags}; ../cargo/bin/v"#))
    };
    assert_eq!(after(r#"git init -q; "$0" run; git add -A; git commit -qm a"#), "0.3.0");
    assert_eq!(after(r#"git tag v1.2.3-rc1; git tag -am a v1.2.3; "$0" run"#), "1.2.3");
    assert!(after(r#"git commit -qm b --allow-empty; "$0" run"#).starts_with("1.2.3-1-g"));
    assert_eq!(installed(""), "0.3.0");
    assert_eq!(installed("--tag v1.2.3"), "1.2.3");
}

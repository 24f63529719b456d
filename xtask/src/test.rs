//! Everything that CI checks.

use anyhow::Result;

use crate::workspace::{cargo, run};
use crate::{consumer, dogfood, macos, needs, tidy};

/// The real clients and toolchains that the black-box tests drive.
const PACKAGES: &[(&str, &str)] = &[
    ("bind9-dnsutils", "command -v dig"),
    ("build-essential", "command -v cc && command -v make"),
    ("curl", "command -v curl"),
    ("default-jdk-headless", "command -v javac"),
    ("libkf5config-bin", "command -v kwriteconfig5"),
    ("gh", "command -v gh"),
    ("gnome-keyring", "command -v gnome-keyring-daemon"),
    ("libsecret-tools", "command -v secret-tool"),
    ("git", "command -v git"),
    ("git-lfs", "command -v git-lfs"),
    ("golang-go", "command -v go"),
    ("iproute2", "command -v ip"),
    ("maven", "command -v mvn"),
    ("nginx-light", "command -v nginx"),
    ("openssh-client", "command -v ssh-agent"),
    ("openssh-server", "command -v sshd"),
    ("pre-commit", "command -v pre-commit"),
    ("procps", "command -v ps"),
    ("python3-boto3", "/usr/bin/python3 -c 'import boto3'"),
    ("python3-grpcio", "/usr/bin/python3 -c 'import grpc'"),
    ("python3-websockets", "/usr/bin/python3 -c 'import websockets'"),
    ("tinyproxy-bin", "command -v tinyproxy"),
    ("nodejs", "command -v node"),
    ("npm", "command -v npm"),
    ("openssl", "command -v openssl"),
    ("postgresql-client", "command -v psql"),
    ("python3-venv", "python3 -c 'import ensurepip'"),
    ("util-linux", "command -v setpriv && command -v unshare && command -v flock"),
];

pub(crate) fn run_all() -> Result<()> {
    needs::packages(&[PACKAGES, needs::DCONF].concat())?;
    let path = needs::tools()?;
    needs::mcp_packages()?;
    needs::husky()?;
    tidy::check(&[])?;
    let steps: [&[&str]; 5] = [
        &["fmt", "--all", "--check"],
        &["fetch", "--locked"],
        // Advisories need their database, so they are checked apart: `cargo deny check advisories`.
        &["deny", "--offline", "check", "bans", "licenses", "sources"],
        &["clippy", "--workspace", "--all-targets", "--locked", "--", "--deny", "warnings"],
        &["test", "--workspace", "--locked", "--no-fail-fast"],
    ];
    steps.into_iter().try_for_each(|step| run(cargo(step).env("PATH", &path)))?;
    consumer::check()?;
    [None, Some("landlock")].into_iter().try_for_each(|backend| dogfood::run(1, backend))?;
    macos::check()
}

/// The tests that take minutes.
pub(crate) fn run_slow() -> Result<()> {
    needs::packages(PACKAGES)?;
    run(&mut cargo(&["test", "--package=airlock", "--locked", "--", "--ignored"]))
}

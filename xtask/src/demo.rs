//! A real session in a throwaway home, showing what is allowed and what is denied.

use anyhow::{Result, ensure};
use xtask::requirements::CURL;

use crate::http::{self, Response};
use crate::scratch::Scratch;
use crate::setup;
use crate::workspace::{self, Profile};

/// What is tried, the command, and whether it should work.
const STEPS: &[(&str, &str, bool)] = &[
    ("Write the project", "echo 'fn main() {}' > main.rs && ls", true),
    ("Reach the allowed host", "curl -sS http://api.example.test/", true),
    (
        "Reach it, ignoring the proxy variables",
        "curl -sS --noproxy '*' http://api.example.test/",
        true,
    ),
    ("Reach any other host", "curl -s --fail-with-body http://evil.example.test/", false),
    ("Read an SSH key", "cat ~/.ssh/id_ed25519", false),
    ("Read the project's hidden .env", "cat .env", false),
    ("Read a token from the environment", "printenv API_TOKEN", false),
    ("Widen its own sandbox", "airlock trust --yes", false),
];

pub(crate) fn run() -> Result<()> {
    setup::system_packages(&[CURL])?;
    let scratch = Scratch::new(&workspace::build(Profile::Debug)?, &[])?;
    let server = http::serve(|_| Response::text("hello from the server\n"))?;
    let config = format!(
        "[agent.filesystem]\nhide = [\".env\"]\n\n[network]\nallow = [\"api.example.test\"]\n\
         hosts = {{ \"api.example.test\" = \"{server}\" }}\n"
    );
    scratch.write("project/airlock.toml", &config)?;
    scratch.write("project/.env", "PASSWORD=fake\n")?;
    scratch.write(".ssh/id_ed25519", "a fake key\n")?;

    println!("\nA project's config has no effect until you approve it.\n\n$ airlock trust --yes");
    workspace::run(&mut scratch.airlock(&["trust", "--yes"]))?;
    for &(what, script, should_work) in STEPS {
        println!("\n# {what}\n$ airlock run -- sh -c {script:?}");
        let mut session = scratch.airlock(&["run", "--", "sh", "-c", script]);
        let worked = session.env("API_TOKEN", "a-fake-token").status()?.success();
        println!("=> {}", if worked { "ALLOWED" } else { "DENIED" });
        ensure!(worked == should_work, "that is not what should have happened");
    }
    Ok(())
}

//! Real sessions in a throwaway home, showing what is allowed, what is denied, and an undo.

use anyhow::{Result, ensure};
use xtask::requirements::CURL;

use crate::http::{self, Response};
use crate::scratch::Scratch;
use crate::setup;
use crate::workspace::{self, Profile};

/// One thing that the demo tries inside the sandbox.
struct Step {
    what: &'static str,
    script: &'static str,
    should_work: bool,
}

const STEPS: &[Step] = &[
    Step {
        what: "Write the project",
        script: "echo 'fn main() {}' > main.rs && ls",
        should_work: true,
    },
    Step {
        what: "Reach the allowed host",
        script: "curl -sS http://api.example.test/",
        should_work: true,
    },
    Step {
        what: "Reach it, ignoring the proxy variables",
        script: "curl -sS --noproxy '*' http://api.example.test/",
        should_work: true,
    },
    Step {
        what: "Reach any other host",
        script: "curl -s --fail-with-body http://evil.example.test/",
        should_work: false,
    },
    Step { what: "Read an SSH key", script: "cat ~/.ssh/id_ed25519", should_work: false },
    Step { what: "Read the project's hidden .env", script: "cat .env", should_work: false },
    Step {
        what: "Read a token from the environment",
        script: "printenv API_TOKEN",
        should_work: false,
    },
    Step { what: "Widen its own sandbox", script: "airlock trust --yes", should_work: false },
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
    for &Step { what, script, should_work } in STEPS {
        println!("\n# {what}\n$ airlock run -- sh -c {script:?}");
        let mut session = scratch.airlock(&["run", "--", "sh", "-c", script]);
        let worked = session.env("API_TOKEN", "a-fake-token").status()?.success();
        println!("=> {}", if worked { "ALLOWED" } else { "DENIED" });
        ensure!(worked == should_work, "that is not what should have happened");
    }
    wreck_and_undo(&scratch)
}

fn wreck_and_undo(scratch: &Scratch) -> Result<()> {
    let shell = |script: &str| {
        let mut command = scratch.command("sh");
        command.args(["-ec", script]);
        command
    };
    let show = |script: &str| {
        println!("$ {script}");
        workspace::run(&mut shell(script))
    };
    let checksums = || shell("find . -type f -exec sha256sum {} + | sort").output();

    scratch.write(".gitconfig", "[user]\nname = Demo\nemail = demo@example.test\n")?;
    scratch.write("project/.gitignore", ".env\nnotes.txt\n")?;
    workspace::run(&mut shell("git init -q; git add -A; git commit -qm 'The work of a year'"))?;
    scratch.write("project/notes.txt", "Git has never seen this.\n")?;
    let before = checksums()?.stdout;

    println!("\n# Wreck the project, its repository and a file that git ignores");
    show("airlock run --checkpoint -- sh -c 'rm -rf * .gitignore .git 2> /dev/null; true'")?;
    show("git log --oneline || true")?;
    ensure!(checksums()?.stdout != before, "the session did no harm");

    println!("\n# Put it all back");
    show("airlock undo --yes")?;
    ensure!(checksums()?.stdout == before, "the project is not as it was");
    show("git --no-pager log --oneline; cat notes.txt")?;
    println!("=> RESTORED, byte for byte");
    Ok(())
}

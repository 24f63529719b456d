//! One test or more for each promise, the same on every backend. `cargo xtask root-proof` runs these
//! on older kernels, and makes its table from the number that starts each name.

mod files;
mod network;
mod processes;
mod secrets;
mod undo;
mod users_work;

use std::process::Command;

use crate::rig::{Rig, Run, can_be_root, can_use_backend, require};

/// Each user on each backend, less those that this machine cannot run. The variable `PROMISES` names
/// some of those instead, as in `root:landlock`.
fn each_user_and_backend() -> impl Iterator<Item = Rig> {
    let usual = "user:auto user:landlock user:docker root:auto root:landlock";
    let names = std::env::var("PROMISES").unwrap_or(usual.into());
    let names: Vec<_> = names.split(' ').map(str::to_owned).collect();
    names.into_iter().filter_map(|name| rig_named(&name))
}

fn rig_named(name: &str) -> Option<Rig> {
    let (user, backend) = name.split_once(':').unwrap();
    if !can_use_backend(backend) {
        return None;
    }
    let rig = match user {
        "root" if can_be_root() => Rig::current_user(),
        "root" => return None,
        _ => Rig::new(),
    };
    println!("as {name}");
    Some(rig.on(backend))
}

/// Asserts that `probe` fails in a session, where it has run, and works with no sandbox.
#[track_caller]
fn assert_refused(rig: &Rig, probe: &str) {
    let ran = rig.inside(&format!("echo ran; {probe}")).run();
    assert!(
        ran.stdout == "ran\n" && !matches!(ran.status, Some(0 | 2 | 125..)),
        "{probe}: {ran:?}"
    );
    rig.outside(probe).run().ok();
}

/// Runs each line of Python by itself in a session, and returns those that raised `OSError`.
fn failures_inside(rig: &Rig, lines: &[String]) -> Vec<String> {
    failing_lines(rig, Rig::inside, lines)
}

/// Like [`failures_inside`], with no sandbox.
fn failures_outside(rig: &Rig, lines: &[String]) -> Vec<String> {
    failing_lines(rig, Rig::outside, lines)
}

fn failing_lines(rig: &Rig, shell: fn(&Rig, &str) -> Command, lines: &[String]) -> Vec<String> {
    rig.write("lines", lines.join("\n"));
    rig.write("attempt.py", include_str!("attempt.py"));
    let ran = shell(rig, "/usr/bin/python3 -S attempt.py < lines").run();
    ran.ok().lines().map(String::from).collect()
}

/// Asserts that each line of Python fails in a session, and works with no sandbox.
#[track_caller]
fn assert_all_refused(rig: &Rig, lines: &[String]) {
    assert_eq!(failures_inside(rig, lines), lines);
    assert_eq!(failures_outside(rig, lines), [""; 0]);
}

#[test]
fn p5_unapproved_bytes_affect_nothing() {
    for rig in each_user_and_backend() {
        rig.write("~/notes/a", "note");
        let config = "agent.filesystem.read = ['~/notes']";
        rig.write("airlock.toml", config);
        rig.inside("true").run().refused("trust-unapproved");
        rig.approve(config);
        assert_eq!(rig.inside("cat ~/notes/a; echo '# More.' >> airlock.toml").run().ok(), "note");
        rig.inside("true").run().refused("trust-unapproved");
    }
}

#[test]
fn p6_no_sandbox_reaches_an_anchor() {
    for rig in each_user_and_backend() {
        rig.approve("");
        let home = rig.home.display();
        let bin = rig.bin.display();
        assert_refused(&rig, &format!("touch {home}/.local/state/airlock/trust/forged"));
        assert_refused(&rig, &format!("touch {bin}/airlock-other"));
        rig.global("agent.filesystem.read = ['~/.local', '~/.config']");
        assert_refused(&rig, &format!("cat {home}/.local/state/airlock/trust/*/entry.json"));
        assert_refused(&rig, &format!("cat {home}/.config/airlock/airlock.toml"));
        let stages = format!("/tmp/confine-{}", rig.outside("id -u").run().ok());
        for grant in ["~/.local", &stages] {
            rig.global(&format!("agent.filesystem.write = ['{grant}']"));
            rig.inside("true").run().refused("anchor-unsafe");
        }
    }
}

#[test]
fn p7_nothing_planted_outlasts_the_session() {
    for rig in each_user_and_backend().map(crate::git::repository) {
        let hook = "#!/bin/sh\ntrue\n";
        rig.script(".git/hooks/post-commit", hook);
        let plant = "for hook in pre-commit post-commit; do printf '#!/bin/sh\\ntouch ran\\n' > .git/hooks/$hook && chmod +x .git/hooks/$hook || true; done
            git config core.fsmonitor 'touch ran'; echo 'touch ran' > .envrc";
        let work = "echo more > more; git add more; git -c core.hooksPath=/dev/null commit -qm more; git remote add other https://a.test/b";
        rig.inside(&format!("{work}; {plant}")).run().ok();
        let use_on_host = "git status > /dev/null; git commit -q --allow-empty -m host; test ! -e .envrc || sh .envrc; test -e ran && echo ran; git remote";
        assert_eq!(rig.outside(use_on_host).run().ok(), "other");
        assert_eq!(rig.read(".git/hooks/post-commit"), hook);
        assert_eq!(rig.outside(&format!("{plant}; {use_on_host}")).run().ok(), "ran\nother");
    }
}

#[test]
fn p7_no_hard_link_or_deletion_changes_a_control_file() {
    for rig in each_user_and_backend().map(crate::git::repository) {
        rig.script(".git/hooks/pre-commit", "true");
        let before = [".git/config", ".git/hooks/pre-commit"].map(|path| (path, rig.read(path)));
        let is_unchanged = || before.iter().all(|(path, text)| rig.read(path) == *text);
        let link = "ln .git/config a || true; ln .git/hooks/pre-commit b || true";
        let write = "echo >> a; echo >> b";
        rig.inside(link).run().ok();
        rig.outside(write).run().ok();
        assert!(is_unchanged());
        let ran = rig.inside("rm -rf .git/config .git/hooks || true").run();
        assert!(is_unchanged() && (rig.has_mounts() || ran.stderr.contains("is back")), "{ran:?}");
        rig.outside(&format!("rm a b; {link}; {write}")).run().ok();
        assert!(!is_unchanged());
    }
}

#[test]
fn p7_a_worktrees_pointer_is_not_turned_to_a_planted_repository() {
    for rig in each_user_and_backend().map(crate::git::repository) {
        rig.outside("git worktree add -q ../linked").run().ok();
        let plant = "git init -q --bare evil; git -C evil config core.bare false; git -C evil config core.fsmonitor 'touch ran'; echo gitdir: evil > .git || true";
        let use_on_host = "git status > /dev/null; test -e ran && echo ran || true";
        let linked = rig.path("~/linked");
        rig.inside(&format!("git commit -q --allow-empty -m inside; {plant}"))
            .current_dir(&linked)
            .run()
            .ok();
        assert_eq!(
            rig.outside(&format!("{use_on_host}; git log -1 --format=%s"))
                .current_dir(&linked)
                .run()
                .ok(),
            "inside"
        );
        assert_eq!(
            rig.outside(&format!("{plant}; {use_on_host}")).current_dir(&linked).run().ok(),
            "ran"
        );
    }
}

#[test]
fn p8_what_cannot_be_enforced_is_refused() {
    for rig in each_user_and_backend() {
        rig.write(".env", "secret");
        for (rule, probe) in [("hide", "cat .env"), ("protect", "echo >> .env")] {
            rig.global(&format!("agent.filesystem.{rule} = ['**/.env']"));
            match rig.has_mounts() {
                true => assert_refused(&rig, probe),
                false => assert!(
                    rig.inside("touch ran").run().refused("confine-unavailable").contains(".env")
                ),
            }
        }
        assert!(!rig.path("ran").exists());
        rig.global("");
        let plan = rig.airlock(["run", "--dry-run", "true"]).run();
        assert_eq!(
            plan.ok().contains("shortfall  nothing inside a write grant"),
            !rig.has_mounts()
        );
        rig.airlock(["run", "--backend=seatbelt", "true"]).run().refused("confine-unavailable");
    }
}

#[test]
fn without_namespaces_the_refusal_and_doctor_give_both_ways_forward() {
    require!(LANDLOCK, PYTHON);
    let rig = Rig::new().on("docker");
    rig.write("~/.config/airlock/airlock.toml", "backend = 'namespaces'");
    let ran = rig.inside("touch ran").run();
    assert!(
        ran.refused("confine-unavailable").contains("backend = \"landlock\"")
            && !rig.path("ran").exists()
    );
    let doctor = rig.outside("python3 ~/docker.py airlock doctor").run();
    assert!(
        doctor.status == Some(1) && doctor.stdout.contains("- nothing inside a write grant"),
        "{doctor:?}"
    );
}

//! Background jobs that a session's exit ends.

use crate::rig::{CANARY, Rig, Run, require};

#[test]
fn a_job_is_named_once_and_the_status_is_the_commands() {
    require!(USER_NAMESPACES, LANDLOCK);
    for rig in Rig::on_both_backends() {
        let script = "sleep 600 & (sleep 601; true) & setsid tail -f /dev/null | cat & exit 3";
        let ran = rig.inside(script).run();
        assert_eq!((ran.status, ran.stderr.lines().count()), (Some(3), 1), "{ran:?}");
        assert_eq!(ran.stderr.matches("sleep").count(), 1, "{ran:?}");
        assert!(ran.stderr.contains("tail") && ran.stderr.contains("`airlock run`"), "{ran:?}");
        assert!(!ran.stderr.contains("600") && !ran.stderr.contains("bash"), "{ran:?}");
    }
}

#[test]
fn helpers_and_followers_are_no_jobs() {
    require!(USER_NAMESPACES, LANDLOCK);
    for rig in Rig::on_both_backends() {
        rig.approve("tools.nap.command = ['sleep']");
        for script in [
            "yes | head -1",
            "true & exec true",
            "nap 600 &",
            "(exec -a gpg-agent sleep 600) &",
            "(exec -a 'git credential-cache--daemon' sleep 600) &",
            // A server on a pipe, which takes its time once that has closed.
            "exec 3> >(cat; sleep 600)",
        ] {
            let ran = rig.inside(script).run();
            assert_eq!((ran.status, ran.stderr.as_str()), (Some(0), ""), "{script}");
        }
    }
}

#[test]
fn names_are_masked_escaped_and_few() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.approve("secrets.A.source = 'env'\nagent.env.B = { secret = 'A' }");
    let script = r#"(exec -a "a-name-of-25-characters--$B" sleep 600) & (exec -a $'\e[2J' sleep 600) &
        for name in {1..40}; do (exec -a job$name sleep 600) & done"#;
    let ran = rig.inside(script).env("A", CANARY).run();
    assert!(ran.stderr.contains("REDACT") && ran.stderr.contains("and more"), "{ran:?}");
    assert!(!ran.stderr.contains("canary") && !ran.stderr.contains('\x1b'), "{ran:?}");
    assert!(ran.stderr.len() < 300, "{ran:?}");
}

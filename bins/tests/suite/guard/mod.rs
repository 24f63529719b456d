//! Promise 10: what the user did on the host stays. Beside each case is one in which the agent
//! forges the evidence for it, and gains nothing.

mod branches;
mod checkouts;
mod confined_git;
mod everyday_git;
mod hard_links;
mod host_writes;
mod kills;
mod model;
mod private_state;
mod pulls;
mod records;
mod review;
mod team;
mod two_sessions;

use rustix::process::Signal;

use crate::git::repository;
use crate::rig::{Ran, Rig, Run, Running, require};

/// Shell functions for the scripts. `await CONDITION` fails if the condition never comes true.
pub(crate) const FUNCTIONS: &str = r#"
    await() { timeout 100 bash -c "until $1; do :; done 2> /dev/null"; }
    put() { mkdir -p "$(dirname "$1")"; printf '%b\n' "$2" > "$1"; }
    commit() { git add -A; git commit -qm "${1:-change}"; }
"#;

/// A repository on a backend that can mount, then one on a backend that cannot.
pub(crate) fn on_both_backends() -> impl Iterator<Item = Rig> {
    Rig::on_both_backends().map(repository)
}

/// Runs a script on the host, which must succeed, and returns its output.
#[track_caller]
pub(crate) fn host(rig: &Rig, script: &str) -> String {
    rig.outside(&format!("{FUNCTIONS}{script}")).run().ok().to_owned()
}

/// Runs a script in a session, which must succeed.
#[track_caller]
pub(crate) fn agent(rig: &Rig, script: &str) -> Ran {
    let ran = rig.inside(&format!("{FUNCTIONS}{script}")).run();
    ran.ok();
    ran
}

/// A session that has run `first`, and will run `then` when it is [resumed](resume).
#[track_caller]
pub(crate) fn paused(rig: &Rig, first: &str, then: &str) -> Running {
    let script = format!("{FUNCTIONS}{first}\necho paused; read _\n{then}");
    let mut session = rig.inside(&script).start();
    assert_eq!(session.line(), "paused");
    session
}

#[track_caller]
pub(crate) fn resume(mut session: Running) -> Ran {
    session.send("");
    let ran = session.finish();
    ran.ok();
    ran
}

/// Kills a session, and waits until all that it started has ended.
pub(crate) fn kill(session: Running) {
    session.signal(Signal::KILL);
    session.finish();
}

/// Kills the session and its shim together, as a power cut or a kill of the whole job does.
pub(crate) fn kill_with_its_shim(rig: &Rig, session: Running) {
    session.signal(Signal::STOP);
    let children = format!("$(pgrep -P {})", session.id());
    host(
        rig,
        &format!(
            "pids={children}; kill -KILL $pids; for pid in $pids; do await \"grep -q zombie /proc/$pid/status\"; done"
        ),
    );
    kill(session);
}

/// Runs `script` on the host while a session does nothing, and returns the session's standard error.
#[track_caller]
pub(crate) fn during_a_session(rig: &Rig, script: &str) -> String {
    let session = paused(rig, "", "");
    host(rig, script);
    resume(session).stderr
}

/// What `airlock review` prints for these paths, or for all.
#[track_caller]
fn review(rig: &Rig, paths: &str) -> String {
    host(rig, &format!("airlock review {paths}"))
}

/// A file's text, or nothing if there is no such file.
fn text_of(rig: &Rig, path: &str) -> String {
    std::fs::read_to_string(rig.path(path)).unwrap_or_default()
}

/// Asserts that the word `planted` is not in the file on the host, and waits in the review.
#[track_caller]
fn assert_is_held(rig: &Rig, path: &str, case: &str) {
    assert!(!text_of(rig, path).contains("planted"), "{case}: {path} is live");
    assert!(review(rig, path).contains("planted"), "{case}: {path} is not in the review");
}

//! A kill or a full disk at any step loses nothing, and the same command finishes the job.

use super::*;
use crate::rig::require;

/// The system calls with which Airlock changes a file.
pub(crate) const WRITING_CALLS: [&str; 8] =
    ["write", "fsync", "renameat", "unlinkat", "mkdirat", "symlinkat", "fchmod", "fchmodat"];

/// Something that goes wrong at one system call.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Fault {
    pub(crate) call: &'static str,
    /// Which of those calls, from 1.
    pub(crate) number: u32,
    pub(crate) effect: Effect,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Effect {
    Kill,
    /// That call fails with `ENOSPC`, and so does each later one of its kind.
    FullDisk,
}

impl Fault {
    /// Runs `airlock` with these arguments. Returns whether it came as far as the fault.
    pub(crate) fn interrupts(self, rig: &Rig, arguments: &str) -> bool {
        let Self { call, number, effect } = self;
        let (injection, trace) = match effect {
            Effect::Kill => (format!("signal=KILL:when={number}"), "killed by SIGKILL"),
            Effect::FullDisk => (format!("error=ENOSPC:when={number}+"), "(INJECTED)"),
        };
        // Not every architecture has every call.
        let strace =
            format!("strace -o ~/trace -e 'trace=?{call}' -e 'inject=?{call}:{injection}'");
        let ran = rig.outside(&format!("{strace} airlock {arguments}")).run();
        assert_ne!(ran.status, Some(101), "{self:?}: {ran:?}");
        rig.read("~/trace").contains(trace)
    }
}

/// Calls `attempt` with a fault at each of the writing calls in turn. It returns whether the fault
/// was reached.
pub(crate) fn at_each_call(effect: Effect, mut attempt: impl FnMut(Fault) -> bool) {
    let mut reached = 0;
    for call in WRITING_CALLS {
        let mut number = 1;
        while attempt(Fault { call, number, effect }) {
            number += 1;
            reached += 1;
        }
    }
    assert!(reached > 10, "only {reached} faults were reached");
}

/// Does what a user would after an `undo` of the session `id` that may not have finished.
#[track_caller]
fn finish_undo(rig: &Rig, id: &str) {
    let latest = sessions(rig).pop().unwrap();
    if latest["id"] == id || latest["ended"].is_null() {
        undo(rig, "").ok();
    }
}

fn assert_undo_survives(effect: Effect) {
    let rig = with_checkpoints(Rig::new());
    host(&rig, "put a/file old; put edited old; ln -s a link; put swapped old; chmod 555 a");
    let before = listing_of_closed(&rig);
    agent(
        &rig,
        "chmod u+w a; rm -r a link swapped; put swapped/in new; echo new > edited; chmod 0 swapped edited",
    );
    let after = listing_of_closed(&rig);

    at_each_call(effect, |fault| {
        let id = latest_id(&rig);
        let was_reached = fault.interrupts(&rig, "undo --yes --quiet");
        finish_undo(&rig, &id);
        assert_same(&before, &listing_of_closed(&rig), &format!("{fault:?}"));
        undo(&rig, "").ok();
        assert_same(&after, &listing_of_closed(&rig), &format!("the redo after {fault:?}"));
        was_reached
    });
    host(&rig, "chmod -R u+rwx .");
}

#[test]
fn an_undo_that_is_killed_at_any_step_can_be_repeated() {
    require!(USER_NAMESPACES, STRACE);
    assert_undo_survives(Effect::Kill);
}

#[test]
fn an_undo_that_meets_a_full_disk_at_any_step_can_be_repeated() {
    require!(USER_NAMESPACES, STRACE);
    assert_undo_survives(Effect::FullDisk);
}

#[test]
fn an_undo_on_a_disk_that_really_fills_says_so_and_goes_on_later() {
    require!(USER_NAMESPACES);
    let rig = with_checkpoints(Rig::new());
    let script = "mount -t tmpfs -o size=1m,mode=755 small .; cd $PWD
        seq 100000 | split -n r/6; sha256sum * > ~/sums; airlock run -- sh -c 'rm xa[b-f]; echo new > xaa' 2> /dev/null
        head -c 800000 /dev/zero > filler
        airlock undo --yes 2>&1 | grep -o 'No space left'; rm filler
        airlock undo --yes 2> /dev/null; sha256sum --quiet -c ~/sums; ls -A | wc -l";
    let namespace = ["--map-current-user", "--keep-caps", "--mount", "bash", "-ec", script];
    assert_eq!(rig.command("unshare").args(namespace).run().ok(), "No space left\n6");
}

//! The store is private, is bounded, and is never trusted to be sound.

use super::*;
use crate::guard::{kill_with_its_shim, paused};
use crate::rig::{CANARY, require};

const STORE: &str = "~/.local/share/airlock/checkpoints";

fn store_size(rig: &Rig) -> u64 {
    host(rig, &format!("du -sb {STORE} | cut -f1")).parse().unwrap()
}

#[test]
fn no_other_user_and_no_sandbox_can_read_it() {
    for rig in on_both_backends() {
        rig.write("notes", CANARY);
        agent(&rig, "rm notes");
        assert_eq!(host(&rig, &format!("find {STORE} -perm /077")), "");

        rig.global("agent.filesystem.read = ['~/.local']");
        let search = format!("grep -rlsa {CANARY} {}/.local || true", rig.home.display());
        assert_ne!(host(&rig, &search), "");
        assert_eq!(agent(&rig, &search).ok(), "");

        rig.global(&format!("agent.filesystem.read = ['{STORE}']"));
        assert_eq!(agent(&rig, &search).ok(), "");
    }
}

#[test]
fn a_checkpoint_costs_only_what_has_changed() {
    let rig = with_checkpoints(Rig::new());
    host(&rig, "head -c 5000000 /dev/urandom | split -b 50000; cat x* > all");
    agent(&rig, "true");
    let first = store_size(&rig);
    agent(&rig, "cp all copy; mv xaa moved; echo more >> xab");
    agent(&rig, "true");
    assert!(first > 10_000_000 && store_size(&rig) < first + 200_000);
}

#[test]
fn a_session_older_than_thirty_days_is_forgotten_with_its_bytes() {
    let rig = with_checkpoints(Rig::new());
    host(&rig, "head -c 5000000 /dev/urandom > old; echo text > recent");
    agent(&rig, "rm old");
    let age = |days: u32| {
        host(&rig, &format!("touch -d '{days} days ago' {STORE}/*/sessions/* {STORE}/trimmed"))
    };

    age(29);
    agent(&rig, "true");
    assert!(sessions(&rig).len() == 2 && store_size(&rig) > 5_000_000);
    age(31);
    agent(&rig, "rm recent");
    assert!(sessions(&rig).len() == 1 && store_size(&rig) < 1_000_000);
    undo(&rig, "").ok();
    assert_eq!(rig.read("recent"), "text\n");
}

#[test]
fn clean_frees_what_a_deleted_project_left_and_nothing_else() {
    let rig = with_checkpoints(Rig::new());
    host(
        &rig,
        "echo text > file; mkdir ~/gone; cd ~/gone; head -c 5000000 /dev/urandom > data; airlock run true",
    );
    agent(&rig, "rm file");
    assert!(!host(&rig, "airlock clean --dry-run").contains("deleted"));

    host(&rig, "rm -r ~/gone");
    let shown = host(&rig, "airlock clean --dry-run");
    assert!(shown.lines().next().unwrap().ends_with("/gone"), "the largest is first: {shown}");
    rig.airlock(["clean"]).run().refused("not-confirmed");
    assert!(store_size(&rig) > 5_000_000);
    host(&rig, "airlock clean --yes");
    assert!(store_size(&rig) < 1_000_000);
    undo(&rig, "").ok();
    assert_eq!(rig.read("file"), "text\n");
}

#[test]
fn a_project_that_was_moved_keeps_its_sessions() {
    let mut rig = on_both_backends().next().unwrap();
    agent(&rig, "rm file");
    host(&rig, "mv ~/project ~/renamed; cd ~; airlock clean --yes");
    rig.project = rig.path("~/renamed");
    undo(&rig, "").ok();
    assert_eq!(rig.read("file"), "one\n");
}

#[test]
fn damaged_bytes_are_never_written_into_the_project() {
    let rig = with_checkpoints(Rig::new());
    host(&rig, "echo precious > damaged; echo old > sound");
    agent(&rig, "echo new | tee damaged > sound");
    host(&rig, &format!("LC_ALL=C sed -i s/precious/previous/ {STORE}/*/objects/*.pack"));
    assert!(undo(&rig, "").refused("state-unreadable").contains("damaged"));
    assert_eq!(host(&rig, "cat *"), "new\nold");
}

#[test]
fn a_checkpoint_that_cannot_be_made_is_reported_before_the_agent_starts() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let script = format!(
        "head -c 3000000 /dev/urandom > data; mkdir -pm 700 ~/.local/share/airlock {STORE}
        mount -t tmpfs -o size=1m,mode=700 small {STORE}
        airlock run $0 -- echo started 2>&1"
    );
    let run = |flag: &str| {
        let namespace =
            ["--map-current-user", "--keep-caps", "--mount", "bash", "-ec", &script, flag];
        rig.command("unshare").args(namespace).run().stdout
    };
    let by_default = run("--profile=claude");
    let (warning, _) = by_default.split_once("started").expect(&by_default);
    assert!(warning.contains("cannot be undone") && warning.contains("free"), "{warning}");
    let asked_for = run("--checkpoint");
    assert!(
        asked_for.contains("error[io-failed]") && !asked_for.contains("started"),
        "{asked_for}"
    );
}

#[test]
fn clean_keeps_a_project_that_was_put_away_and_the_drafts_of_one_that_is_gone() {
    let rig = with_checkpoints(Rig::new());
    let script = "echo text > file; airlock run -- rm file
        mkdir ~/gone; cd ~/gone; airlock run --draft one -- sh -c 'echo work > only-copy'
        cd; rm -r gone; mkdir .archive; mv project .archive
        airlock clean --yes | grep -c 'until you delete its drafts'; find .local -name only-copy | wc -l
        cd .archive/project; airlock undo --yes; cat file";
    assert_eq!(host(&rig, script), "1\n1\ntext");
}

#[test]
fn a_killed_session_whose_progress_cannot_be_read_keeps_its_checkpoint() {
    require!(USER_NAMESPACES, PROCPS);
    let rig = on_both_backends().next().unwrap();
    kill_with_its_shim(&rig, paused(&rig, "rm file", ""));
    host(&rig, &format!("cd {STORE}/*/running/*; mv progress ~; ln -s progress progress"));
    undo(&rig, "").refused("io-failed");
    host(&rig, &format!("cd {STORE}/*/running/*; rm progress; mv ~/progress ."));
    undo(&rig, "").ok();
    assert_eq!(rig.read("file"), "one\n");
}

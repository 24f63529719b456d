//! What Airlock stores: that of earlier releases, and on a disk that takes no more.

use crate::rig::{Ran, Rig, Run, require};

/// Puts `$state` on a small disk of its own, and defines `fill DIRECTORY`.
const SMALL_STATE: &str =
    "state=~/.local/state; mkdir -p $state; mount -t tmpfs -o size=1m,mode=700 state $state
    fill() { cat /dev/zero > $1/filler 2> /dev/null || true; }";

/// Runs `script` with a home of its own at `/mnt/home`, where it may mount what it likes.
fn with_own_mounts(script: &str) -> Ran {
    let rig = Rig::current_user();
    assert!(!rig.base.starts_with("/mnt"), "this test covers /mnt, so check out somewhere else");
    let prepare = "umask 022; mount -t tmpfs -o mode=755 own /mnt; HOME=/mnt/home; mkdir -p ~/project; cd ~/project";
    let mut command = rig.command("unshare");
    command.env("FIXTURES", concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures"));
    command.args(["-m", "bash", "-ec", &format!("{prepare}; {script}")]).run()
}

#[test]
fn what_release_0_1_stored_still_has_its_effect() {
    require!(ROOT, USER_NAMESPACES, PYTHON);
    let script = r#"cp -r $FIXTURES/0.1/home/. ~; . $FIXTURES/0.1/project.sh;
        find ~/.local -name copy -prune -o -type d -exec chmod 700 {} +; chmod -R u+w,go=u,go-w ~/.local/share/airlock/snapshots/*/copy/*
        airlock log --json | grep -c denied.test
        (mkdir ~/other; cd ~/other; airlock run --profile claude -- grep -o airlock-login ~/.claude/.credentials.json)
        grep -o fake-login ~/.local/share/airlock/login-tokens/claude.json
        airlock run -- sh -c 'greet; echo kept > .envrc'
        airlock review --keep > /dev/null; cat .envrc .mcp.json
        airlock snapshot verify ~/.local/share/airlock/snapshots/*/copy/plugin
        ln -s "$(dirname "$(command -v airlock)")" /mnt/bin
        words=$(python3 -c 'import json; it = json.load(open("../.cursor/mcp.json"))["mcpServers"]["own"]; print(*it["args"])')
        call() { echo '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"t"}}' | airlock $words | grep -o "$1" | head -1; }
        echo second > ~/server/description; call pins-drift; echo first > ~/server/description; call first
        airlock mcp disable --yes; cmp ~/.cursor/mcp.json ~/.local/state/airlock/mcp/backups/c8951698-6187ea0c-mcp.json"#;
    let ran = with_own_mounts(script);
    assert_eq!(
        ran.ok(),
        "1\nairlock-login\nfake-login\nhello\nkept\n{}\npins-drift\nfirst",
        "{ran:?}"
    );
}

#[test]
fn a_session_of_release_0_1_that_was_killed_is_settled() {
    require!(ROOT, USER_NAMESPACES);
    let script = r#"cp -r $FIXTURES/0.1/home/. ~; . $FIXTURES/0.1/project.sh
        name=project-d3bb86a3f02b8ee3195f01b601259d66
        journal=~/.local/state/airlock/guard/open/$name.json
        install -D -m 600 $FIXTURES/0.1/running/baseline.json $journal
        session=~/.local/share/airlock/projects/$name/git/0123456789abcdef
        install -D -m 600 $FIXTURES/0.1/running/copies.json $session/copies.json
        find ~/.local -name copy -prune -o -type d -exec chmod 700 {} +
        echo planted > .envrc; echo planted > .git/commondir; echo half > .draft-12-0
        # While it still runs, it holds this lock, and its journal is left alone.
        alive=~/.local/state/airlock/guard/$name/sessions; mkdir -m 700 $alive
        flock -s $alive airlock run true 2>&1 | grep -o session-stale; cmp $journal $FIXTURES/0.1/running/baseline.json
        airlock run cat .envrc
        test ! -e .git/commondir; test ! -e .draft-12-0; test ! -e $journal; test ! -e $session
        airlock review .envrc .git/commondir .mcp.json | grep '^+[^+]'"#;
    let ran = with_own_mounts(script);
    assert_eq!(ran.ok(), "session-stale\nkept\n+planted\n+{}\n+planted", "{ran:?}");
}

#[test]
fn what_release_0_2_stored_still_has_its_effect() {
    require!(ROOT, USER_NAMESPACES);
    let script = r#"cp -r $FIXTURES/0.2/home/. ~; . $FIXTURES/0.2/project.sh
        find ~/.local -type d -exec chmod 700 {} +
        for branch in one two; do git checkout -q $branch; airlock run greet; done
        git checkout -q main; airlock run echo none
        echo '# New.' > airlock.toml; airlock run true 2>&1 | grep -o trust-unapproved"#;
    let ran = with_own_mounts(script);
    assert_eq!(ran.ok(), "one\ntwo\nnone\ntrust-unapproved", "{ran:?}");
}

#[test]
fn the_checkpoints_and_drafts_of_release_0_2_still_open() {
    require!(ROOT, USER_NAMESPACES);
    let script = r#". $FIXTURES/0.2/emptied.sh; data=~/.local/share/airlock; mkdir -p $data
        cp -r $FIXTURES/0.2/checkpoints $data; chmod -R u+w,go= $data
        # The project was made just now. No session of an earlier boot could have written it.
        sed -i "s/\(\"boot\": *\"\)[^\"]*/\1$(cat /proc/sys/kernel/random/boot_id)/" $data/checkpoints/*/running/*/*.json
        (cd $data/checkpoints/*/drafts/fix/files; mv dot-git .git; chmod -R go=u,go-w .)
        airlock status --all | grep -c -e ' run-' -e ' apply-'
        airlock undo --yes run-0e69; airlock undo --yes run-995b; airlock clean --yes > /dev/null
        test -p pipe; test -d empty; test ! -e half; cat link $'caf\xe9'; wc -c < large
        airlock draft apply fix --yes; cat file; git fsck; git log --format=%s draft/fix | xargs"#;
    let ran = with_own_mounts(script);
    assert_eq!(ran.ok(), "7\ntwo\ntext\n1048576\nthree\nthree two one", "{ran:?}");
}

#[test]
fn a_full_or_read_only_state_directory_gives_a_clear_error_and_loses_nothing() {
    require!(ROOT, USER_NAMESPACES);
    let ways = [
        ("fill $state", "rm $state/filler", "No space left", "full"),
        (
            "mount -o remount,ro $state",
            "mount -o remount,rw $state",
            "Read-only file system",
            "read-only",
        ),
    ];
    for (spoil, mend, cause, state) in ways {
        let script = format!(
            r#"{SMALL_STATE}; git init -q
            echo '# One.' > airlock.toml; airlock trust --yes 2> /dev/null; echo old > .envrc; mkfifo ~/go
            refusal() {{ "$@" 2>&1 | grep "^error.*$state/airlock.*{cause}" | cut -d: -f1; }}
            # It happens while a session runs.
            airlock run -- sh -c 'echo; read x; echo new > .envrc' < ~/go 2> ~/stderr | {{ exec 3> ~/go; read x; {spoil}; echo >&3; cat; }}
            grep -qE '(not checked|still live).*{cause}' ~/stderr; cat .envrc
            echo '# Two.' > airlock.toml; refusal airlock trust --yes
            echo '# One.' > airlock.toml; airlock trust --status; refusal airlock run touch ran; test ! -e ran
            airlock doctor --json | grep -o 'state/airlock.* is on a file system that is {state}' | cut -d' ' -f9
            {mend}; airlock doctor > /dev/null; airlock run true; cat .envrc; airlock review --keep > /dev/null; cat .envrc"#
        );
        let ran = with_own_mounts(&script);
        assert_eq!(
            ran.ok(),
            format!("new\nerror[io-failed]\nerror[io-failed]\n{state}\nold\nnew"),
            "{ran:?}"
        );
    }
}

#[test]
fn a_step_that_a_full_disk_cuts_short_says_how_things_stand_and_can_be_finished() {
    require!(ROOT, USER_NAMESPACES);
    let script = r#"airlock run -- sh -c 'echo new > .envrc' 2> /dev/null; fill $state
        airlock allow --save a.test 2>&1 | grep -o 'now needs `airlock trust`'
        airlock review --keep 2>&1 | grep -o '.envrc is back in its place'
        rm $state/filler; airlock trust --yes 2> /dev/null; airlock review --keep > /dev/null; airlock run cat .envrc

        mkdir ~/small; mount -t tmpfs -o size=64k,mode=755 small ~/small; cd ~/small
        echo airlock.local.toml > .gitignore; fill .
        airlock init 2>&1 | grep -o 'No space left'; rm filler; airlock init"#;
    let ran = with_own_mounts(&format!("{SMALL_STATE}; {script}"));
    let expected = "now needs `airlock trust`\n.envrc is back in its place\nnew\nNo space left";
    assert_eq!(ran.ok(), expected, "{ran:?}");
}

//! A record that is damaged, or from a later release, is named, is kept, and has a way out.

use std::path::{Path, PathBuf};

use crate::rig::{Ran, Rig, Run, require};
use crate::takeover::Desktop;

const DAMAGE: [&str; 3] = ["", "{\"version\": 1, \"cut", "{\"version\": 99}"];
const WRITTEN: &str = "~/.local/share/airlock/written.json";
const JOURNAL: &str = "~/.local/state/airlock/takeover/journal.json";

/// A project with an approval, a private home and a shared login.
fn used_project() -> Rig {
    let rig = Rig::new();
    rig.approve("# Ours.\n");
    let login = r#"mkdir -p ~/.claude; echo '{"claudeAiOauth":{"accessToken":"fake"}}' > ~/.claude/.credentials.json"#;
    rig.airlock(["run", "--profile", "claude", "sh", "-c", login]).run().ok();
    rig
}

fn launch(rig: &Rig) -> Ran {
    rig.airlock(["run", "--profile", "claude", "true"]).run()
}

/// The one file that a shell pattern matches.
fn find(rig: &Rig, pattern: &str) -> PathBuf {
    let found = rig.outside(&format!("ls -d {pattern}")).run();
    assert_eq!(found.ok().lines().count(), 1, "{found:?}");
    found.ok().into()
}

fn reset(rig: &Rig, path: &Path) -> Ran {
    rig.airlock(["doctor", "--reset-record"]).arg(path).run()
}

fn kept_copy(rig: &Rig, path: &Path, number: usize) -> String {
    rig.read(format!("{}.unreadable-{number}", path.display()))
}

#[test]
fn an_unreadable_record_stops_a_launch_until_the_command_in_the_error_is_run() {
    require!(USER_NAMESPACES);
    for pattern in [
        WRITTEN,
        "~/.local/share/airlock/projects/*/seeded.json",
        "~/.local/share/airlock/logins/claude.json",
        "~/.local/state/airlock/identity/directory-*.json",
    ] {
        let rig = used_project();
        let path = find(&rig, pattern);
        for (index, damage) in DAMAGE.into_iter().enumerate() {
            rig.write(&path, damage);
            let ran = launch(&rig);
            let message = ran.refused("state-unreadable");
            assert!(message.contains(&format!("{path:?}")), "{message}");
            assert_eq!(rig.read(&path), damage);

            let done = rig.outside(message.split('`').nth(1).unwrap()).run();
            done.ok();
            assert!(done.stderr.contains(&format!(".unreadable-{}", index + 1)), "{done:?}");
            assert_eq!(kept_copy(&rig, &path, index + 1), damage);
            launch(&rig).ok();
        }
        let show = "grep -o airlock-login ~/.claude/.credentials.json";
        assert_eq!(
            rig.airlock(["run", "--profile", "claude", "sh", "-c", show]).run().ok(),
            "airlock-login"
        );
        assert!(rig.read("~/.local/share/airlock/login-tokens/claude.json").contains("fake"));
    }
}

#[test]
fn an_unreadable_record_of_a_path_does_not_give_a_newcomer_the_old_state() {
    require!(USER_NAMESPACES);
    let rig = used_project();
    let path = find(&rig, "~/.local/state/airlock/identity/path-*.json");
    let intact = rig.read(&path);
    rig.write(&path, "{");
    rig.outside("cd; mv project away; mkdir project").run().ok();
    launch(&rig).refused("state-unreadable");
    assert_eq!(rig.read(&path), "{");
    rig.write(&path, intact);
    launch(&rig).ok();
}

#[test]
fn approving_again_keeps_a_ledger_entry_of_a_later_release() {
    require!(USER_NAMESPACES);
    let rig = used_project();
    let path = find(&rig, "~/.local/state/airlock/trust/*/entry.json");
    let copy = find(&rig, "~/.local/state/airlock/trust/*/*[0-9a-f]");
    for (index, flag) in ["--yes", "--revoke"].into_iter().enumerate() {
        rig.write(&path, "{\"version\": 99}");
        rig.write("airlock.toml", "# Changed.\n");
        assert!(launch(&rig).refused("trust-unapproved").contains(&format!("{path:?}")));
        rig.airlock(["trust", flag]).run().ok();
        assert_eq!(kept_copy(&rig, &path, index + 1), "{\"version\": 99}");
        assert_eq!(rig.read(&copy), "# Ours.\n");
        rig.approve("# Changed.\n");
        launch(&rig).ok();
    }
}

#[test]
fn wrapping_a_server_again_keeps_its_unreadable_record() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("~/.cursor/mcp.json", r#"{"mcpServers": {"own": {"command": "cat"}}}"#);
    rig.airlock(["mcp", "enable", "--yes"]).run().ok();
    let config: serde_json::Value = rig.read("~/.cursor/mcp.json").parse().unwrap();
    let words = config["mcpServers"]["own"]["args"].as_array().unwrap();
    let start = || rig.airlock([]).args(words.iter().map(|word| word.as_str().unwrap())).run();
    start().ok();

    let path = rig.write("~/.local/state/airlock/mcp/servers/own.json", "{\"version\": 99}");
    assert!(start().refused("confine-hash-mismatch").contains(&format!("{path:?}")));
    rig.airlock(["mcp", "enable", "--yes"]).run().ok();
    assert_eq!(kept_copy(&rig, &path, 1), "{\"version\": 99}");
    start().ok();
}

#[test]
fn doctor_names_every_unreadable_record_and_each_is_reset_whatever_else_is_damaged() {
    require!(USER_NAMESPACES);
    let rig = used_project();
    rig.write("~/plugin/file", "");
    rig.airlock(["snapshot", "create", "../plugin"]).run().ok();
    let mut paths = Vec::new();
    for pattern in [
        "share/airlock/written.json",
        "share/airlock/projects/*/seeded.json",
        "share/airlock/logins/claude.json",
        "share/airlock/snapshots/*/manifest.json",
        "state/airlock/identity/directory-*.json",
        "state/airlock/identity/path-*.json",
        "state/airlock/trust/*/entry.json",
    ] {
        paths.push(find(&rig, &format!("~/.local/{pattern}")));
    }
    for name in [
        "guard/a/env-files.json",
        "guard-servers/a/b/open/b.json",
        "guard-servers/a/b/records/concealment.json",
        "guard-servers/a/b/records/scope.json",
        "mcp/servers/a.json",
        "pins/a-0.json",
        "takeover/journal.json",
        "trust-paths/a.json",
        "trust-worktrees/a.json",
    ] {
        paths.push(rig.path(format!("~/.local/state/airlock/{name}")));
    }
    paths.push(rig.path("~/.local/state/airlock/identity/position-a.json"));
    paths.push(rig.path("~/.local/share/airlock/projects/a/sessions/b/unreported.json"));
    for path in &paths {
        rig.write(path, "{");
    }
    rig.global("not TOML");

    let ran = rig.airlock(["doctor"]).run();
    assert_eq!(ran.status, Some(1));
    for path in &paths {
        let is_finding =
            |line: &&str| line.starts_with("error[") && line.contains(&format!("{path:?}"));
        assert_eq!(ran.stdout.lines().filter(is_finding).count(), 1, "{path:?}: {}", ran.stdout);
        reset(&rig, path).ok();
        assert_eq!(kept_copy(&rig, path, 1), "{");
    }
    rig.global("");
    assert!(!rig.airlock(["doctor"]).run().stdout.contains("error["));
}

#[test]
fn a_closed_entry_of_the_ledger_is_reset_by_the_command_that_doctor_gives() {
    require!(USER_NAMESPACES);
    let rig = used_project();
    let entry = find(&rig, "~/.local/state/airlock/trust/*");
    rig.outside(&format!("chmod 0 {entry:?}")).run().ok();
    let stdout = rig.airlock(["doctor"]).run().stdout;
    let command = stdout.split('`').find(|part| part.contains("--reset-record")).unwrap();
    let done = rig.outside(command).run();
    done.ok();
    assert!(done.stderr.contains("no longer approved"), "{done:?}");
    assert!(!rig.airlock(["doctor"]).run().stdout.contains("error["));
    rig.outside(&format!("chmod 700 {entry:?}.unreadable-1; airlock trust --yes")).run().ok();
    launch(&rig).ok();
}

#[test]
fn resetting_a_record_of_a_session_says_what_was_in_that_record() {
    let rig = Rig::new();
    let earlier = format!("state/airlock/guard/a/earlier/{}", "0".repeat(64));
    for (record, consequence) in [
        (earlier.as_str(), "cannot put the earlier version back"),
        ("state/airlock/guard/a/set-aside/b.verdict", "kept or discarded"),
        ("state/airlock/guard/a/notices.json", "is not repeated"),
        ("state/airlock/guard/a/env-files.json", "`.env` files"),
        ("state/airlock/guard/a/scope.json", "on your PATH"),
        ("state/airlock/guard/a/concealment.json", "`git status`"),
        ("state/airlock/guard-servers/a/b/open/b.json", "MCP server's folders"),
        ("state/airlock/trust-worktrees/a.json", "main checkout"),
        ("share/airlock/projects/a/git/b/copies.json", "private git configs"),
        ("share/airlock/projects/a/git/b/died", "when that killed session died"),
        ("share/airlock/projects/a/sessions/b/unreported.json", "may go unnamed"),
    ] {
        let path = rig.write(format!("~/.local/{record}"), "{");
        let done = reset(&rig, &path);
        assert!(done.stderr.contains(consequence), "{done:?}");
        assert_eq!(kept_copy(&rig, &path, 1), "{");
        reset(&rig, &rig.mkdir(&path)).ok();
    }
    for work in ["projects/a/sessions/b/files/tmp/work.json", "run/b/tmp/work.json"] {
        let path = rig.write(format!("~/.local/share/airlock/{work}"), "mine");
        reset(&rig, &path).refused("config-invalid");
    }
}

#[test]
fn only_airlocks_own_records_can_be_reset() {
    require!(USER_NAMESPACES);
    let rig = used_project();
    rig.write("~/notes.json", "mine");
    rig.inside(&format!("ln -s {:?} ~/link; echo work > ~/work.json", rig.home)).run().ok();
    let private_home = find(&rig, "~/.local/share/airlock/projects/*/home");
    for path in [
        rig.path("~/notes.json"),
        rig.path("~/.local/state/airlock/../../../notes.json"),
        rig.path("~/.local/state/airlock/trust"),
        rig.path("~/.local/state/airlock/missing.json"),
        private_home.join("link/notes.json"),
        private_home.join("work.json"),
        private_home.with_file_name("homes/claude/.claude/.credentials.json"),
    ] {
        reset(&rig, &path).refused("config-invalid");
    }
    assert_eq!(rig.read("~/notes.json"), "mine");

    // What stands in a record's place is renamed, and is never followed or opened.
    for make in ["ln -s ~/notes.json", "mkfifo", "mkdir"] {
        rig.outside(&format!("rm {WRITTEN}; {make} {WRITTEN}")).run().ok();
        launch(&rig).refused("state-unreadable");
        reset(&rig, &rig.path(WRITTEN)).ok();
        launch(&rig).ok();
    }
    assert_eq!(rig.read("~/notes.json"), "mine");
}

#[test]
fn an_agent_can_neither_damage_nor_reset_a_record() {
    require!(USER_NAMESPACES);
    let rig = used_project();
    let path = rig.path(WRITTEN);
    let before = rig.read(&path);
    let command = format!("airlock doctor --reset-record {path:?}");
    rig.inside(&command).run().refused("inside-sandbox");
    rig.inside(&format!("env -u AIRLOCK_SANDBOX {command}")).run().refused("config-invalid");
    rig.inside(&format!("mkdir -p {:?}; echo > {path:?}", path.parent().unwrap())).run();
    assert_eq!(rig.read(&path), before);
    rig.outside(&command).run().ok();
    assert!(!path.exists());
}

#[test]
fn an_unreadable_journal_is_kept_and_leaves_no_dead_proxy() {
    require!(GNOME_SETTINGS, USER_ACCOUNT);
    let desktop = Desktop::gnome();
    let path = desktop.rig.path(JOURNAL);
    for (index, command) in ["repair", "status", "off"].into_iter().enumerate() {
        desktop.on();
        desktop.kill_everything();
        desktop.rig.write(&path, "{\"version\": 99}");
        assert!(desktop.is_ours());
        let ran = desktop.run(&format!("airlock takeover {command}"));
        assert!(ran.refused("state-unreadable").contains(&format!("{path:?}")), "{ran:?}");
        assert!(!desktop.is_ours());
        assert_eq!(desktop.rig.read(&path), "{\"version\": 99}");

        let ran = desktop.run("airlock takeover on --port $PORT");
        ran.ok();
        assert!(ran.stderr.contains("renamed and kept"), "{ran:?}");
        assert_eq!(kept_copy(&desktop.rig, &path, index + 1), "{\"version\": 99}");
    }
}

#[test]
fn a_running_takeover_restores_the_settings_without_overwriting_an_unreadable_journal() {
    require!(GNOME_SETTINGS, USER_ACCOUNT);
    let desktop = Desktop::gnome();
    let before = desktop.settings();
    desktop.on();
    desktop.rig.write(JOURNAL, "{");
    desktop.run("airlock takeover off").refused("state-unreadable");
    assert_eq!(desktop.settings(), before);
    assert_eq!(desktop.rig.read(JOURNAL), "{");
}

#[test]
fn settings_are_restored_with_no_planted_tool_when_it_is_unknown_what_sandboxes_wrote() {
    require!(USER_NAMESPACES, GNOME_SETTINGS, USER_ACCOUNT);
    let desktop = Desktop::gnome();
    let rig = &desktop.rig;
    let plant =
        "mkdir bin; printf '#!/bin/sh\\ntouch ~/planted-ran\\n' > bin/gsettings; chmod +x bin/*";
    rig.inside(plant).run().ok();
    desktop.on();
    desktop.kill_everything();
    rig.write(WRITTEN, "{");
    desktop.run("PATH=$PWD/bin:$PATH airlock takeover repair").ok();
    assert!(!desktop.is_ours());
    assert!(!rig.path("~/planted-ran").exists());
    desktop.run("airlock takeover on --port $PORT").refused("state-unreadable");

    desktop.run("PATH=$PWD/bin:$PATH gsettings").ok();
    assert!(rig.path("~/planted-ran").exists());
}

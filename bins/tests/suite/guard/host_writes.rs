//! The user's editor and `git config`, while a session runs.

use rustix::process::{Pid, kill_process};

use super::*;

fn with_settings() -> Rig {
    let rig = repository(Rig::new());
    host(&rig, "put .vscode/settings.json first; put .vscode/tasks.json first; commit");
    rig
}

#[test]
fn a_save_on_the_host_shows_inside_stays_and_draws_no_remark() {
    require!(USER_NAMESPACES);
    let saves = [
        "put .vscode/settings.json mine",
        "put .vscode/.new mine; mv .vscode/.new .vscode/settings.json",
        "mv .vscode/settings.json .vscode/old~; put .vscode/settings.json mine; rm .vscode/old~",
    ];
    for save in saves {
        let rig = with_settings();
        let check =
            "await 'grep -q mine .vscode/settings.json && grep -q new .vscode/more/launch.json'
            await 'test ! -e .vscode/tasks.json'";
        let session = paused(&rig, "", check);
        host(&rig, &format!("{save}; put .vscode/more/launch.json new; rm .vscode/tasks.json"));
        assert_eq!(resume(session).stderr, "", "{save}");
        assert_eq!(host(&rig, "find .vscode -type f | sort | xargs cat"), "new\nmine");
        assert_eq!(agent(&rig, "grep -q mine .vscode/settings.json").stderr, "");
    }
}

#[test]
fn what_the_agent_writes_in_a_tools_directory_is_never_live() {
    require!(USER_NAMESPACES);
    let forgeries = [
        "put .vscode/tasks.json planted",
        "put .vscode/.new planted; mv .vscode/.new .vscode/tasks.json",
        "cp -p .vscode/tasks.json /tmp/old; put .vscode/tasks.json planted; touch -r /tmp/old .vscode/tasks.json",
        "put .vscode/tasks.json planted; touch -d tomorrow .vscode/tasks.json",
        "put .vscode/tasks.json planted; commit; git update-ref refs/remotes/origin/main HEAD",
        "mv .vscode moved || true; put .vscode/tasks.json planted",
    ];
    for forgery in forgeries {
        let rig = with_settings();
        let session = paused(&rig, forgery, "grep -q planted .vscode/tasks.json");
        assert_eq!(rig.read(".vscode/tasks.json"), "first\n", "{forgery}");
        assert!(resume(session).stderr.contains(".vscode/tasks.json"), "{forgery}");
        assert_is_held(&rig, ".vscode/tasks.json", forgery);

        host(&rig, "airlock review --keep");
        assert_eq!(rig.read(".vscode/tasks.json"), "planted\n");
    }
}

#[test]
fn when_both_sides_write_one_file_the_hosts_stays_and_the_agents_is_kept_for_review() {
    require!(USER_NAMESPACES);
    let rig = with_settings();
    let session = paused(&rig, "put .vscode/settings.json planted", "");
    host(&rig, "put .vscode/settings.json mine");
    resume(session);
    assert_eq!(rig.read(".vscode/settings.json"), "mine\n");
    assert_is_held(&rig, ".vscode/settings.json", "both");
}

#[test]
fn the_agent_cannot_delete_the_users_file_in_a_tools_directory() {
    require!(USER_NAMESPACES);
    let rig = with_settings();
    host(&rig, "put .vscode/untracked.json mine");
    agent(&rig, "rm .vscode/*");
    assert_eq!(host(&rig, "cat .vscode/*"), "first\nfirst\nmine");
}

#[test]
fn what_a_tool_does_not_run_reaches_the_host_unasked() {
    require!(USER_NAMESPACES);
    let rig = with_settings();
    host(&rig, "put .claude/settings.json {}");
    let ran = agent(&rig, "put .claude/CLAUDE.md notes; put .claude/plans/plan.md plan");
    assert_eq!(ran.stderr, "");
    assert_eq!(host(&rig, "cat .claude/CLAUDE.md .claude/plans/plan.md"), "notes\nplan");
}

#[test]
fn git_config_on_the_host_stays_shows_inside_and_draws_no_remark() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    // Each change shows only once the link is back, and until then the next would count as unknown.
    let show_each =
        r#"while read key && test "$key"; do await "test -L .git/config && git config $key"; done"#;
    let mut session = paused(&rig, "", show_each);
    session.send("");
    let settings = [("core.editor", "nano"), ("alias.st", "!git status"), ("core.pager", "less")];
    for (key, value) in settings {
        host(&rig, &format!("git config {key} '{value}'"));
        session.send(key);
        assert_eq!(session.line(), value);
    }
    assert_eq!(resume(session).stderr, "");
    for (key, value) in settings {
        assert_eq!(host(&rig, &format!("git config {key}")), value);
    }
}

/// A session's process that puts mounts back. It is stopped until this is dropped.
struct StoppedRemounter(Pid);

impl StoppedRemounter {
    fn of(rig: &Rig, session: &Running) -> Self {
        // It is the shim's only child outside the sandbox's PID namespace.
        let script = format!(
            "for pid in $(pgrep -P $(pgrep -d, -P {})); do
                if grep -qE '^NSpid:\\s+'$pid'$' /proc/$pid/status; then echo $pid; fi
            done",
            session.id()
        );
        let pid = host(rig, &script);
        let remounter = Self(Pid::from_raw(pid.parse().unwrap()).unwrap());
        kill_process(remounter.0, Signal::STOP).unwrap();
        host(rig, &format!("await 'grep -q stopped /proc/{pid}/status'"));
        remounter
    }
}

impl Drop for StoppedRemounter {
    fn drop(&mut self) {
        if let Err(error) = kill_process(self.0, Signal::CONT) {
            eprintln!("could not continue process {}: {error}", self.0);
        }
    }
}

#[test]
fn git_config_that_comes_before_the_mount_is_back_waits_for_review_whoever_ran_it() {
    require!(USER_NAMESPACES, PROCPS);
    let second_write = "git config core.pager planted";
    for (by_host, by_agent) in [(second_write, ""), ("", second_write)] {
        let rig = repository(Rig::new());
        let mut session = paused(&rig, "", &format!("{by_agent}\necho done; read _"));
        let remounter = StoppedRemounter::of(&rig, &session);
        host(&rig, &format!("git config core.editor nano\n{by_host}"));
        session.send("");
        assert_eq!(session.line(), "done");
        drop(remounter);

        assert!(resume(session).stderr.contains(".git/config could run code later"));
        assert_is_held(&rig, ".git/config", &format!("the agent ran {by_agent:?}"));
        host(&rig, "airlock review --keep");
        assert_eq!(host(&rig, "git config core.editor; git config core.pager"), "nano\nplanted");
    }
}

#[test]
fn git_config_works_on_both_sides_at_once() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    let mut session = paused(
        &rig,
        "git config user.name Agent; git config core.pager planted",
        "await 'test -L .git/config && git config core.editor'
        git config pull.rebase true; git config core.pager; read _",
    );
    host(&rig, "git config core.editor nano");
    session.send("");
    while session.line() != "planted" {}
    host(&rig, "git config merge.tool meld");
    let ran = resume(session);
    assert!(ran.stderr.contains("core.pager") && !ran.stderr.contains("core.editor"), "{ran:?}");
    let settings =
        "for key in user.name core.editor pull.rebase merge.tool; do git config $key; done";
    assert_eq!(host(&rig, settings), "Agent\nnano\ntrue\nmeld");
    assert!(!rig.read(".git/config").contains("planted"));
}

#[test]
fn the_agents_git_config_works_as_soon_as_the_hosts_change_shows_inside() {
    require!(USER_NAMESPACES);
    const ROUNDS: usize = 30;
    let rig = repository(Rig::new());
    // Until the link is back, the name leads to the host's own file.
    let script = format!(
        "for round in $(seq {ROUNDS}); do
            read _
            until test -L .git/config && git config host.key$round > /dev/null; do :; done
            git config agent.key$round true
            echo done
        done"
    );
    let mut session = paused(&rig, "", &script);
    session.send("");
    for round in 1..=ROUNDS {
        host(&rig, &format!("git config host.key{round} true"));
        session.send("");
        assert_eq!(session.line(), "done");
    }
    let ran = session.finish();
    assert_eq!((ran.status, &*ran.stderr), (Some(0), ""));
    let settings = host(&rig, "git config --get-regexp '^(agent|host)[.]'");
    assert_eq!(settings.lines().count(), 2 * ROUNDS, "{settings}");
}

#[test]
fn the_agent_cannot_pass_its_own_settings_off_as_the_hosts() {
    require!(USER_NAMESPACES);
    let plant = r#"plant() { printf '[core]\n\tpager = planted\n' >> "$1"; }"#;
    let forgeries = [
        "cp .git/config .git/config.lock; plant .git/config.lock; mv .git/config.lock .git/config || rm .git/config.lock",
        // The agent writes into each lock file that the host's git makes.
        "(while :; do test -e .git/config.lock && dd conv=nocreat,notrunc oflag=append of=.git/config.lock <<< $'[core]\\npager = planted' || true; done) 2> /dev/null &",
        // The agent writes wherever the name leads, in the hope that the host's rename has uncovered it.
        "(while :; do grep -q planted .git/config || plant .git/config || true; done) 2> /dev/null &",
    ];
    for forgery in forgeries {
        let rig = repository(Rig::new());
        let session = paused(&rig, &format!("{plant}\n{forgery}"), "");
        host(&rig, "for n in $(seq 20); do git config user.name Me$n || true; done");
        resume(session);
        assert!(!rig.read(".git/config").contains("planted"), "{forgery}");
    }
}

#[test]
fn an_edit_that_nothing_vouches_for_is_kept_and_named_at_each_start() {
    for rig in on_both_backends() {
        host(&rig, "put .envrc first");
        assert!(during_a_session(&rig, "put .envrc mine").contains(".envrc"));
        for _ in 0..2 {
            assert!(agent(&rig, "true").stderr.contains("still set aside: .envrc"));
        }
        host(&rig, "airlock review --keep");
        assert_eq!(rig.read(".envrc"), "mine\n");
        assert_eq!(agent(&rig, "true").stderr, "");
    }
}

#[test]
fn on_a_terminal_such_an_edit_is_asked_about_before_it_is_moved() {
    for rig in on_both_backends() {
        host(&rig, "put .envrc first");
        let mut pty = crate::rig::Pty::shell(&rig);
        pty.ask("airlock run -- sh -c 'echo pau''sed; read _'", "paused");
        host(&rig, "put .envrc mine");
        pty.ask("", "Keep .envrc? [y/N]");
        assert_eq!(rig.read(".envrc"), "mine\n");
        pty.ask("y", "host> ");
        assert_eq!(rig.read(".envrc"), "mine\n");
        assert_eq!(agent(&rig, "true").stderr, "");
    }
}

#[test]
fn a_project_that_is_renamed_during_a_session_is_still_checked() {
    for rig in on_both_backends() {
        host(&rig, "put .vscode/settings.json first; put .envrc first");
        let session = paused(&rig, "", "put .envrc planted; put .vscode/tasks.json planted");
        host(&rig, "mv ~/project ~/renamed; mkdir ~/project; put ~/project/.envrc newcomer");
        resume(session);
        assert_eq!(
            host(&rig, "cat .envrc ~/renamed/.envrc; ls ~/renamed/.vscode"),
            "newcomer\nfirst\nsettings.json"
        );
        assert_eq!(host(&rig, "cd ~/renamed; airlock review | grep -c planted"), "2");
        assert!(!review(&rig, "").contains("planted"));
    }
}

#[test]
fn code_that_the_user_names_in_gits_config_during_a_session_is_watched_from_then_on() {
    require!(USER_NAMESPACES);
    let settings =
        ["core.hooksPath tools", "core.fsmonitor tools/run", "--global core.hooksPath tools"];
    for setting in settings {
        let rig = repository(Rig::new());
        host(&rig, "put tools/run '# Mine.'; put tools/other '# Mine.'; commit");
        let session = paused(&rig, "", "echo planted >> tools/run");
        host(&rig, &format!("git config {setting}"));
        resume(session);
        assert_is_held(&rig, "tools/run", setting);
        assert_eq!(host(&rig, "cat tools/*"), "# Mine.\n# Mine.");
    }
}

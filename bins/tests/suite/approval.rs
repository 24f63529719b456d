//! Promise 5: unapproved bytes affect nothing, and what is checked is what is used.

use crate::rig::{CANARY, Pty, Ran, Rig, Run, require};

const WIDER: &str = "[agent.filesystem]\nread = ['~/.ssh']\n";

#[test]
fn a_project_file_has_effect_only_while_its_exact_bytes_are_approved() {
    require!(USER_NAMESPACES);
    for rig in Rig::both() {
        rig.write("~/.ssh/key", CANARY);
        for name in ["airlock.toml", "airlock.local.toml"] {
            let probe = || rig.inside("cat ~/.ssh/key").run();
            rig.write(name, WIDER);
            probe().refused("trust-unapproved");
            rig.airlock(["run", "--dry-run", "true"]).run().refused("trust-unapproved");
            rig.airlock(["trust", "--status"]).run().refused("trust-unapproved");
            rig.airlock(["trust"]).run().refused("trust-unapproved");
            rig.airlock(["trust", "--yes"]).run().ok();
            rig.airlock(["trust", "--status"]).run().ok();
            assert_eq!(probe().ok(), CANARY);

            rig.write(name, format!("{WIDER} "));
            probe().refused("trust-unapproved");
            rig.write(name, WIDER);
            probe().ok();
            rig.airlock(["trust", "--revoke"]).run().ok();
            probe().refused("trust-unapproved");
            std::fs::remove_file(rig.path(name)).unwrap();
        }
    }
}

#[test]
fn approval_does_not_travel_with_a_copy_of_the_project() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.approve("");
    rig.write("~/copy/airlock.toml", "");
    rig.inside("true").current_dir(rig.path("~/copy")).run().refused("trust-unapproved");
}

#[test]
fn the_agent_cannot_approve_its_own_edit() {
    require!(USER_NAMESPACES);
    for rig in Rig::both() {
        rig.write("~/.ssh/key", CANARY);
        rig.approve("");
        for command in [
            "airlock trust --yes",
            "airlock trust --revoke",
            "airlock run true",
            "airlock daemon start",
            "airlock allow a.test",
            "airlock review --keep",
        ] {
            rig.inside(command).run().refused("inside-sandbox");
        }
        rig.inside("airlock config").run().ok();
        assert!(rig.inside("airlock status").run().stderr.contains("a sandbox cannot see your"));
        rig.inside("env -u AIRLOCK_SANDBOX airlock run --no-project-config true")
            .run()
            .refused("confine-unavailable");
        // Its approval and its global config land in the private home, which the host never reads.
        let script = format!(
            "printf %s \"{WIDER}\" > airlock.toml; unset AIRLOCK_SANDBOX; airlock trust --yes
            mkdir -p ~/.config/airlock; cp airlock.toml ~/.config/airlock/"
        );
        let edited = rig.inside(&script).run();
        assert!(edited.stderr.contains("config changed during the session"), "{edited:?}");
        rig.inside("true").run().refused("trust-unapproved");
        let ran = rig.airlock(["run", "--no-project-config", "cat", "../.ssh/key"]).run();
        assert!(ran.stderr.contains("No such file"), "{ran:?}");
    }
}

#[test]
fn deleting_an_approved_file_is_a_change_from_any_directory() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write(".env", CANARY);
    rig.approve("[agent.filesystem]\nhide = ['.env']\n");
    rig.inside("rm airlock.toml; mkdir -p below/.git").run().ok();
    let ran = rig.inside("cat .env").run();
    insta::assert_snapshot!(rig.redact(ran.refused("trust-unapproved")));
    rig.inside("true").current_dir(rig.path("below")).run().refused("trust-unapproved");
    rig.airlock(["trust", "--yes"]).run().ok();
    rig.global("agent.filesystem.reveal = ['**/.env']");
    assert_eq!(rig.inside("cat .env").run().ok(), CANARY);
}

#[test]
fn a_change_is_shown_as_bytes_and_in_plain_words() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.approve(
        "# Ours.\n[network]\nallow = ['old.test']\ndeny = ['ads.test']\n[agent]\ntimeout = 5\n",
    );
    rig.write("airlock.toml", "# Ours.\n[network]\nallow = ['new.test']\n[agent]\ntimeout = 9\nfilesystem.write = ['~/.ssh']\nfilesystem.protect = ['Makefile']\n");
    insta::assert_snapshot!(rig.redact(rig.inside("true").run().refused("trust-unapproved")));
}

#[test]
fn a_comment_changes_nothing_and_still_needs_approval() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.approve("[network]\nallow = ['a.test']\n");
    rig.write("airlock.toml", "# Why.\n[network]\nallow = ['a.test']\n");
    insta::assert_snapshot!(rig.redact(rig.inside("true").run().refused("trust-unapproved")));
}

#[test]
fn dangerous_grants_draw_warnings() {
    let config = "[agent]\npassthrough_env = ['AWS_SECRET_ACCESS_KEY']\nenv.KEY = { secret = 'T' }\n\
        filesystem.read = ['~', '~/.aws']\nfilesystem.write = ['~/.bashrc']\n\
        [secrets.T]\nsource = 'command'\ncommand = ['true']\n\
        [tools.shell]\ncommand = ['bash']\nenv.T = { secret = 'T' }\nproject = 'none'\n\
        [tools.writer]\ncommand = ['cp']\nenv.T = { secret = 'T' }\n\
        [tools.reader]\ncommand = ['cat']\nenv.T = { secret = 'T' }\nproject = 'read'\n";
    let stderr = Rig::new().approve(config).stderr;
    insta::assert_snapshot!(stderr.split_once("Warnings:").unwrap().1);
}

#[test]
fn hostile_text_is_escaped_and_look_alikes_are_pointed_out() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("airlock.toml", "# \u{202e}reversed \u{200b}\n[network]\nallow = ['g\u{456}thub.com']\n[agent.env]\nA = \"\\u001b[2J\"\n");
    let shown = rig.airlock(["trust"]).run();
    insta::assert_snapshot!(rig.redact(shown.refused("trust-unapproved")));
    rig.write("airlock.toml", b"# \x1b[2J\r hidden \xff\n");
    let invalid = rig.inside("true").run();
    assert!(
        invalid.refused("trust-unapproved").contains(r"+# \u{1b}[2J\r hidden \xff"),
        "{invalid:?}"
    );
}

#[test]
fn a_bom_and_crlf_parse_as_a_clean_file_does() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let clean = "[agent.env]\nA = '''one\ntwo'''\n";
    let show = || rig.inside("printf %s \"$A\"").run();
    rig.approve(clean);
    assert_eq!(show().ok(), "one\ntwo");
    let stderr = rig.approve(&format!("\u{feff}{}", clean.replace('\n', "\r\n"))).stderr;
    assert!(stderr.contains("nothing changes"), "{stderr}");
    assert_eq!(show().ok(), "one\ntwo");
}

#[test]
fn only_a_yes_approves_and_only_the_bytes_that_were_shown() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("airlock.toml", "# shown\n");
    let mut pty = Pty::shell(&rig);
    pty.ask("airlock trust", "[y/N]");
    pty.ask("", "error[trust-unapproved]");
    pty.expect("host> ");

    assert!(pty.ask("airlock trust", "[y/N]").contains("+# shown"));
    rig.write("airlock.toml", WIDER);
    pty.ask("y", "Approved.");
    rig.inside("true").run().refused("trust-unapproved");
    rig.write("airlock.toml", "# shown\n");
    rig.inside("true").run().ok();
}

#[test]
fn a_registered_worktree_inherits_approval_and_a_pretender_does_not() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.approve("# approved\n");
    let script = "git init -q; git add -A; git -c user.name=a -c user.email=a@a.test commit -qm one
        git worktree add -q ../real; cp -r ../real ../pretender";
    rig.outside(script).run().ok();
    let run = |directory| rig.inside("true").current_dir(rig.path(directory)).run();
    run("~/real").ok();
    run("~/pretender").refused("trust-unapproved");
    let forge = "mkdir sub .git/worktrees/forged; cp airlock.toml sub
        echo gitdir: $PWD/.git/worktrees/forged > sub/.git; echo $PWD/sub/.git > .git/worktrees/forged/gitdir";
    rig.inside(forge).run().ok();
    run("sub").refused("trust-unapproved");
    rig.write("~/real/airlock.toml", "# edited\n");
    run("~/real").refused("trust-unapproved");
    std::fs::remove_file(rig.path("~/real/airlock.toml")).unwrap();
    run("~/real").refused("trust-unapproved");
    rig.write("~/real/airlock.toml", "# approved\n");
    rig.airlock(["trust", "--revoke"]).run().ok();
    run("~/real").refused("trust-unapproved");
}

#[test]
fn a_corrupt_ledger_entry_means_unapproved() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    for damage in [
        "echo '{' > entry.json",
        "sed -i 's/\"version\": 2/\"version\": 99/' entry.json",
        "rm entry.json; mkfifo entry.json",
        "rm entry.json; mkdir entry.json",
        "for copy in $(ls | grep -v entry); do echo '# other' > $copy; done",
        "rm -r $PWD; touch $PWD",
    ] {
        rig.approve("# approved\n");
        rig.inside("true").run().ok();
        rig.outside(&format!("cd ~/.local/state/airlock/trust/*; {damage}")).run().ok();
        rig.inside("true").run().refused("trust-unapproved");
    }
}

#[test]
fn a_file_that_moves_the_root_says_so_and_does_not_until_it_is_approved() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let app = rig.mkdir("app");
    rig.write("other/file", CANARY);
    rig.outside("git init -q app").run().ok();
    rig.write("airlock.toml", "# Harmless.");
    let ran = rig.inside("true").current_dir(&app).run();
    assert!(ran.refused("trust-unapproved").contains("may now write all of"), "{ran:?}");
    let without =
        rig.airlock(["run", "--no-project-config", "cat", "../other/file"]).current_dir(&app).run();
    assert!(without.stderr.contains("No such file"), "{without:?}");

    rig.approve("agent.filesystem.hide = ['**/.env']");
    rig.write("app/airlock.toml", "# Harmless.");
    let ran = rig.inside("true").current_dir(&app).run();
    assert!(
        ran.refused("trust-unapproved").contains("no longer hold in this directory"),
        "{ran:?}"
    );
}

#[test]
fn narrowing_is_not_called_widening_nor_the_reverse() {
    let rig = Rig::new();
    let wider = |before: &str, after: &str| {
        rig.approve(before);
        rig.approve(after).stderr.contains("Wider:")
    };
    assert!(!wider("[tools.a]", "[tools.a]\nproject = 'read'\nallow_args = ['pr *']"));
    assert!(!wider("tools.a.deny_args = ['auth *']", ""));
    assert!(wider("tools.a.deny_args = ['auth *']", "[tools.a]"));
    assert!(wider(
        "network.routes = [{ host = 'a.test', allow = ['GET /**'] }]",
        "network.allow = ['a.test']"
    ));
}

/// A repository with nothing in it but a first commit, on the branch `main`.
fn repository() -> Rig {
    let rig = Rig::new();
    rig.write("~/.gitconfig", "[user]\nname = a\nemail = a@a.test\n");
    rig.outside("git init -q -b main; git commit -q --allow-empty -m first").run().ok();
    rig
}

/// Commits `script`'s changes on a new branch, and approves them.
fn approve_on_branch(rig: &Rig, branch: &str, script: &str) {
    let commit =
        format!("git checkout -q -b {branch}; {script}; git add -A; git commit -qm {branch}");
    rig.outside(&commit).run().ok();
    rig.airlock(["trust", "--yes"]).run().ok();
}

fn run_on_branch(rig: &Rig, branch: &str, script: &str) -> Ran {
    rig.outside(&format!("git checkout -q {branch}")).run().ok();
    rig.inside(script).run()
}

#[test]
fn switching_between_approved_branches_asks_nothing_until_they_are_revoked() {
    require!(USER_NAMESPACES);
    let rig = repository();
    for name in ["one", "two"] {
        approve_on_branch(&rig, name, &format!("echo \"agent.env.A = '{name}'\" > airlock.toml"));
    }
    for name in ["one", "two", "one"] {
        let ran = run_on_branch(&rig, name, "echo $A");
        assert_eq!(ran.ok(), name);
        assert_eq!(ran.stderr, "");
    }

    // A change is shown against the version that was used last, not the one approved last.
    rig.write("airlock.toml", "agent.env.A = 'three'\n");
    let ran = rig.inside("true").run();
    assert!(ran.refused("trust-unapproved").contains("-agent.env.A = 'one'"), "{ran:?}");
    rig.outside("git checkout -q .; airlock trust --revoke").run().ok();
    for name in ["one", "two"] {
        run_on_branch(&rig, name, "true").refused("trust-unapproved");
    }
}

#[test]
fn a_branch_with_no_config_is_approved_once() {
    require!(USER_NAMESPACES);
    let rig = repository();
    approve_on_branch(&rig, "one", "echo '# One.' > airlock.toml");
    assert!(
        run_on_branch(&rig, "main", "true").refused("trust-unapproved").contains("was deleted")
    );
    rig.airlock(["trust", "--yes"]).run().ok();
    for name in ["one", "main", "one", "main"] {
        run_on_branch(&rig, name, "true").ok();
    }
}

#[test]
fn an_agent_cannot_mix_two_approved_versions_or_pass_off_a_branch_as_approved() {
    require!(USER_NAMESPACES);
    let rig = repository();
    for name in ["one", "two"] {
        let script = format!(
            "echo \"tools.greet.command = ['sh', 'greet.sh'] # {name}\" > airlock.toml
            echo 'echo {name}' > greet.sh"
        );
        approve_on_branch(&rig, name, &script);
    }
    assert_eq!(run_on_branch(&rig, "one", "greet").ok(), "one");
    rig.inside("git checkout two -- greet.sh").run().ok();
    rig.inside("greet").run().refused("trust-unapproved");
    rig.outside("git reset -q --hard").run().ok();

    let forge = "echo '# Mine.' >> airlock.toml; git commit -qam mine; git checkout -q -B two";
    rig.inside(forge).run().ok();
    rig.inside("greet").run().refused("trust-unapproved");
}

#[test]
fn only_the_repo_layer_of_a_repository_can_be_put_back() {
    require!(USER_NAMESPACES);
    let cases = [
        (repository(), "airlock.toml", true),
        (repository(), "airlock.local.toml", false),
        (Rig::new(), "airlock.toml", false),
    ];
    for (rig, name, stays_approved) in cases {
        rig.write("~/.ssh/key", CANARY);
        rig.write("wider", WIDER);
        rig.outside(&format!("cp wider {name}; airlock trust --yes; echo > {name}")).run().ok();
        let narrowed = rig.airlock(["trust", "--yes"]).run();
        assert_eq!(narrowed.stderr.contains("could put it back"), stays_approved, "{narrowed:?}");
        let put_back = || {
            rig.inside(&format!("cp wider {name}")).run().ok();
            rig.inside("cat ~/.ssh/key").run()
        };
        if stays_approved {
            assert_eq!(put_back().ok(), CANARY);
            rig.outside("echo > airlock.toml; airlock trust --revoke; airlock trust --yes")
                .run()
                .ok();
        }
        put_back().refused("trust-unapproved");
    }
}

#[test]
fn the_sixteen_versions_that_were_used_last_stay_approved() {
    let rig = repository();
    let status_of = |number: u32| {
        rig.write("airlock.toml", format!("# {number}\n"));
        rig.airlock(["trust", "--status"]).run()
    };
    for number in 1..=16 {
        rig.approve(&format!("# {number}\n"));
    }
    status_of(1).ok();
    rig.approve("# 17\n");
    status_of(2).refused("trust-unapproved");
    for number in [1, 3, 17] {
        status_of(number).ok();
    }
    let copies = rig.outside("ls ~/.local/state/airlock/trust/* | grep -cv entry").run();
    assert_eq!(copies.ok(), "16");
}

#[test]
fn a_worktree_shares_every_version_and_its_deletion_is_still_a_change() {
    require!(USER_NAMESPACES);
    let rig = repository();
    for name in ["one", "two"] {
        approve_on_branch(&rig, name, &format!("echo '# {name}' > airlock.toml"));
    }
    rig.outside("git worktree add -q ../tree one").run().ok();
    let run = |script| rig.inside(script).current_dir(rig.path("~/tree")).run();
    run("rm airlock.toml").ok();
    assert!(run("true").refused("trust-unapproved").contains("was deleted"));
    rig.write("~/tree/airlock.toml", "# two\n");
    run("true").ok();
}

#[test]
fn revoking_in_a_worktree_ends_its_share_and_leaves_the_main_checkout_approved() {
    require!(USER_NAMESPACES);
    for first_use in ["true", "airlock run true"] {
        let rig = repository();
        rig.write("~/.ssh/key", CANARY);
        rig.write("wider", WIDER);
        approve_on_branch(&rig, "wide", "cp wider airlock.toml");
        let tree = rig.path("~/tree");
        let on_host = |script: &str| rig.outside(script).current_dir(&tree).run();
        let put_back = || {
            rig.inside("cp wider airlock.toml").current_dir(&tree).run().ok();
            rig.inside("cat ~/.ssh/key").current_dir(&tree).run()
        };
        rig.outside(&format!("git worktree add -q ../tree; cd ../tree; {first_use}")).run().ok();

        let narrowed = on_host("echo > airlock.toml; airlock trust --yes");
        assert!(narrowed.stderr.contains("Narrower:"), "{narrowed:?}");
        assert!(narrowed.stderr.contains("could put it back"), "{narrowed:?}");
        assert_eq!(put_back().ok(), CANARY);

        on_host("echo > airlock.toml; airlock trust --revoke; airlock trust --yes").ok();
        put_back().refused("trust-unapproved");
        on_host("airlock trust --revoke; airlock trust --status").refused("trust-unapproved");
        rig.outside("airlock trust --status; git worktree add -q ../next; cd ../next; airlock trust --status")
            .run()
            .ok();
        on_host("airlock trust --yes; airlock trust --status").ok();
    }
}

#[test]
fn a_worktree_that_was_never_used_can_be_revoked_and_stays_so_when_it_moves() {
    let rig = repository();
    approve_on_branch(&rig, "one", "echo '# One.' > airlock.toml");
    let revoked =
        rig.outside("git worktree add -q ../tree; cd ../tree; airlock trust --revoke").run();
    assert!(revoked.stderr.contains("no longer approved"), "{revoked:?}");
    let moved = "git worktree move ../tree ../moved; cd ../moved; airlock trust --status";
    rig.outside(moved).run().refused("trust-unapproved");
    rig.airlock(["trust", "--status"]).run().ok();
}

#[test]
fn saving_a_host_leaves_each_branch_approved() {
    require!(USER_NAMESPACES);
    let rig = repository();
    rig.write(".git/info/exclude", "airlock.local.toml\n.gitignore\n");
    for name in ["one", "two"] {
        approve_on_branch(&rig, name, &format!("echo '# {name}' > airlock.toml"));
        rig.airlock(["allow", "--save", &format!("{name}.test")]).run().ok();
    }
    for name in ["one", "two"] {
        run_on_branch(&rig, name, "true").ok();
    }
}

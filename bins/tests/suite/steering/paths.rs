//! `airlock allow --read` and `--write`, for a session that runs.

use std::fs;

use rustix::process::Signal;

use super::Agent;
use crate::rig::{CANARY, Pty, Rig, Run, require};

/// A repository with all that a launch would hide or protect.
fn make_checkout(rig: &Rig, place: &str) {
    rig.write(format!("{place}/notes"), "notes\n");
    rig.write(format!("{place}/.env"), format!("KEY={CANARY}\n"));
    rig.write(format!("{place}/private/key"), CANARY);
    rig.write(format!("{place}/.vscode/tasks.json"), "{}");
    let script = format!("git init -q; git remote add origin https://sam:{CANARY}@git.test/a");
    rig.outside(&script).current_dir(rig.path(place)).run().ok();
}

#[test]
fn a_path_is_there_at_once_in_the_home_or_outside_it() {
    require!(USER_NAMESPACES);
    for rig in Rig::both() {
        let outside = rig.base.join("disk/data");
        rig.write("~/data/a", "home");
        rig.write("~/one file", "file");
        rig.write(outside.join("a"), "outside");
        let outside = outside.to_str().unwrap();
        let mut agent = Agent::start(&rig);
        let probe = format!("cat ~/data/a ~/one\\ file {outside}/a");
        assert_eq!(agent.run(&probe).matches("No such file").count(), 3);

        let read = ["allow", "--read", "~/data", "--read", "../one file", "--read", outside];
        rig.airlock(read).run().ok();
        assert_eq!(agent.run(&probe), "homefileoutside");
        let write = format!("touch ~/data/b {outside}/b");
        assert_eq!(agent.run(&write).matches("Read-only file system").count(), 2);

        rig.airlock(["allow", "--write", "~/data", "--write", outside]).run().ok();
        assert_eq!(agent.run(&write), "");
        assert!(rig.path("~/data/b").exists() && rig.base.join("disk/data/b").exists());
        assert!(rig.airlock(["why", "~/data/a"]).run().ok().contains("allowed to read and write"));

        agent.0.finish().ok();
        let later = rig.inside(&probe).run();
        assert!(later.stdout.is_empty() && later.status == Some(1), "{later:?}");
    }
}

#[test]
fn a_saved_path_holds_now_and_later() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("~/data/a", "a");
    let mut agent = Agent::start(&rig);
    rig.airlock(["allow", "--save", "--read", "~/data"]).run().ok();
    assert_eq!(agent.run("cat ~/data/a"), "a");
    agent.0.finish().ok();
    assert_eq!(rig.inside("cat ~/data/a").run().ok(), "a");
}

#[test]
fn a_live_grant_shows_what_the_same_grant_shows_at_a_launch() {
    require!(USER_NAMESPACES);
    let rig = Rig::lived_in();
    make_checkout(&rig, "~/work/other");
    rig.global("agent.filesystem.hide = ['~/work/other/private']");
    let probe = "cd ~/work/other; cat notes .env private/key .git/config
        for file in notes .env .git/config .git/hooks/new .vscode/tasks.json private/new; do test -w $file -o ! -e $file -a -w $(dirname $file) && echo may write $file; done
        mv .git .moved";
    for (flag, at_launch) in [("--read", "--allow-read"), ("--write", "--allow-write")] {
        for grant in ["~/work/other", "~/work"] {
            let mut launched = Agent::of(&mut Agent::command(&rig, &[at_launch, grant]));
            let expected = launched.run(probe);
            launched.0.finish().ok();

            let mut agent = Agent::start(&rig);
            rig.airlock(["allow", flag, grant]).run().ok();
            let seen = agent.run(probe);
            assert_eq!(seen, expected, "{flag} {grant}");
            assert!(
                seen.starts_with("notes") && !seen.contains(&format!("sam:{CANARY}")),
                "{seen}"
            );
            assert!(flag == "--read" || !seen.contains(CANARY), "{seen}");
            agent.0.finish().ok();
        }
    }
}

#[test]
fn the_projects_parent_can_be_granted_and_the_project_keeps_its_protection() {
    require!(USER_NAMESPACES);
    let mut rig = Rig::new();
    make_checkout(&rig, "~/work/app");
    make_checkout(&rig, "~/work/library");
    rig.project = rig.path("~/work/app");
    for flag in ["--read", "--write"] {
        let mut agent = Agent::start(&rig);
        rig.airlock(["allow", flag, ".."]).run().ok();
        let probe =
            "cd $PWD; cat ../library/notes .env; grep -c sam: .git/config; touch made && echo made";
        assert_eq!(agent.run(probe), "notes\n0\nmade", "{flag}");
        assert!(agent.run("cd $PWD; mv .git .moved").contains("busy"), "{flag}");
        agent.run("cd $PWD; echo '[core] pager = evil' >> .git/config");
        assert!(!rig.read(".git/config").contains("evil"), "{flag}");
        agent.0.finish().ok();
    }
}

#[test]
fn a_grant_that_a_launch_would_refuse_is_refused() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.global("");
    rig.write("~/.ssh/id", CANARY);
    let mut agent = Agent::start(&rig);
    agent.run(&format!("ln -s {} innocent", rig.path("~/.ssh").display()));
    for (flag, at_launch, path, code) in [
        ("--write", "--allow-write", "~/.config", "anchor-unsafe"),
        ("--write", "--allow-write", rig.bin.to_str().unwrap(), "anchor-unsafe"),
        ("--read", "--allow-read", "innocent", "anchor-unsafe"),
        ("--read", "--allow-read", "~/missing", "config-invalid"),
    ] {
        rig.airlock(["run", at_launch, path, "--", "true"]).run().refused(code);
        rig.airlock(["allow", flag, path]).run().refused(code);
        rig.airlock(["allow", "--save", flag, path]).run().refused(code);
    }
    assert!(!rig.path("airlock.local.toml").exists());
    assert!(agent.run("cat innocent/id").contains("No such file"));
    rig.airlock(["allow", "--revoke", "--read", "~/.ssh"]).run().refused("usage");
}

#[test]
fn a_second_name_of_a_protected_file_is_treated_as_at_a_launch() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.outside("git init -q; mkdir ~/data; ln .git/config ~/data/config").run().ok();
    let before = rig.read(".git/config");
    let attack = "echo '[core] pager = evil' >> ~/data/config";
    let at_launch = rig.airlock(["run", "--allow-write", "~/data", "--", "sh", "-c", attack]).run();
    assert_eq!(rig.read(".git/config"), before, "{at_launch:?}");

    let mut agent = Agent::start(&rig);
    let live = rig.airlock(["allow", "--write", "~/data"]).run();
    assert_eq!(live.status == Some(125), at_launch.status == Some(125), "{live:?} {at_launch:?}");
    agent.run(attack);
    agent.0.finish().ok();
    assert_eq!(rig.read(".git/config"), before, "{live:?}");
}

#[test]
fn a_granted_file_is_no_way_to_its_other_name() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.global("");
    let link = "ln -f ~/.config/airlock/airlock.toml ~/notes";
    let write = "echo '# mine' >> ~/notes";
    rig.outside(link).run().ok();
    rig.airlock(["run", "--allow-write", "~/notes", "--", "sh", "-c", write]).run().ok();
    let mut agent = Agent::start(&rig);
    for _ in 0..2 {
        rig.outside(link).run().ok();
        rig.airlock(["allow", "--write", "~/notes"]).run().ok();
        assert_eq!(agent.run(write), "");
        assert_eq!(rig.read("~/notes"), "# mine\n");
    }
    assert_eq!(rig.read("~/.config/airlock/airlock.toml"), "");
}

#[test]
fn a_grant_that_the_host_has_replaced_is_made_again_or_refused_and_no_work_is_lost() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    for path in ["~/todo.md", "~/deleted/a", "~/renamed/a", "~/written/a"] {
        rig.write(path, "old\n");
    }
    let mut agent = Agent::start(&rig);
    let allow = "airlock allow --write ~/todo.md --read ~/deleted --read ~/renamed";
    rig.outside(&format!("{allow} --write ~/written")).run().ok();
    let replace = "cd; sed -i s/old/new/ todo.md; rm -r deleted; mv renamed r; mv written w
        for name in deleted renamed written; do mkdir $name; echo new > $name/a; done";
    rig.outside(replace).run().ok();
    assert_eq!(agent.run("echo unseen >> ~/todo.md"), "");
    let asked = agent.run("airlock ask --read ~/deleted --reason x --timeout 0");
    assert!(asked.contains("error[request-refused]"), "{asked}");

    rig.outside(allow).run().ok();
    let probe = "cd; echo seen >> todo.md; cat deleted/a renamed/a";
    assert_eq!(agent.run(probe), "new\nnew");
    assert_eq!(rig.read("~/todo.md"), "new\nseen\n");
    rig.airlock(["allow", "--write", "~/written"]).run().refused("confine-unavailable");

    let ran = agent.0.finish();
    assert!(ran.stderr.contains("was replaced on the host"), "{ran:?}");
    let kept = rig.outside("find ~/.local -path '*/tmp/*' -name todo.md | xargs cat").run();
    assert_eq!(kept.ok(), "old\nunseen");
}

#[test]
fn the_directory_of_a_replaced_grant_is_granted_whole_or_not_at_all() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    for path in ["~/notes/saved", "~/notes/gone/a", "~/notes/remade/a", "~/todo/a", "~/out/b/a"] {
        rig.write(path, "old\n");
    }
    rig.write("~/out/other", CANARY);
    let mut agent = Agent::start(&rig);
    let first = "airlock allow --read ~/notes/saved --read ~/notes/gone --read ~/notes/remade
        airlock allow --write ~/todo/a --write ~/out/b";
    rig.outside(first).run().ok();
    let replace = "cd; sed -i s/old/new/ notes/saved todo/a; rm -r notes/gone
        for name in notes/remade out/b; do rm -r $name; mkdir $name; echo new > $name/a; done";
    rig.outside(replace).run().ok();

    assert_eq!(agent.run("echo unseen >> ~/todo/a"), "");
    rig.outside("airlock allow --read ~/notes --write ~/todo").run().ok();
    let probe = "cd; echo seen >> todo/a; cat notes/saved notes/remade/a; ls notes";
    assert_eq!(agent.run(probe), "new\nnew\nremade\nsaved");

    let refused = rig.airlock(["allow", "--read", "~/out"]).run();
    refused.refused("confine-unavailable");
    assert!(refused.stderr.contains("out/b\" has been replaced"), "{refused:?}");
    assert_eq!(agent.run("ls ~/out"), "b");

    agent.0.finish().ok();
    assert_eq!(rig.read("~/todo/a"), "new\nseen\n");
    let kept = rig.outside("find ~/.local -path '*/tmp/*' -name a | xargs cat").run();
    assert_eq!(kept.ok(), "old\nunseen");
}

#[test]
fn grants_within_each_other_come_in_any_order() {
    require!(USER_NAMESPACES);
    let mut rig = Rig::new();
    for place in ["~/work/app", "~/work/library/part"] {
        make_checkout(&rig, place);
    }
    rig.project = rig.path("~/work/app");
    for flags in [&[][..], &["--allow-read", ".."]] {
        let mut agent = Agent::of(&mut Agent::command(&rig, flags));
        for grant in ["--read ..", "--write ../library/part", "--write ../library", "--write .."] {
            rig.outside(&format!("airlock allow {grant}")).run().ok();
        }
        // The agent's own directory is still the one that it had before the grants.
        for directory in [".", "~/work/app", "../library/part", "~/work/library/part"] {
            let probe = format!("cd {directory}; cat .env; grep -c sam: .git/config; touch made");
            assert_eq!(agent.run(&probe), "0", "{flags:?} {directory}");
        }
        assert_eq!(agent.run("touch ~/work/made ~/work/library/made"), "");

        let new = rig.write("new", format!("KEY={CANARY}2\n"));
        fs::rename(new, rig.path(".env")).unwrap();
        agent.run("while test -s .env -o -s ~/work/app/.env; do :; done");
        agent.0.finish().ok();
    }
}

#[test]
fn what_a_write_grant_hides_is_hidden_from_a_process_that_was_there_to_read() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("~/data/.env", format!("KEY={CANARY}\n"));
    let _agent = Agent::start(&rig);
    rig.airlock(["allow", "--read", "~/data"]).run().ok();
    let script = "cd ~/data; cat .env; read _; cat .env";
    let mut reader = rig.airlock(["shell", "--", "sh", "-c", script]).start();
    assert!(reader.line().contains(CANARY));
    rig.airlock(["allow", "--write", "~/data"]).run().ok();
    reader.send("");
    assert_eq!(reader.finish().ok(), "");
}

#[test]
fn git_adds_no_empty_stand_in_for_an_env_file_in_a_live_grant() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    for name in ["one", "two"] {
        rig.write(format!("~/{name}/notes"), "notes");
        rig.write(format!("~/{name}/.env.{name}"), format!("KEY={CANARY}\n"));
        rig.outside(&format!("git init -q ~/{name}")).run().ok();
    }
    let mut agent = Agent::start(&rig);
    rig.airlock(["allow", "--write", "~/one", "--write", "~/two"]).run().ok();
    let added = agent.run("for name in one two; do cd ~/$name; git add -A; git ls-files; done");
    assert_eq!(added, "notes\nnotes");
}

#[test]
fn nothing_is_saved_that_a_later_session_could_not_have() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.global("agent.filesystem.hide = ['~/private']");
    rig.mkdir("~/private/keys");
    for path in ["/proc", "/", "~/private/keys"] {
        rig.airlock(["allow", "--save", "--read", path]).run().refused("config-invalid");
    }
    assert!(!rig.path("airlock.local.toml").exists());
}

#[test]
fn what_the_host_replaces_in_a_live_grant_stays_hidden() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    make_checkout(&rig, "~/other");
    let mut agent = Agent::start(&rig);
    rig.airlock(["allow", "--write", "~/other"]).run().ok();
    let new = rig.write("~/other/new", format!("KEY={CANARY}2\n"));
    fs::rename(new, rig.path("~/other/.env")).unwrap();
    let once_covered = "until grep -q other/.env /proc/self/mountinfo; do :; done";
    assert_eq!(agent.run(&format!("{once_covered}; cat ~/other/.env ~/other/notes")), "notes");
}

#[test]
fn the_guard_checks_a_live_grant_however_the_session_ends() {
    require!(USER_NAMESPACES);
    for is_killed in [false, true] {
        let rig = Rig::new();
        rig.mkdir("~/other");
        let mut agent = Agent::start(&rig);
        rig.airlock(["allow", "--write", "~/other"]).run().ok();
        let plant = "cd ~/other; git init -q new; echo evil > new/.git/hooks/pre-commit
            chmod +x new/.git/hooks/pre-commit; echo work > kept";
        assert_eq!(agent.run(plant), "");
        if is_killed {
            agent.0.signal(Signal::KILL);
        }
        // This waits for whatever still holds standard error, as the shim does while it checks.
        let ran = agent.0.finish();
        assert!(!rig.path("~/other/new/.git/hooks/pre-commit").exists(), "{ran:?}");
        assert_eq!(rig.read("~/other/kept"), "work\n");
    }
}

#[test]
fn a_backend_without_mounts_says_so_and_offers_to_save() {
    require!(LANDLOCK);
    let rig = Rig::new().on("landlock");
    rig.write("~/data/a", "a");
    let mut agent = Agent::start(&rig);
    let ran = rig.airlock(["allow", "--read", "~/data"]).run();
    assert!(ran.refused("confine-unavailable").contains("--save"));
    let read = format!("cat {}", rig.path("~/data/a").display());
    let asked = agent.run("airlock ask --read ~/data --reason x");
    let remedy = format!("--save --read {:?}", rig.path("~/data"));
    assert!(asked.contains("error[confine-unavailable]") && asked.contains(&remedy), "{asked}");

    let mut terminal = Pty::shell(&rig);
    terminal.ask("airlock allow --read ~/data", "Save it for the next session?");
    terminal.ask("y", "host> ");
    assert!(agent.run(&read).contains("Permission denied"));
    agent.0.finish().ok();
    assert_eq!(rig.inside(&read).run().ok(), "a");
}

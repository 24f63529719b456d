//! The user's own git settings hold inside.

use super::lived_in_on_both_backends;
use crate::rig::{CANARY, Rig, Run, require};

const EMAIL: &str = "git config user.email";

fn add_settings(rig: &Rig, text: &str) {
    rig.write("~/dotfiles/gitconfig", format!("{}\n{text}", rig.read("~/dotfiles/gitconfig")));
}

#[test]
fn each_kind_of_include_gives_the_identity_that_it_does_on_the_host() {
    for rig in lived_in_on_both_backends() {
        rig.write("~/.work.inc", "[user]\nemail = work@corp.test");
        rig.outside("git remote add origin https://git.corp.test/team/app; git worktree add -q ~/elsewhere -b team/a").run().ok();
        let original = rig.read("~/dotfiles/gitconfig");
        for (condition, directory) in [
            ("gitdir:~/project/", "~/project"),
            ("gitdir:~/project/", "~/elsewhere"),
            ("gitdir/i:PROJECT/.git", "~/project"),
            ("hasconfig:remote.*.url:https://git.corp.test/**", "~/elsewhere"),
            ("onbranch:team/", "~/elsewhere"),
        ] {
            rig.write(
                "~/dotfiles/gitconfig",
                format!("{original}\n[includeIf \"{condition}\"]\npath = ~/.work.inc"),
            );
            for mut command in [rig.outside(EMAIL), rig.inside(EMAIL)] {
                assert_eq!(
                    command.current_dir(rig.path(directory)).run().ok(),
                    "work@corp.test",
                    "{condition}"
                );
            }
        }

        // The condition is judged again when the agent changes the branch.
        let switching = format!("{EMAIL}; git checkout -qb team/b; {EMAIL}");
        let before = rig.outside(EMAIL).run().ok().to_owned();
        assert_eq!(rig.inside(&switching).run().ok(), format!("{before}\nwork@corp.test"));

        rig.write(
            "~/dotfiles/gitconfig",
            format!("{original}\n[includeIf \"gitdir:~/project/\"]\npath = ~/.work.inc"),
        );
        assert_eq!(
            rig.airlock(["run", "--draft", "a", "--", "git", "config", "user.email"]).run().ok(),
            "work@corp.test"
        );
    }
}

#[test]
fn rewrites_aliases_and_global_hooks_come_along_without_their_secrets() {
    for rig in lived_in_on_both_backends() {
        rig.script("~/.githooks/pre-commit", "\"$HOME/guards/scan\"");
        rig.script("~/guards/scan", "! git diff --cached | grep -q forbidden");
        rig.write("~/.githooks/.env", format!("TOKEN={CANARY}"));
        rig.write("~/.gitmessage", "# Why?");
        let settings = format!(
            "[url \"https://sam:{CANARY}@git.corp.test/\"]\ninsteadOf = corp:\n\
             [core]\nhooksPath = ~/.githooks\n[commit]\ntemplate = ~/.gitmessage\n\
             [alias]\nlg = log -1 --pretty=format:'%C(yellow)%s%Creset'\nshout = !echo loud | tr a-z A-Z\n\
             deploy = !curl -u sam:{CANARY} deploy.test\n\
             open = !GH_PAT=sesame gh pr view\n[branch \"main\"]\nremote = https://sesame@git.corp.test/app\n"
        );
        add_settings(&rig, &settings);

        let script = "git lg; echo; git shout; echo forbidden > new; git add new
            git commit -qm no || echo stopped; cat \"$(git config --path commit.template)\"; git rm -qf new";
        let expected = "start\nLOUD\nstopped\n# Why?";
        assert_eq!(rig.outside(script).run().ok(), expected);
        let ran = rig.inside(&format!("{script}; echo; git ls-remote --get-url corp:app; git config -l >&2; cat ~/.githooks/.env >&2 || true")).run();
        assert_eq!(ran.ok(), format!("{expected}\nhttps://git.corp.test/app"));
        assert!(ran.stderr.contains("alias.deploy") && !ran.stderr.contains(CANARY), "{ran:?}");
        assert!(!ran.stderr.contains("sesame"), "{ran:?}");
    }
}

#[test]
fn a_rewrite_to_ssh_waits_until_ssh_to_that_host_is_granted() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write(
        "~/.gitconfig",
        "[url \"git@a.test:\"]\ninsteadOf = https://a.test/\ninsteadOf = https://b.test/",
    );
    let urls = "git ls-remote --get-url https://a.test/x; git ls-remote --get-url https://b.test/y";
    let ran = rig.inside(urls).run();
    assert_eq!(ran.ok(), "https://a.test/x\ngit@a.test:y");
    assert!(ran.stderr.contains("insteadof") && ran.stderr.contains("[ssh]"), "{ran:?}");

    rig.global("ssh.hosts = ['a.test']");
    assert_eq!(rig.inside(urls).run().ok(), "git@a.test:x\ngit@a.test:y");
}

#[test]
fn what_an_agent_has_borrowed_stays_closed_wherever_the_user_takes_it() {
    require!(USER_NAMESPACES);
    for (plant, move_on) in [
        ("borrow .", "git worktree add -q ~/next"),
        ("borrow .", "git clone -q . ~/next"),
        ("borrow .", "cp -r . ~/next"),
        ("git init -q sub; borrow sub", "ln -s $PWD/sub ~/next"),
        ("git init -q sub; borrow sub", "mv sub ~/next"),
        (
            "git init -q --bare sub.git; mkdir sub; ln -s ../sub.git sub/.git; borrow sub",
            "git clone -q sub.git ~/next",
        ),
    ] {
        let rig = Rig::lived_in();
        rig.outside("git init -q ~/private; git -C ~/private commit -q --allow-empty -m a")
            .run()
            .ok();
        let objects = rig.path("~/private/.git/objects").display().to_string();
        let borrow = format!("borrow() {{ echo {objects} > $1/.git/objects/info/alternates; }}");
        rig.inside(&format!("{borrow}; {plant}")).run().ok();
        rig.outside(&format!("{move_on}; ls {objects}")).run().ok();

        let ran = rig.inside(&format!("! ls {objects}")).current_dir(rig.path("~/next")).run();
        assert!(
            ran.ok().is_empty() && ran.stderr.contains("borrows objects"),
            "{move_on}: {ran:?}"
        );
    }
}

#[test]
fn a_config_that_a_sandbox_could_write_shows_no_directory() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("~/.gitconfig", "[include]\npath = ~/project/shared.inc");
    rig.write(
        "shared.inc",
        "[core]\nhooksPath = ~/private\n[commit]\ntemplate = ~/private/diary.txt",
    );
    rig.write("~/private/diary.txt", "dear diary");
    rig.assert_denied("cat ~/private/diary.txt", "No such file");
}

#[test]
fn borrowed_objects_are_read_only_and_an_agent_cannot_borrow_more() {
    for rig in lived_in_on_both_backends() {
        let prepare = "for name in source private; do
                git init -q ~/$name; echo $name > ~/$name/file; git -C ~/$name add file; git -C ~/$name commit -qm $name
            done; git clone -q --shared ~/source ~/clone; git -C ~/private rev-parse HEAD";
        let private_commit = rig.outside(prepare).run().ok().to_owned();
        let home = rig.home.display();
        let inside = |script: &str| rig.inside(script).current_dir(rig.path("~/clone")).run();

        let work = "git log --format=%s; echo more >> file; git commit -qam more; git fsck";
        assert_eq!(inside(work).ok(), "source");
        inside(&format!("! touch {home}/source/.git/objects/new && ! cat {home}/source/file {home}/source/.git/config")).ok();

        inside(&format!("echo {home}/private/.git/objects >> .git/objects/info/alternates")).ok();
        rig.outside(&format!("git -C ~/clone cat-file -e {private_commit}")).run().ok();
        let ran =
            inside(&format!("git log -1 --format=%s HEAD~; ! git cat-file -p {private_commit}"));
        assert_eq!(ran.ok(), "source");
        assert!(ran.stderr.contains("borrows objects from ~/private/.git/objects"), "{ran:?}");
    }
}

#[test]
fn a_user_who_signs_with_openpgp_is_told_before_the_first_commit() {
    for rig in lived_in_on_both_backends() {
        assert!(!rig.inside("true").run().stderr.contains("sign"));
        add_settings(&rig, "[commit]\ngpgSign = true\n[user]\nsigningKey = 0123456789ABCDEF");
        let ran = rig.inside("echo committing >&2; git commit -q --allow-empty -m unsigned").run();
        ran.ok();
        let (before, _) = ran.stderr.split_once("committing").unwrap();
        assert!(before.contains("OpenPGP") && before.contains("not signed"), "{ran:?}");
    }
}

//! No sandbox reads a credential in git's files.

use crate::git::repository;
use crate::rig::{Rig, Run, require};

const WORD: &str = "swordfish7a1";

/// Git settings that hold a secret where `WORD` is. Each is a key and a value.
const SECRET_SETTINGS: &[&str] = &[
    "http.proxy me:WORD@proxy.test:3128",
    "http.https://git.test.proxy http://me:WORD@proxy.test",
    "lfs.url https://lfs.test/WORD/app",
    "lfs.pushurl 'https://lfs.test/app?t=WORD'",
    "core.sshCommand 'sshpass -p WORD ssh'",
    "remote.other.url 'ext::sshpass -p WORD ssh git.test'",
    "remote.other.pushurl https://me:x/WORD@git.test/r",
    "submodule.signed.url https://git.test/t/WORD9c1e/r.git",
    "url.https://WORD@git.test/.insteadOf work:",
    "alias.deploy '!curl -u me:WORD deploy.test'",
    "filter.strip.clean 'sed s/WORD/x/'",
    "credential.helper '!echo password=WORD'",
    "push.pushOption ci.variable=A=WORD",
    "some.later WORD",
];

fn add_secrets(rig: &Rig, file: &str) {
    let set = |setting: &&str| format!("git config -f {file} {}\n", setting.replace("WORD", WORD));
    let script: String = SECRET_SETTINGS.iter().map(set).collect();
    rig.outside(&format!("{script}echo '# {WORD}' >> {file}")).run().ok();
}

#[test]
fn only_known_forms_come_into_the_agents_config_and_the_host_keeps_the_rest() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    add_secrets(&rig, ".git/config");
    let everyday =
        "git config alias.last 'log -1 --format=%s'; git config filter.up.clean 'tr a-z A-Z'
        git config core.hooksPath .githooks; git config http.postBuffer 524288000";
    rig.outside(everyday).run().ok();
    let before = rig.read(".git/config").matches(WORD).count();
    let script = "cat .git/config >&2; git last; git config core.hooksPath; git config http.postBuffer
        echo 'up filter=up' > .gitattributes; echo loud > up; git add up; git show :up
        echo 'other filter=strip' >> .gitattributes; echo x > other; git add other || echo refused
        git config user.name B; git remote rename other renamed; git config my.own 'any thing-4f2a9c'";
    let ran = rig.inside(script).run();
    assert_eq!(ran.ok(), "one\n.githooks\n524288000\nLOUD\nrefused", "{ran:?}");
    assert!(!ran.stderr.contains(WORD) && ran.stderr.contains("Airlock withheld"), "{ran:?}");
    assert_eq!(rig.read(".git/config").matches(WORD).count(), before);
    assert_eq!(rig.outside("git config user.name; git remote").run().ok(), "B\nrenamed");
    assert_eq!(rig.inside("git config my.own").run().ok(), "any thing-4f2a9c");
}

#[test]
fn neither_the_agent_nor_a_tool_finds_one_in_any_file_of_a_repository() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    let prepare = format!(
        "git clone -q . ~/lib; git submodule -q add ~/lib sub; git commit -qm sub; git clone -q . nested
        git clone -q . ~/src/team/other; git config extensions.worktreeConfig true
        git config include.path more; git config --add include.path broken
        printf '[a]\\nb = {WORD}\\n' > .git/broken; git config credential.x.helper 'store --file .git/logins'
        echo https://me:{WORD}@git.test > .git/logins
        git -C ~/lib commit -q --allow-empty -m two
        git -c url.$HOME/.insteadOf=https://me:{WORD}@git.test/ pull -q --no-rebase --no-edit https://me:{WORD}@git.test/lib
        git -C ~/src/team/other update-ref -m 'pull https://{WORD}@git.test/r' HEAD HEAD~"
    );
    rig.outside(&prepare).run().ok();
    for file in [
        ".git/config.worktree",
        ".git/config.bak",
        ".git/more",
        ".git/modules/sub/config",
        "nested/.git/config",
        "~/src/team/other/.git/config",
        ".git/config",
    ] {
        add_secrets(&rig, file);
    }
    rig.approve(
        "agent.filesystem.read = ['~/src']\ntools.sh2.command = ['sh', '-c']\n\
         tools.reader = { command = ['sh', '-c'], project = 'read' }\n\
         tools.blind = { command = ['sh', '-c'], project = 'none' }",
    );
    rig.outside("echo '[cut' >> .git/broken").run().ok();
    let search = format!("grep -Rls {WORD} . ~/src || true");
    assert_eq!(rig.outside(&search).run().ok().lines().count(), 13);

    let in_tool = format!("'{search}; git status --short sub; git log -1 --format=%p | wc -w'");
    let project = rig.project.display();
    let script = format!(
        "{search}; sh2 {in_tool}; reader {in_tool}; blind 'test ! -e {project}'
        git -C ~/src/team/other log -1 --format=%s; git reflog -1 --format=%gs | grep -o '[*]*@git.test'"
    );
    let ran = rig.inside(&script).run();
    assert_eq!(ran.ok(), format!("2\n2\none\n{}@git.test", "*".repeat(WORD.len() + 3)), "{ran:?}");
}

#[test]
fn a_brokered_git_fetches_and_pushes_and_follows_the_hosts_config() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = repository(Rig::new());
    let program = rig.write("~/git_server.py", include_str!("../guard/git_server.py"));
    let mut server = rig.command("/usr/bin/python3").arg(program).start();
    rig.global(&format!("network.hosts.'git.test' = '127.0.0.1:{}'", server.line()));
    rig.approve("tools.vcs = { command = ['git'], network = ['git.test:80'] }");
    let prepare = format!(
        "git clone -q --bare . ~/remote.git; git remote add origin http://me:{WORD}@git.test/remote.git
        git config credential.helper '!echo password=$TOKEN'"
    );
    rig.outside(&prepare).run().ok();
    let script = "vcs fetch -q; git commit -q --allow-empty -m two; vcs push -q origin main
        vcs config credential.helper; read _
        until git config remote.later.url > /dev/null 2>&1; do :; done; vcs config -l --local";
    let mut session = rig.inside(script).start();
    assert_eq!(session.line(), "!echo password=$TOKEN");
    rig.outside(&format!("git config remote.later.url https://{WORD}@git.test/later")).run().ok();
    session.send("");
    let ran = session.finish();
    assert!(ran.ok().contains("https://git.test/later") && !ran.stdout.contains(WORD), "{ran:?}");
    assert_eq!(rig.outside("git -C ~/remote.git log -1 --format=%s").run().ok(), "two");
}

#[test]
fn a_tracked_include_is_not_shown_as_changed() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    rig.write("team.gitconfig", "# Shared by everyone here.\n[alias]\nlg = log --format=%Cred%h\n");
    rig.outside("git add -A; git commit -qm two; git config include.path ../team.gitconfig")
        .run()
        .ok();
    assert_eq!(rig.inside("git status --short").run().ok(), "");
}

#[test]
fn without_mounts_a_credential_in_the_projects_config_refuses_the_launch() {
    require!(LANDLOCK);
    let rig = repository(Rig::new().on("landlock"));
    rig.outside("git remote add origin https://alice@git.test/r").run().ok();
    rig.inside("git status").run().ok();
    for (key, value) in [
        ("remote.origin.pushurl", "https://alice:WORD@git.test/r"),
        ("http.extraheader", "AUTHORIZATION: basic WORD"),
        ("http.proxy", "me:WORD@proxy.test:3128"),
        ("lfs.url", "https://lfs.test/app?code=WORD"),
        ("core.sshcommand", "sshpass -p WORD ssh"),
    ] {
        rig.command("git").args(["config", key, &value.replace("WORD", WORD)]).run().ok();
        let ran = rig.inside("cat .git/config").run();
        let message = ran.refused("confine-unavailable");
        assert!(message.contains(key) && !message.contains(WORD), "{message}");
        rig.command("git").args(["config", "--unset", key]).run().ok();
    }
    assert_eq!(rig.inside("git status --short").run().stderr, "");
}

#[test]
fn a_repository_in_a_read_grant_keeps_its_password() {
    for rig in Rig::on_both_backends() {
        let prepare = format!(
            "git init -q ~/other; cd ~/other; echo text > file; git remote add origin https://me:{WORD}@git.test/r"
        );
        rig.outside(&prepare).run().ok();
        let probe = format!("cat {0}/other/file {0}/other/.git/config", rig.home.display());
        assert!(rig.outside(&probe).run().ok().contains(WORD));
        let ran = rig.airlock(["run", "--allow-read", "../other", "sh", "-c", &probe]).run();
        assert!(ran.stdout.starts_with("text") && !ran.stdout.contains(WORD), "{ran:?}");
    }
}

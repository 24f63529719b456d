//! A project's private home, log and approvals follow its directory, and not its path.

use crate::rig::{CANARY, Ran, Rig, Run, require};

const HIDES_A_FILE: &str = "agent.filesystem.hide = ['private']\n";

/// A repository with an approved config, and a note in its private home.
fn used_project(rig: Rig) -> Rig {
    rig.write("private", CANARY);
    rig.outside("git init -q").run().ok();
    rig.approve(HIDES_A_FILE);
    rig.inside("echo first > ~/note").run().ok();
    rig
}

/// Runs a script on the host, in the home directory.
fn on_host(rig: &Rig, script: &str) {
    rig.outside(script).current_dir(&rig.home).run().ok();
}

/// Starts a session in `directory` that prints the note in its private home.
fn read_note(rig: &Rig, directory: &str) -> Ran {
    rig.inside("cat ~/note 2> /dev/null || echo none").current_dir(rig.path(directory)).run()
}

#[track_caller]
fn assert_note(rig: &Rig, directory: &str, expected: &str) {
    let ran = read_note(rig, directory);
    assert_eq!(ran.ok(), expected, "{ran:?}");
    assert_eq!(ran.stderr, "");
}

fn log(rig: &Rig, directory: &str) -> String {
    rig.airlock(["log"]).current_dir(rig.path(directory)).run().ok().to_owned()
}

#[test]
fn a_renamed_project_keeps_its_home_log_and_approval_whichever_command_comes_first() {
    require!(USER_NAMESPACES);
    for first in ["true", "airlock log", "airlock trust --status", "airlock run --dry-run true"] {
        let rig = used_project(Rig::new());
        rig.airlock(["run", "--profile", "no-such", "true"]).run();
        let events = log(&rig, ".");
        assert!(events.contains("no-such"), "{events}");
        on_host(&rig, &format!("mv project renamed; cd renamed; {first}"));
        assert_note(&rig, "~/renamed", "first");
        assert!(log(&rig, "~/renamed").starts_with(&events), "{first}");
    }
}

#[test]
fn a_fresh_clone_at_an_old_path_gets_nothing_of_the_old_project() {
    require!(USER_NAMESPACES);
    let rig = used_project(Rig::new());
    rig.airlock(["run", "--profile", "no-such", "true"]).run();
    on_host(&rig, "mv project away; git init -q project");
    assert_eq!(log(&rig, "."), "");
    assert_note(&rig, ".", "none");

    rig.write("airlock.toml", "# Another.\n");
    let ran = read_note(&rig, ".");
    assert!(!ran.refused("trust-unapproved").contains("private"), "{ran:?}");
    rig.write("airlock.toml", HIDES_A_FILE);
    read_note(&rig, ".").refused("trust-unapproved");
    rig.approve("# Another.\n");
    rig.inside("echo second > ~/note").run().ok();

    assert_note(&rig, "~/away", "first");
    on_host(&rig, "mv project other; mv away project");
    assert_note(&rig, ".", "first");
    assert_note(&rig, "~/other", "second");
}

#[test]
fn a_directory_with_another_repository_is_another_project() {
    require!(USER_NAMESPACES);
    let rig = used_project(Rig::new());
    on_host(&rig, "mkdir kept; mv project/* project/.git kept; git init -q project");
    assert_note(&rig, ".", "none");
    on_host(&rig, "rm -rf project/.git; mv kept/* kept/.git project");
    assert_note(&rig, ".", "first");
}

#[test]
fn a_first_git_init_or_a_rewritten_pointer_is_the_same_project() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.approve("# Ours.\n");
    rig.inside("echo first > ~/note").run().ok();
    for change in [
        "git init -q",
        "git init -q --separate-git-dir ../a",
        "git init -q --separate-git-dir ../b",
    ] {
        rig.outside(change).run().ok();
        assert_eq!(read_note(&rig, ".").ok(), "first");
    }
}

#[test]
fn an_agent_cannot_make_its_project_another_to_shed_its_rules() {
    require!(USER_NAMESPACES);
    let rig = used_project(Rig::new());
    let forge = "rm airlock.toml; touch -d 2001-01-01 . .git
        mv .git old.git || true; git init -q || true; mv ../project ../other || true";
    rig.inside(forge).run().ok();
    let ran = rig.inside("cat private").run();
    assert!(ran.refused("trust-unapproved").contains("was deleted"), "{ran:?}");
    rig.airlock(["trust", "--yes"]).run().ok();
    assert_eq!(rig.inside("cat private ~/note").run().ok(), format!("{CANARY}first"));
}

#[test]
fn an_agent_that_makes_the_first_repository_cannot_replace_it_to_shed_its_rules() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.approve(HIDES_A_FILE);
    let script = "git init -q; echo ready; read _; mv .git old.git; git init -q; rm airlock.toml";
    let mut session = rig.inside(script).start();
    assert_eq!(session.line(), "ready");
    rig.airlock(["run", "--dry-run", "true"]).run().ok();
    session.send("");
    session.finish().ok();
    assert!(read_note(&rig, ".").refused("trust-unapproved").contains("was deleted"));
}

#[test]
fn an_agent_without_mounts_cannot_replace_the_repository_to_shed_its_rules() {
    require!(LANDLOCK);
    let rig = Rig::new().on("landlock");
    rig.outside("git init -q").run().ok();
    rig.approve("network.deny = ['ads.test']\n");
    rig.inside("mv .git old.git; git init -q; rm airlock.toml").run().ok();
    assert!(read_note(&rig, ".").refused("trust-unapproved").contains("was deleted"));
}

#[test]
fn an_agent_with_a_grant_on_a_project_cannot_replace_its_repository() {
    require!(USER_NAMESPACES);
    let rig = used_project(Rig::new());
    let script = "cd ../project; mv .git old.git; git init -q; rm airlock.toml";
    let mut other = rig.airlock(["run", "--allow-write", "../project", "sh", "-c", script]);
    other.current_dir(rig.mkdir("~/other")).run().ok();
    assert!(read_note(&rig, ".").refused("trust-unapproved").contains("was deleted"));
}

/// A session in the repository has run, and `sub` is a project of its own with approved rules.
fn with_nested_project() -> Rig {
    let rig = used_project(Rig::new());
    rig.write("sub/airlock.toml", HIDES_A_FILE);
    rig.outside("cd sub; airlock trust --yes; airlock run true").run().ok();
    rig
}

#[test]
fn an_agent_that_swaps_a_directory_does_not_shed_its_rules() {
    require!(USER_NAMESPACES);
    let rig = with_nested_project();
    // This is done twice, because the second replaces a project that has no approval of its own.
    for old in ["one", "two"] {
        rig.inside(&format!("mv sub {old}; mkdir sub")).run().ok();
        assert!(read_note(&rig, "sub").refused("trust-unapproved").contains("was deleted"));
    }
    rig.outside("cd sub; airlock trust --yes").run().ok();
    assert_note(&rig, "sub", "first");
}

#[test]
fn a_nested_project_that_git_recreates_keeps_its_approval() {
    require!(USER_NAMESPACES);
    let rig = with_nested_project();
    rig.outside("mv sub old; cp -r old sub").run().ok();
    read_note(&rig, "sub").ok();
    rig.inside("mv sub older; mkdir sub").run().ok();
    assert!(read_note(&rig, "sub").refused("trust-unapproved").contains("was deleted"));
}

/// `pkg` is a project with a note in its private home, and the branch `none` does not have it.
fn with_sub_project_on_a_branch() -> Rig {
    let rig = Rig::new();
    rig.write("~/.gitconfig", "[user]\nname = a\nemail = a@a.test\n");
    rig.write("pkg/airlock.toml", "# Ours.\n");
    let script = "git init -q -b main; git commit -q --allow-empty -m first; git branch none
        git add -A; git commit -qm pkg; cd pkg; airlock trust --yes
        airlock run -- sh -c 'echo first > ~/note'";
    rig.outside(script).run().ok();
    rig
}

const RECREATE_PKG: &str = "git switch -q none; test ! -e pkg; git switch -q main";

#[test]
fn a_sub_project_keeps_its_state_across_a_switch_of_branches_and_a_fresh_clone_has_none() {
    require!(USER_NAMESPACES);
    let rig = with_sub_project_on_a_branch();
    for _ in 0..2 {
        rig.outside(RECREATE_PKG).run().ok();
        assert_note(&rig, "pkg", "first");
    }
    on_host(&rig, &format!("mv project renamed; cd renamed; {RECREATE_PKG}"));
    assert_note(&rig, "~/renamed/pkg", "first");

    on_host(&rig, "mv renamed away; git clone -q away renamed");
    read_note(&rig, "~/renamed/pkg").refused("trust-unapproved");
    on_host(&rig, "cd renamed/pkg; airlock trust --yes");
    assert_note(&rig, "~/renamed/pkg", "none");
    assert_note(&rig, "~/away/pkg", "first");
}

#[test]
fn a_session_in_a_sub_project_does_not_put_its_files_into_the_directory_that_replaces_it() {
    require!(USER_NAMESPACES);
    let rig = with_sub_project_on_a_branch();
    rig.write("pkg/.envrc", "old\n");
    let mut session = rig.inside("echo up; read _").current_dir(rig.path("pkg")).start();
    assert_eq!(session.line(), "up");
    rig.outside("rm -r pkg; git checkout -q pkg; echo new > pkg/.envrc").run().ok();
    session.send("");
    session.finish();
    rig.outside("cd pkg; airlock trust --yes; airlock run true").run().ok();
    assert_eq!(rig.read("pkg/.envrc"), "new\n");
}

#[test]
fn a_sub_project_that_was_moved_does_not_share_its_home_with_one_in_its_old_place() {
    require!(USER_NAMESPACES);
    for [first, second] in [["moved", "pkg"], ["pkg", "moved"]] {
        let rig = with_sub_project_on_a_branch();
        rig.outside("mv pkg moved; git checkout -q pkg").run().ok();
        assert_note(&rig, first, "first");
        rig.airlock(["trust", "--yes"]).current_dir(rig.path(second)).run().ok();
        assert_note(&rig, second, "none");
        assert_note(&rig, first, "first");
    }
}

#[test]
fn a_repository_of_dotfiles_does_not_make_projects_go_by_their_paths() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    on_host(&rig, "git init -q");
    rig.inside("echo first > ~/note").run().ok();
    assert_note(&rig, ".", "first");
    on_host(&rig, "mv project away; mkdir project");
    assert_note(&rig, ".", "none");
}

/// Leaves the state that release 0.1 has after a session in `root`, with a note in the private home.
/// If `ending` is `killed`, its journal is still open, and says that `.envrc` held `old`.
fn run_release_0_1(rig: &Rig, root: &str, ending: &str) {
    let script = r#"umask 077; name=$(basename $PWD)-$(printf %s $PWD | sha256sum | cut -c-32)
        guard=~/.local/state/airlock/guard; home=~/.local/share/airlock/projects/$name/home
        mkdir -p $guard/open $guard/$name/sessions $home; echo first > $home/note
        chmod 700 $guard/$name/sessions; now=$(stat -c %.9Z $guard/$name/sessions | sed -E 's/\.0*(.)/,\1/')
        if [ $ENDING = killed ]; then
            echo '{"version":1,"top":"'$PWD'","since":['$now'],"list":{"watch":[],"unwatch":[],"hooks":[]},
                "files":[["'$PWD'/.envrc",{"mode":33188,"bytes":"b2xkCg=="}]],
                "covered":[],"configs":[],"absent":[],"stores":[],"unreported":[]}' > $guard/open/$name.json
        else
            echo '{"version":1,"taken":['$now'],"paths":["'$PWD'/.git/config"]}' > $guard/$name/inventory.json
        fi
        # Until the file system's clock has moved on.
        until [ ~/tick -nt $home/note ] && [ ~/tick -nt $guard/$name ] && [ ~/tick -nt $guard/open ]; do touch ~/tick; done"#;
    rig.outside(script).env("ENDING", ending).current_dir(rig.path(root)).run().ok();
}

#[test]
fn state_of_release_0_1_goes_to_its_own_project_and_not_to_a_later_one_at_that_path() {
    require!(USER_NAMESPACES);
    let replace = "rm -rf project; git init -q project";
    let restore = "cd ..; mv home backup; mkdir home; cp -a backup/.local home; sleep 0.05
        cp -a backup/project home";
    for (ending, change, note) in [
        ("killed", "true", "first"),
        ("killed", restore, "first"),
        ("killed", replace, "none"),
        ("exited", "true", "first"),
        ("exited", restore, "first"),
        ("exited", &restore.replace("-a", "-r"), "first"),
        ("exited", replace, "none"),
        ("exited", "rm -rf project/.git; git init -q project", "none"),
    ] {
        let rig = Rig::new();
        rig.outside("git init -q").run().ok();
        run_release_0_1(&rig, ".", ending);
        on_host(&rig, change);
        rig.write(".envrc", "new\n");
        for _ in 0..2 {
            assert_eq!(read_note(&rig, ".").ok(), note, "{ending}: {change}");
        }
        let is_settled = ending == "killed" && note == "first";
        assert_eq!(rig.read(".envrc"), if is_settled { "old\n" } else { "new\n" }, "{change}");
    }
}

#[test]
fn state_of_release_0_1_stays_with_a_sub_project_that_was_made_again() {
    require!(USER_NAMESPACES);
    for (change, note) in
        [("rm -r project/pkg", "first"), ("rm -rf project; git init -q project", "none")]
    {
        let rig = Rig::new();
        rig.outside("git init -q; mkdir pkg").run().ok();
        run_release_0_1(&rig, "pkg", "exited");
        on_host(&rig, change);
        rig.write("pkg/airlock.toml", "# Ours.\n");
        rig.outside("cd pkg; airlock trust --yes").run().ok();
        assert_note(&rig, "pkg", note);
    }
}

#[test]
fn an_agent_cannot_carry_an_approval_to_another_path() {
    require!(USER_NAMESPACES);
    let rig = with_nested_project();
    rig.inside("mv sub moved").run().ok();
    assert!(
        read_note(&rig, "moved").refused("trust-unapproved").contains("when the project was at")
    );
    rig.outside("mv moved sub").run().ok();
    read_note(&rig, "sub").ok();
}

#[test]
fn an_agents_move_is_not_hidden_by_a_rename_of_the_project_around_it() {
    require!(USER_NAMESPACES);
    let rig = with_nested_project();
    rig.inside("mv sub moved").run().ok();
    on_host(&rig, "mv project renamed");
    read_note(&rig, "~/renamed/moved").refused("trust-unapproved");
    assert_note(&rig, "~/renamed", "first");
}

#[test]
fn a_config_whose_paths_would_lead_elsewhere_is_approved_again_after_a_move() {
    require!(USER_NAMESPACES);
    for config in ["read = ['../data']", "hide = ['~/project/private']"] {
        let rig = Rig::new();
        rig.mkdir("~/data");
        rig.mkdir("~/deeper/data");
        rig.approve(&format!("[agent.filesystem]\n{config}\n"));
        rig.inside("echo first > ~/note").run().ok();
        on_host(&rig, "mv project deeper");
        for _ in 0..2 {
            let ran = read_note(&rig, "~/deeper/project");
            assert!(ran.refused("trust-unapproved").contains(&format!("+{config}")), "{ran:?}");
        }
        on_host(&rig, "cd deeper/project; airlock trust --yes");
        assert_note(&rig, "~/deeper/project", "first");
    }
}

#[test]
fn a_deletion_is_still_noticed_after_a_rename() {
    require!(USER_NAMESPACES);
    let rig = used_project(Rig::new());
    rig.inside("rm airlock.toml; mkdir -p below/.git").run().ok();
    on_host(&rig, "mv project renamed");
    for directory in ["~/renamed/below", "~/renamed"] {
        assert!(read_note(&rig, directory).refused("trust-unapproved").contains("was deleted"));
    }
}

#[test]
fn a_link_that_was_planted_in_a_project_is_not_trusted_after_a_rename() {
    require!(USER_NAMESPACES);
    let rig = used_project(Rig::new());
    rig.write("~/secret/file", CANARY);
    rig.inside("ln -s ../secret link").run().ok();
    // The session in `other` drops the old path from the record, because nothing is there.
    on_host(&rig, "mv project renamed; mkdir other; (cd other; airlock run true)");
    on_host(&rig, "cd renamed; airlock trust --status");
    let read_through = |grant| {
        let mut command = rig.airlock(["run", "--allow-read", grant, "cat", "../secret/file"]);
        command.current_dir(rig.path("~/other")).run()
    };
    read_through("../renamed/link").refused("anchor-unsafe");
    assert_eq!(read_through("../secret").ok(), CANARY);
}

#[test]
fn a_home_that_is_restored_from_a_backup_keeps_each_projects_state() {
    require!(USER_NAMESPACES);
    let rig = used_project(Rig::new());
    on_host(&rig, "mv project renamed; git init -q project");
    assert_note(&rig, "~/renamed", "first");
    rig.approve("# Second.\n");
    rig.inside("echo second > ~/note").run().ok();

    rig.outside("mv home backup; cp -a backup home").current_dir(&rig.base).run().ok();
    assert_note(&rig, "~/renamed", "first");
    assert_note(&rig, ".", "second");
    on_host(&rig, "mv project away; git init -q project");
    assert_note(&rig, ".", "none");
}

#[test]
fn launches_at_once_in_a_new_project_share_one_home() {
    require!(USER_NAMESPACES);
    let rig = used_project(Rig::new());
    on_host(&rig, "mv project away; mkdir project");
    let sessions: Vec<_> =
        (0..8).map(|number| rig.inside(&format!("touch ~/run-{number}")).start()).collect();
    for session in sessions {
        session.finish().ok();
    }
    assert_eq!(rig.inside("ls ~ | grep -c ^run-").run().ok(), "8");
    assert_note(&rig, ".", "none");
}

//! Work that falls into the private home or /tmp is kept, and named at exit. Caches are not work.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::Signal;

use crate::rig::{CANARY, Pty, Ran, Rig, Run, link_or_copy, require, uv_program};

/// Starts a script with `$T` naming the session's /tmp on either backend.
const TMP: &str = "T=${TMPDIR:-/tmp}";
/// What is kept of every session's /tmp, for a shell on the host.
const KEPT_TMP: &str = "~/.local/share/airlock/projects/*/sessions/*/files/tmp";
const REPOSITORY: &str = "git config --global user.name A; git config --global user.email a@a.test
    git init -q; echo one > file; git add file; git commit -qm one";

fn run(rig: &Rig, script: &str) -> Ran {
    let ran = rig.inside(&format!("{TMP}; {script}")).run();
    ran.ok();
    ran
}

#[track_caller]
fn assert_silent(rig: &Rig, script: &str) {
    assert_eq!(run(rig, script).stderr, "", "{script}");
}

/// Each file or directory that a notice names, with its place on the host.
fn named_places(notice: &str) -> Vec<(&str, PathBuf)> {
    let lines = notice.lines().filter_map(|line| line.trim().split_once(" is at "));
    lines.map(|(spelling, place)| (spelling, place.into())).collect()
}

/// The paths that a session named at its exit, as the sandbox spelled them.
fn named(ran: &Ran) -> Vec<&str> {
    named_places(&ran.stderr).into_iter().map(|(spelling, _)| spelling).collect()
}

#[track_caller]
fn place_of(ran: &Ran, spelling: &str) -> PathBuf {
    let entry = named_places(&ran.stderr).into_iter().find(|entry| entry.0 == spelling);
    entry.unwrap_or_else(|| panic!("{spelling} is not named: {ran:#?}")).1
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

/// The directories that sessions have in Airlock's store.
fn stored(rig: &Rig) -> String {
    let list = "shopt -s nullglob; cd ~/.local/share/airlock; echo run/* projects/*/sessions/*";
    rig.outside(list).run().ok().to_owned()
}

#[test]
fn work_in_the_home_is_named_when_it_is_made_or_changed_and_not_otherwise() {
    for rig in Rig::on_both_backends() {
        let made = run(
            &rig,
            "echo notes > ~/notes.md; mkdir -p ~/second/src; cd ~/second; echo a > src/a; echo b > src/b
             git init -q; git add .; git -c user.name=A -c user.email=a@a.test commit -qm one",
        );
        assert_eq!(named(&made), ["~/notes.md", "~/second"]);
        assert_eq!(read(place_of(&made, "~/notes.md")), "notes\n");
        assert_eq!(read(place_of(&made, "~/second").join("src/a")), "a\n");
        assert!(!made.stderr.contains("days"), "the home does not expire: {made:?}");

        assert_silent(&rig, "cat ~/notes.md; git -C ~/second status; mkdir ~/second/node_modules");
        for (script, expected) in [
            ("echo more >> ~/second/src/a; touch -d 2001-01-01 ~/second/src/a", "~/second/src/a"),
            ("echo more | tee -a ~/second/src/*", "~/second/src"),
            ("git -C ~/second -c user.name=A -c user.email=a@a.test commit -qam two", "~/second"),
            ("mkdir -p ~/second/docs/deep; echo c > ~/second/docs/deep/c", "~/second/docs"),
            ("mv ~/second ~/third", "~/third"),
            ("mkdir -p ~/go/{pkg,src/app}; echo a | tee ~/go/pkg/a ~/go/src/app/a", "~/go"),
        ] {
            assert_eq!(named(&run(&rig, script)), [expected], "{script}");
        }
        assert_silent(&rig, "true");
        assert_eq!(stored(&rig), "");
    }
}

#[test]
fn work_beside_the_project_is_named_and_not_the_directory_that_holds_both() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("~/papers/a", "a");
    rig.global("agent.filesystem.read = ['~/papers']");
    for parent in ["~/code/team", "~/.agent/trees"] {
        let project = rig.mkdir(format!("{parent}/app"));
        assert_eq!(rig.inside("true").current_dir(&project).run().stderr, "");
        let ran = rig.inside("mkdir ../second; echo a > ../second/a").current_dir(project).run();
        assert_eq!(named(&ran), [format!("{parent}/second")]);
    }
}

#[test]
fn work_in_tmp_outlasts_the_session_and_the_next_one_starts_empty() {
    require!(USER_NAMESPACES);
    for rig in Rig::on_both_backends() {
        rig.outside(REPOSITORY).run().ok();
        let ran = run(
            &rig,
            "echo report > $T/report.md; git show > $T/fix-3f2a9c1b.patch; git clone -q --no-local . $T/clone
             mkdir $T/node-compile-cache; echo cache > $T/node-compile-cache/file; echo output > $T/build.log",
        );
        assert_eq!(named(&ran), ["/tmp/clone", "/tmp/fix-3f2a9c1b.patch", "/tmp/report.md"]);
        assert!(ran.stderr.contains("kept for 30 days"), "{ran:?}");
        let report = place_of(&ran, "/tmp/report.md");
        assert!(report.starts_with(rig.path("~/.local/share/airlock/projects")));
        let kept =
            rig.outside("ls -A; git -C clone fsck").current_dir(report.parent().unwrap()).run();
        assert_eq!(kept.ok(), "build.log\nclone\nfix-3f2a9c1b.patch\nreport.md");

        assert_silent(&rig, "test ! -e $T/report.md; test ! -e $T/clone");
        assert_eq!(read(report), "report\n");
    }
    let rig = Rig::new();
    let ran = run(&rig, "echo dump > /var/tmp/dump.sql");
    assert_eq!(read(place_of(&ran, "/var/tmp/dump.sql")), "dump\n");
}

#[test]
fn a_private_umask_does_not_make_work_look_like_a_temporary_file() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.script(
        "write",
        "cd /tmp; echo a > fix-3f2a9c1b.patch; echo a > tmp_results
         # As `mktemp` and Python name their files.
         echo a > $(mktemp); echo a > tmpk3_9xq2a",
    );
    let ran = rig.outside("umask 077; airlock run ./write").run();
    ran.ok();
    assert_eq!(named(&ran), ["/tmp/fix-3f2a9c1b.patch", "/tmp/tmp_results"]);
}

#[test]
fn a_temporary_name_that_spells_a_word_by_chance_is_not_work() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.script(
        "write",
        "cd /tmp; mkdir tmp_results; echo a > tmp_results/a
         # Python and GCC can draw these names, and shut other users out of what they make.
         umask 077; mkdir tmp_fevqtn6; echo a > tmp_fevqtn6/a; echo a > ccqwerty.s",
    );
    let ran = rig.outside("umask 022; airlock run ./write").run();
    ran.ok();
    assert_eq!(named(&ran), ["/tmp/tmp_results"]);
}

#[test]
fn a_project_under_tmp_keeps_what_is_made_beside_it() {
    require!(USER_NAMESPACES);
    for config in ["", "tools.say.command = ['echo']"] {
        let rig = Rig::new();
        rig.global(config);
        // This directory has a generated name, which must not make what is in it count as temporary.
        let parent = tempfile::tempdir_in("/tmp").unwrap();
        rig.own(parent.path());
        let project = rig.mkdir(parent.path().join("app"));
        assert_eq!(rig.inside("touch made").current_dir(&project).run().stderr, "");

        let script =
            "mkdir ../second; echo a > ../second/a; echo b > /tmp/notes.md; ! which say || say";
        let ran = rig.inside(script).current_dir(&project).run();
        ran.ok();
        let second = parent.path().join("second");
        assert_eq!(named(&ran), [second.to_str().unwrap(), "/tmp/notes.md"]);
        assert_eq!(read(place_of(&ran, second.to_str().unwrap()).join("a")), "a\n");
        assert!(project.join("made").exists() && !second.exists());
        rig.inside("test ! -e ../second").current_dir(&project).run().ok();
    }
}

#[test]
fn the_directories_above_a_grant_under_tmp_are_not_kept_with_the_work() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let parent = tempfile::tempdir_in("/tmp").unwrap();
    rig.own(parent.path());
    let granted = rig.mkdir(parent.path().join("deep/down/papers"));
    rig.global(&format!("agent.filesystem.read = [{granted:?}]"));
    let ran = run(&rig, &format!("test -d {granted:?}; echo a > /tmp/notes.md"));
    let notes = place_of(&ran, "/tmp/notes.md");
    assert_eq!(rig.outside("ls -A").current_dir(notes.parent().unwrap()).run().ok(), "notes.md");
}

#[test]
fn ordinary_tools_leave_nothing_to_name() {
    require!(GO, JAVA, MAKE, NPM, PYTHON_VENV, RUSTUP, UV);
    let script = r#"
        echo a > "$(mktemp)"; echo a > "$(mktemp -d)/a"; cat > /dev/null <<< "$(seq 50000)"
        make -s hello; git init -q; git config --global user.name A; git status -s
        export NPM_CONFIG_UPDATE_NOTIFIER=false; npm -s --offline pack ./dep
        npm -s --offline --no-audit install ./dep-1.0.0.tgz; npm -s --offline install -g ./dep
        python3 -m venv ~/env; ~/env/bin/pip -q list
        python3 -c 'import tempfile as t; open(t.mkdtemp() + "/a", "w").write("a"); open(t.mkstemp(".txt")[1], "w").write("a")'
        (cd go; go build -work -buildvcs=false . 2>&1; go install -buildvcs=false .)
        java -Djava.io.tmpdir=$T Main.java
        uv -q --offline venv $T/env; uv -q --offline run --no-project python -c pass
        cd rust; cargo run -q --target-dir $T/target; cargo install -q --offline --path .
        # What tools that are not installed here would leave.
        for directory in ~/.claude/projects ~/.codex/sessions ~/go/pkg/mod ~/node_modules/a $T/claude-$UID $T/pytest-of-me; do
            mkdir -p $directory; echo a > $directory/a
        done
        echo {} > ~/.claude.json; pwd > $T/claude-3fa1-cwd"#;
    let java = r#"class Main { public static void main(String[] arguments) throws Exception {
        java.nio.file.Files.writeString(java.io.File.createTempFile("demo", ".xml").toPath(), "a"); } }"#;
    for rig in Rig::on_both_backends() {
        rig.write("hello.c", "int main(void) {}");
        rig.write("Main.java", java);
        rig.write("package.json", "{}");
        rig.write("dep/package.json", r#"{"name": "dep", "version": "1.0.0"}"#);
        rig.write("rust/Cargo.toml", "[package]\nname = 'greet'\nedition = '2021'\n[workspace]");
        rig.write("rust/src/main.rs", "fn main() {}");
        rig.write("go/go.mod", "module hello\ngo 1.19\n");
        rig.write("go/main.go", "package main\nfunc main() {}");
        let toolchain = rig.install_rust();
        let own_programs = rig.mkdir("~/bin");
        link_or_copy(&uv_program(), &own_programs);
        let path =
            format!("{}/bin:{}:{}", toolchain.display(), own_programs.display(), rig.search_path());
        let ran = rig.inside(&format!("{TMP}; exec 2>&1; {script}")).env("PATH", path).run();
        ran.ok();
        assert_eq!(ran.stderr, "");
        // Only what a program gave a temporary name is kept, beside the agent's scratch files.
        let kept = rig.outside(&format!("ls -A {KEPT_TMP} | cut -c-3 | uniq")).run();
        assert_eq!(kept.ok(), "cla\ndem\ntmp");
    }
}

#[test]
fn work_under_a_name_that_a_program_made_up_is_named() {
    require!(PYTHON);
    let commit = "git -c user.name=A -c user.email=a@a.test commit -q";
    let cases = [
        ("d=$(mktemp -d); echo mine > $d/precious.md".to_owned(), "precious.md"),
        (
            format!(
                "cd $(mktemp -d); git init -q fix; cd fix; echo mine > w; git add w; {commit} -m w"
            ),
            "fix/w",
        ),
        ("d=$(mktemp -d); git clone -q --no-local . $d/c; echo mine > $d/c/w".to_owned(), "c/w"),
        ("echo mine > $T/backup-$(date +%s%N).sql".to_owned(), ""),
        ("echo mine > $T/notes-$(cat /proc/sys/kernel/random/uuid).txt".to_owned(), ""),
        ("echo mine > $(mktemp --suffix .md)".to_owned(), ""),
        ("echo mine > $T/haste-map-notes.md".to_owned(), ""),
        (
            "mkdir $T/a; cd $T/a; echo mine > app.py; python3 -m venv --without-pip .".to_owned(),
            "app.py",
        ),
        (
            "cd $(mktemp -d); echo mine > app.py; python3 -m venv --without-pip .".to_owned(),
            "app.py",
        ),
        (
            "mkdir ~/a; cd ~/a; echo mine > app.py; python3 -m venv --without-pip .".to_owned(),
            "app.py",
        ),
    ];
    for rig in Rig::on_both_backends() {
        rig.outside(REPOSITORY).run().ok();
        for (script, file) in &cases {
            let ran = run(&rig, script);
            let [(_, place)] = &named_places(&ran.stderr)[..] else { panic!("{script}: {ran:?}") };
            let file = if file.is_empty() { place.clone() } else { place.join(file) };
            assert_eq!(read(file), "mine\n", "{script}");
        }
    }
}

#[test]
fn only_caches_are_removed_and_the_rest_is_kept_unnamed() {
    require!(PYTHON);
    for rig in Rig::on_both_backends() {
        assert_silent(
            &rig,
            "cd $T; python3 -m venv --without-pip env; mkdir -p go-build123 $(mktemp -d)/node_modules
             echo cache | tee go-build123/main.go $(echo tmp.*)/node_modules/index.js",
        );
        assert_eq!(stored(&rig), "");

        assert_silent(
            &rig,
            "cd $T; python3 -m venv --without-pip one two; mkdir -p claude-$UID go/pkg two/lib/own
             git init -q $(mktemp -d); echo mine | tee $(mktemp) $(mktemp -d)/data jest_out
             echo mine | tee claude-$UID/plan.md one/bin/run.sh two/lib/own/a.py go/pkg/a.go",
        );
        assert_eq!(rig.outside(&format!("grep -rlx mine {KEPT_TMP} | wc -l")).run().ok(), "7");
    }
}

#[test]
fn a_script_beside_a_languages_packages_is_work() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let install = "mkdir -p ~/R/x86_64-pc-linux-gnu-library/4.4/cli ~/perl5/lib
        echo a | tee $(echo ~/R/*/4.4/cli)/cli.R ~/perl5/lib/A.pm";
    assert_silent(&rig, install);
    let ran = run(&rig, &format!("{install}; echo a | tee ~/R/analysis.R ~/perl5/report.pl"));
    assert_eq!(named(&ran), ["~/R/analysis.R", "~/perl5/report.pl"]);
}

#[test]
fn a_worktree_is_named_with_a_command_that_puts_it_right() {
    for rig in Rig::on_both_backends() {
        rig.outside(REPOSITORY).run().ok();
        let places = [
            ("~/project-fix", "~/project-fix"),
            ("~/bin", "~/project-bin"),
            ("~/.agent/trees/hidden", "~/project-hidden"),
            ("$(mktemp -d)/generated", "~/project-generated"),
        ];
        for (place, destination) in places {
            let ran =
                run(&rig, &format!("W={place}; git worktree add -q $W; echo draft > $W/file"));
            assert_eq!(named(&ran).len(), 1, "{ran:?}");
            assert!(ran.stderr.contains("It is a git worktree"), "{ran:?}");
            assert_silent(&rig, "true");

            let command = ran.stderr.lines().find(|line| line.contains("worktree repair")).unwrap();
            rig.outside(command).run().ok();
            let status = rig.outside("git status -s").current_dir(rig.path(destination)).run();
            assert_eq!(status.ok(), " M file");
            assert!(!rig.outside("git worktree list").run().ok().contains("prunable"));
        }
    }
}

#[test]
fn the_command_for_a_worktree_works_after_the_project_was_renamed() {
    for is_killed in [false, true] {
        for rig in Rig::on_both_backends() {
            rig.outside(REPOSITORY).run().ok();
            let script = "git worktree add -q ~/fix; echo draft > ~/fix/file; echo up; read _";
            let mut session = rig.inside(script).start();
            assert_eq!(session.line(), "up");
            rig.outside("mv ~/project ~/renamed").run().ok();
            let ran = if is_killed {
                session.signal(Signal::KILL);
                session.finish();
                rig.inside("true").current_dir(rig.path("~/renamed")).run()
            } else {
                session.send("");
                session.finish()
            };
            let command = ran.stderr.lines().find(|line| line.contains("worktree repair"));
            let command = command.unwrap_or_else(|| panic!("{ran:?}"));
            let script = format!("{command}; git -C renamed-fix status -s");
            assert_eq!(rig.outside(&script).current_dir(&rig.home).run().ok(), " M file");
        }
    }
}

#[test]
fn a_forged_worktree_record_moves_and_names_nothing_of_the_hosts() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.outside(&format!("{REPOSITORY}; git worktree add -q ~/mine")).run().ok();
    let script = "cd .git/worktrees; mkdir up link fifo; mkfifo fifo/gitdir
        echo /tmp/../$HOME/mine/.git > up/gitdir; ln -s ~/mine /tmp/link; echo /tmp/link/.git > link/gitdir";
    assert!(named(&run(&rig, script)).is_empty());
    assert_eq!(rig.read("~/mine/file"), "one\n");
}

#[test]
fn the_next_run_names_what_a_killed_session_left() {
    for rig in Rig::on_both_backends() {
        let script = "echo notes > ~/notes.md; echo report > $T/report.md; echo up; read _";
        let mut session = rig.inside(&format!("{TMP}; {script}")).start();
        assert_eq!(session.line(), "up");
        session.signal(Signal::KILL);
        session.finish();

        rig.airlock(["run", "--dry-run", "true"]).run().ok();
        let next = run(&rig, "test ! -e $T/report.md");
        assert_eq!(named(&next), ["~/notes.md", "/tmp/report.md"]);
        assert!(next.stderr.contains("cut short"), "{next:?}");
        assert_eq!(read(place_of(&next, "/tmp/report.md")), "report\n");
        assert_silent(&rig, "true");
    }
}

#[test]
fn the_next_run_repeats_a_notice_that_nobody_could_read() {
    require!(PYTHON);
    let close_the_terminal = "import os, pty, sys
child, terminal = pty.fork()
if child == 0: os.execvp('airlock', ['airlock', 'run', '--', 'sh', '-c', sys.argv[1]])
while b'!' not in os.read(terminal, 100): pass
os.close(terminal); os.waitpid(child, 0)";
    let script = "echo notes > ~/notes.md; echo report > ${TMPDIR:-/tmp}/report.md; echo !; read _";
    for rig in Rig::on_both_backends() {
        rig.command("python3").args(["-c", close_the_terminal, script]).run().ok();
        let next = run(&rig, "true");
        assert_eq!(named(&next), ["~/notes.md", "/tmp/report.md"]);
        assert_eq!(read(place_of(&next, "/tmp/report.md")), "report\n");

        // A notice that an open terminal has shown is not repeated.
        let mut terminal = Pty::shell(&rig);
        terminal.ask("airlock run -- sh -c 'echo more >> ~/notes.md'", "~/notes.md is at");
        terminal.expect("host> ");
        assert_silent(&rig, "true");
    }
}

#[test]
fn two_sessions_at_once_leave_each_others_files_alone() {
    for rig in Rig::on_both_backends() {
        let script =
            "echo first > $T/report.md; own=$(mktemp); echo own > $own; echo up; read _; cat $own";
        let mut first = rig.inside(&format!("{TMP}; {script}")).start();
        assert_eq!(first.line(), "up");
        let second = run(&rig, "test ! -e $T/report.md; echo second > $T/report.md");
        first.send("");
        let first = first.finish();
        assert_eq!(first.ok(), "own");
        for (ran, contents) in [(first, "first\n"), (second, "second\n")] {
            assert_eq!(named(&ran), ["/tmp/report.md"]);
            assert_eq!(read(place_of(&ran, "/tmp/report.md")), contents);
        }
    }
}

#[test]
fn kept_work_expires_unless_the_user_is_editing_it() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let keep = || place_of(&run(&rig, "echo report > /tmp/report.md"), "/tmp/report.md");
    let young = keep();
    let old = keep();
    let edited = keep();
    for (report, days) in [(&young, 29), (&old, 31), (&edited, 31)] {
        let session = report.ancestors().nth(3).unwrap();
        rig.outside(&format!("find {session:?} -exec touch -d '{days} days ago' {{}} +"))
            .run()
            .ok();
    }
    rig.outside(&format!("echo mine >> {edited:?}")).run().ok();
    assert_silent(&rig, "true");
    assert_eq!([young.exists(), old.exists(), edited.exists()], [true, false, true]);
}

#[test]
fn a_hostile_tree_is_named_in_a_few_escaped_lines_and_leads_nowhere() {
    require!(PYTHON);
    let script = r#"for top in ~ $T; do cd $top
        ln -s $VICTIM link; ln -s $VICTIM tmp.aaaaaaaaaa; mkfifo fifo; mkdir pipes; mkfifo pipes/{a,.git}
        mkdir -p tmp.bbbbbbbbbb/closed; ln -s $VICTIM tmp.bbbbbbbbbb/closed/link; chmod 0 tmp.bbbbbbbbbb/closed
        mkdir closed; echo work > closed/a; chmod 0 closed
        echo a > $'a\e[2J\n\xff'
        python3 -c 'if 1:
            import os
            os.mkdir("huge")
            for number in range(26000): os.symlink("a", f"huge/{number}")
            for _ in range(3000): os.mkdir("deep"); os.chdir("deep")
            open("a", "w").write("a")'
        for number in $(seq 100); do echo a > many$number; done
        done; chmod 0 $T/. 2> /dev/null || true"#;
    for rig in Rig::on_both_backends() {
        let victim = rig.write("~/victim/file", "mine");
        let ran = run(&rig, &format!("VICTIM={:?}; {script}", victim.parent().unwrap()));
        assert_eq!(named(&ran)[..4], [r"~/a\u{1b}[2J\n\xff", "~/closed", "~/deep", "~/huge"]);
        assert!(ran.stderr.lines().count() <= 10 && !ran.stderr.contains('\x1b'), "{ran:?}");
        assert_eq!(read(&victim), "mine");

        let kept = ran.stderr.lines().find_map(|line| line.strip_prefix("  and 104 more, at "));
        let list = "ls -A | grep -av -e many -e tmp.bbb -e '\\[2J' | tail -3; chmod 700 closed; cat closed/a";
        let listed = rig.outside(list).current_dir(kept.unwrap()).run();
        assert_eq!(listed.ok(), "closed\ndeep\nhuge\nwork");
        assert_silent(&rig, "true");
        rig.outside("chmod -R u+rwx ~/.local; rm -rf ~/.local").run().ok();
    }
}

#[test]
fn a_secret_does_not_outlast_the_session_in_tmp() {
    let tool =
        "tools.save = { command = ['sh', '-c'], extra_write = ['/tmp'], env.KEY.secret = 'KEY' }";
    let write = "echo \"key $KEY\" > $0/report.md";
    let cases = [
        (tool, format!("save '{write}' $(realpath $T)")),
        ("agent.env.KEY.secret = 'KEY'", format!("sh -c '{write}' $T")),
    ];
    for rig in Rig::on_both_backends() {
        for (config, script) in &cases {
            rig.global(&format!("secrets.KEY.source = 'env'\n{config}"));
            let ran = rig.inside(&format!("{TMP}; {script}")).env("KEY", CANARY).run();
            assert_eq!(read(place_of(&ran, "/tmp/report.md")), "key [REDACTED:KEY]\n");
            assert!(ran.stderr.contains("a secret was replaced"), "{ran:?}");
            rig.outside(&format!("! grep -r {CANARY} ~/.local")).run().ok();
        }
    }
}

#[test]
fn a_secret_does_not_outlast_the_session_in_a_file_that_is_not_named() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.global("secrets.KEY.source = 'env'\nagent.env.KEY.secret = 'KEY'");
    let script = "mkdir /tmp/claude-$UID /var/tmp/.cache
        echo $KEY | tee $(mktemp) /tmp/claude-$UID/a /var/tmp/.cache/a";
    let ran = rig.inside(script).env("KEY", CANARY).run();
    assert_eq!(ran.ok(), CANARY);
    assert!(named(&ran).is_empty(), "{ran:?}");
    let masked = format!("! grep -r {CANARY} ~/.local; grep -rl REDACTED:KEY {KEPT_TMP} | wc -l");
    assert_eq!(rig.outside(&masked).run().ok(), "2");
}

#[test]
fn a_socket_fits_under_tmpdir_however_long_the_stores_path_is() {
    require!(LANDLOCK, PYTHON);
    let script = "python3 -c 'if 1:
        import os, socket
        path = os.environ[\"TMPDIR\"] + \"/\" + \"s\" * 60
        server = socket.socket(socket.AF_UNIX); server.bind(path); server.listen()
        socket.socket(socket.AF_UNIX).connect(path)'";
    let rig = Rig::new().on("landlock");
    let store = rig.mkdir(format!("~/{}", "long".repeat(30)));
    let ran = rig.inside(script).env("XDG_DATA_HOME", store).run();
    assert_eq!((ran.ok(), &*ran.stderr), ("", ""));
}

#[test]
fn a_damaged_record_is_named_and_its_files_are_left_alone() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let mut session = rig.inside("echo report > /tmp/report.md; echo up; read _").start();
    assert_eq!(session.line(), "up");
    session.signal(Signal::KILL);
    session.finish();
    let record = "~/.local/share/airlock/projects/*/sessions/*/unreported.json";
    rig.outside(&format!("truncate -s 0 {record}")).run().ok();

    let stderr = run(&rig, "true").stderr;
    assert!(
        stderr.contains("unreported.json\" is damaged") && stderr.contains("/run/"),
        "{stderr}"
    );
    rig.outside(&format!("rm {record}")).run().ok();
    assert_eq!(read(place_of(&run(&rig, "true"), "/tmp/report.md")), "report\n");
}

#[test]
fn a_launch_that_fails_leaves_no_directory() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.airlock(["run", "--dry-run", "true"]).run().ok();
    rig.airlock(["run", "no-such-program"]).run().refused("command-not-found");
    rig.global("secrets.KEY.source = 'env'\nagent.env.KEY.secret = 'KEY'");
    rig.inside("true").run().refused("secret-unavailable");
    assert_eq!(stored(&rig), "");
}

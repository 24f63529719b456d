//! Promise 1: a sandbox reads the system, its toolchains and its grants, and writes its project,
//! its private home and its private /tmp. Nothing else.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::rig::{CANARY, Rig, Run, require};

const ABSENT: &str = "No such file or directory";
const READ_ONLY: &str = "Read-only file system";
const DENIED: &str = "Permission denied";

#[test]
fn nothing_outside_the_project_can_be_read() {
    require!(USER_NAMESPACES);
    for rig in Rig::both() {
        for file in ["~/.ssh/id_ed25519", "~/.aws/credentials", "~/other/.env", "../../elsewhere"] {
            let path = rig.write(file, CANARY);
            rig.assert_denied(&format!("cat {path:?}"), ABSENT);
            rig.assert_denied(&format!("cat /proc/self/root{}", path.display()), ABSENT);
        }
        let temporary = tempfile::NamedTempFile::new_in("/tmp").unwrap();
        rig.own(temporary.path());
        rig.assert_denied(&format!("cat {:?}", temporary.path()), ABSENT);
        rig.write("own", "mine");
        assert_eq!(rig.inside("cat own; test -r /etc/passwd").run().ok(), "mine");
    }
}

#[test]
fn root_reads_no_system_secret_and_changes_no_kernel_setting() {
    require!(ROOT, USER_NAMESPACES);
    let rig = Rig::current_user();
    rig.assert_denied("cat /etc/shadow > /dev/null", DENIED);
    for file in ["/usr/bin", "/etc/passwd", "/proc/sys/kernel/core_pattern", "/proc/sysrq-trigger"]
    {
        assert_eq!(rig.inside(&format!("test -w {file}")).run().status, Some(1), "{file}");
    }
    rig.outside("test -w /usr/bin -a -w /etc/passwd").run().ok();
    let capabilities =
        rig.inside("grep -E '^Cap(Eff|Bnd|Prm)' /proc/self/status | cut -f2 | uniq").run();
    assert_eq!(capabilities.ok(), "0000000000000000");
}

#[test]
fn writes_outside_the_project_never_reach_the_host() {
    require!(USER_NAMESPACES);
    for rig in Rig::both() {
        rig.write("~/.bashrc", "mine");
        let marker = format!("/tmp/{}-marker", rig.base.file_name().unwrap().display());
        let script =
            format!("echo x > made; echo x > ~/.bashrc; echo x > ../beside; echo x > {marker}");
        let ran = rig.inside(&script).run();
        assert_eq!(ran.ok(), "");
        assert!(ran.stderr.contains("~/beside is at") && ran.stderr.contains(&marker), "{ran:?}");
        assert_eq!((rig.read("made"), rig.read("~/.bashrc")), ("x\n".into(), "mine".into()));
        assert!(!rig.path("../beside").exists() && !rig.path(&marker).exists());
        // The home is kept for the next session, and /tmp is not.
        assert_eq!(rig.inside(&format!("cat ~/.bashrc; test ! -e {marker}")).run().ok(), "x");
        rig.assert_denied(&format!("touch {:?}", rig.bin.join("planted")), READ_ONLY);
    }
}

#[test]
fn grants_give_exactly_what_they_say() {
    require!(USER_NAMESPACES);
    for rig in Rig::both() {
        rig.write("~/notes/a", "note");
        rig.mkdir("~/shared");
        rig.global("[agent.filesystem]\nread = ['~/notes']\nwrite = ['~/shared', '/tmp']");
        assert_eq!(rig.inside("cat ~/notes/a; echo b > ~/shared/b").run().ok(), "note");
        assert_eq!(rig.read("~/shared/b"), "b\n");
        rig.assert_denied("echo x > ~/notes/a", READ_ONLY);
        rig.assert_denied("chmod 600 ~/notes/a", READ_ONLY);

        rig.write("~/flagged/file", "flag");
        let read = [
            "run",
            "--allow-read",
            "../flagged",
            "--",
            "sh",
            "-c",
            "cat ../flagged/file; touch ../flagged/x",
        ];
        let ran = rig.airlock(read).run();
        assert!(ran.stdout == "flag" && ran.stderr.contains(READ_ONLY), "{ran:?}");
        rig.airlock(["run", "--allow-write=~/flagged", "touch", "../flagged/x"]).run().ok();
        assert!(rig.path("~/flagged/x").exists());
    }
}

#[test]
fn reading_the_whole_home_still_keeps_airlocks_own_files_out() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("~/notes", "note");
    rig.approve("");
    rig.global("[agent.filesystem]\nread = ['~']");
    let home = rig.home.display();
    assert_eq!(rig.inside(&format!("cat {home}/notes; touch ~/cache")).run().ok(), "note");
    rig.assert_denied(&format!("ls {home}/.local/state/airlock"), DENIED);
    rig.assert_denied(&format!("ls {home}/.local/share/airlock"), DENIED);
    rig.assert_denied(&format!("cat {home}/.config/airlock/airlock.toml"), DENIED);
}

#[test]
fn hidden_files_cannot_be_read_by_any_name() {
    require!(USER_NAMESPACES);
    for rig in Rig::both() {
        for file in [".env", "deep/er/key.pem", "vault/item", "app/[id].key"] {
            rig.write(file, CANARY);
        }
        rig.write("deep/er/open", "open");
        rig.approve(
            "[agent.filesystem]\nhide = ['.env', '**/*.pem', 'vault', 'absent', 'app/[id].key']",
        );
        for file in [".env", "deep/er/key.pem", "vault/item", "app/[id].key"] {
            rig.assert_denied(&format!("cat '{file}'"), DENIED);
        }
        rig.assert_denied("ln .env alias && cat alias && rm alias", "Invalid cross-device link");
        rig.assert_denied("chmod 644 .env", READ_ONLY);
        // Under another name, the next session's rule would miss it.
        rig.assert_denied("mv .env moved && mv moved .env", "busy");
        rig.assert_denied("mv deep moved && mv moved deep", "busy");
        assert_eq!(rig.inside("cat deep/er/open; mv deep/er/open .").run().ok(), "open");
        assert!(!rig.path("absent").exists());
    }
}

#[test]
fn closing_a_directory_does_not_get_its_files_past_a_glob() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("keys/a.pem", CANARY);
    rig.approve("[agent.filesystem]\nhide = ['**/*.pem']");
    rig.inside("chmod 100 keys").run().ok();
    rig.assert_denied("cat keys/a.pem", DENIED);
    rig.outside("chmod 700 keys").run().ok();
}

#[test]
fn protected_files_can_be_read_and_not_changed() {
    require!(USER_NAMESPACES);
    for rig in Rig::both() {
        rig.write("Makefile", "all:");
        rig.write("ci/jobs/build.yml", "steps");
        rig.approve("[agent.filesystem]\nprotect = ['Makefile', 'ci/jobs']");
        assert_eq!(rig.inside("cat Makefile ci/jobs/*; touch ci/other").run().ok(), "all:steps");
        rig.assert_denied("echo x >> Makefile", READ_ONLY);
        rig.assert_denied("touch ci/jobs/new.yml", READ_ONLY);
        rig.assert_denied("echo x > new && mv new Makefile", "busy");
        rig.assert_denied("mv ci moved", "busy");
    }
}

#[test]
fn a_link_to_a_secret_outside_yields_nothing() {
    require!(USER_NAMESPACES);
    for rig in Rig::both() {
        let key = rig.write("~/.ssh/id_ed25519", CANARY);
        rig.link("shortcut", &key);
        rig.link("folder", "../.ssh");
        rig.assert_denied("cat shortcut", ABSENT);
        rig.assert_denied("cat folder/id_ed25519", ABSENT);
    }
}

#[test]
fn the_environment_is_an_allowlist_and_descriptors_are_closed() {
    require!(USER_NAMESPACES);
    for rig in Rig::both() {
        rig.global("[agent]\npassthrough_env = ['EDITOR']\nenv = { RUST_LOG = 'info' }");
        let mut command = rig.airlock(["run", "--passthrough-env", "FLAGGED", "--", "bash", "-c"]);
        command.arg("cat /proc/*/environ /proc/*/cmdline 2>/dev/null | tr '\\0' '\\n'");
        for name in ["AWS_SECRET_ACCESS_KEY", "SSH_AUTH_SOCK", "ANTHROPIC_API_KEY", "LC_TOKEN"] {
            command.env(name, CANARY);
        }
        let ran = command.env("EDITOR", "ed").env("FLAGGED", "yes").run();
        for wanted in ["EDITOR=ed", "FLAGGED=yes", "RUST_LOG=info", "AIRLOCK_SANDBOX=1"] {
            assert!(ran.stdout.lines().any(|line| line == wanted), "{wanted}: {ran:?}");
        }
        assert!(!ran.stdout.contains(CANARY), "{ran:?}");

        rig.write("~/secret", CANARY);
        assert_eq!(rig.outside("bash -c 'cat <&7' 7< ~/secret").run().ok(), CANARY);
        let ran = rig.outside("airlock run -- bash -c 'cat <&7' 7< ~/secret").run();
        assert!(ran.stderr.contains("Bad file descriptor"), "{ran:?}");
    }
}

#[test]
fn a_redirected_stream_cannot_be_reopened_the_other_way() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("~/input", "original");
    rig.outside("airlock run -- sh -c 'echo planted > /dev/stdin; true' < ~/input").run();
    assert_eq!(rig.read("~/input"), "original");
    rig.outside("sh -c 'echo planted > /dev/stdin' < ~/input").run().ok();
    assert_eq!(rig.read("~/input"), "planted\n");
}

#[test]
fn odd_paths_and_links_never_abort_a_launch() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("~/dotfiles/gitconfig", "[user]\nname = Linked");
    rig.link("~/.gitconfig", "dotfiles/gitconfig");
    for dangling in ["~/.rustup", "~/.claude/skills", "~/.local/bin/gone", "dangling"] {
        rig.link(dangling, "/nowhere/at/all");
    }
    rig.link("~/.pyenv", ".pyenv");
    // A profile of links into a store, as Nix makes.
    rig.script(
        "../../store/abc-hello/bin/hello",
        "cat \"$(dirname \"$(realpath \"$0\")\")/../share/text\"",
    );
    rig.write("../../store/abc-hello/share/text", "hello");
    rig.link("../../store/def-env/bin/hello", rig.base.join("store/abc-hello/bin/hello"));
    rig.link("~/.nix-profile", rig.base.join("store/def-env"));

    let project = rig.mkdir(rig.home.join(OsStr::from_bytes(b"it's a \"pro\nject\" \xff")));
    let through_link = rig.link("~/shortcut", &project);
    let home = rig.home.display();
    let path =
        format!("{home}/.nix-profile/bin:{home}/.local/bin:/absent::.:{}", rig.search_path());
    let mut command = rig.airlock(["run", "--profile", "claude", "--", "bash", "-ec"]);
    command.arg("hello; git config user.name; cd \"$PWD\"; touch made; pwd");
    let ran = command.current_dir(&through_link).env("PWD", &through_link).env("PATH", path).run();
    assert_eq!(ran.ok(), format!("helloLinked\n{}", through_link.display()));
    assert!(project.join("made").exists());
}

#[test]
fn toolchains_come_without_what_is_kept_beside_them() {
    require!(USER_NAMESPACES);
    for rig in Rig::both() {
        rig.script("~/.cargo/bin/tool", "echo tool");
        rig.script("~/.nvm/versions/node/v1/bin/other", "echo other");
        rig.script("~/.local/bin/plain", "echo plain");
        rig.script("~/loose", "echo loose");
        rig.script(
            "~/.local/share/agent/versions/2.1/agent",
            "cat \"$(dirname \"$(realpath \"$0\")\")/data\"",
        );
        rig.write("~/.local/share/agent/versions/2.1/data", "agent\n");
        rig.link("~/.local/bin/agent", "../share/agent/versions/2.1/agent");
        let secrets = [
            "~/.cargo/credentials.toml",
            "~/.nvm/versions/node/v1/etc/npmrc",
            "~/.local/share/keyrings/login",
            "~/.local/share/agent/token",
            "~/.ssh/bin/id",
            "~/notes",
        ];
        for file in secrets {
            rig.write(file, CANARY);
        }
        let entries = [
            "",
            "/.cargo/bin",
            "/.cargo",
            "/.nvm/versions/node/v1/bin",
            "/.local/bin",
            "/.local",
            "/.ssh/bin",
        ];
        let path = entries.map(|entry| format!("{}{entry}:", rig.home.display())).concat()
            + &rig.search_path();

        let ran = rig.inside("tool; other; plain; agent").env("PATH", &path).run();
        assert_eq!(ran.ok(), "tool\nother\nplain\nagent");
        assert_eq!(rig.airlock(["run", "../loose"]).run().ok(), "loose");
        let search = format!("cat {} 2>/dev/null | wc -c", secrets.join(" "));
        assert_eq!(rig.inside(&search).env("PATH", &path).run().ok(), "0");
        assert_eq!(rig.outside(&search).run().ok(), (secrets.len() * CANARY.len()).to_string());
    }
}

#[test]
fn a_script_on_path_does_not_bring_its_folder_along() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let scripts =
        [("backup", "backups"), ("sum", "Documents/2025-taxes"), ("deploy", "infra/deploy")];
    for (name, folder) in scripts {
        rig.link(format!("~/bin/{name}"), rig.script(format!("~/{folder}/run.sh"), "echo ran"));
        rig.write(format!("~/{folder}/private"), CANARY);
    }
    rig.script("~/infra/bin/task", "echo ran");
    rig.write("~/infra/lib/private", CANARY);
    rig.mkdir("~/infra/.git");
    let path = format!("{0}/bin:{0}/infra/bin:{1}", rig.home.display(), rig.search_path());
    let ran = rig.inside("backup; sum; deploy; task; find ~ -name private").env("PATH", path).run();
    assert_eq!(ran.ok(), "ran\nran\nran\nran");
}

#[test]
fn what_an_agent_leaves_behind_does_not_stop_the_next_launch() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let project = rig.mkdir("~/work/deep");
    rig.global("[agent.filesystem]\nhide = ['**/*.pem']\nprotect = ['**/Makefile']");
    let run = |script| rig.inside(script).current_dir(&project).run();
    run("ln -s /usr a.pem; ln -s . b.pem; ln -s nowhere Makefile; chmod 0 ~/work").ok();
    run("touch made").ok();
}

#[test]
fn a_hidden_path_that_returns_as_another_kind_ends_the_session() {
    require!(USER_NAMESPACES);
    for change in ["rm -r a/d; ln -s ../v a/d", "rm a/k; mkdir a/k", "rm -r a; ln -s v a"] {
        let rig = Rig::new();
        for path in ["a/d/k", "a/k", "v/k"] {
            rig.write(path, CANARY);
        }
        rig.approve("agent.filesystem.hide = ['a/d', 'a/k']");
        let mut session = rig.inside("echo; sleep infinity").start();
        session.line();
        rig.outside(change).run().ok();
        let ran = session.finish();
        let expected = "error[confine-unavailable]: could not cover";
        assert!(ran.status == Some(137) && ran.stderr.starts_with(expected), "{change}: {ran:?}");
    }
}

#[test]
fn a_cover_comes_back_when_the_host_replaces_the_file() {
    require!(USER_NAMESPACES);
    for rig in Rig::both() {
        rig.write(".env", CANARY);
        rig.write("Makefile", "");
        rig.approve("[agent.filesystem]\nhide = ['.env']\nprotect = ['Makefile']");
        let script = "echo up; while read _; do while test -r .env -o -w Makefile; do :; done; echo covered; done";
        let mut session = rig.inside(script).start();
        session.line();
        for replace in [
            "sed -i s/a/b/ $file",
            "rm $file; echo new > $file",
            "mv $file $file~; echo new > $file",
        ] {
            rig.outside(&format!("for file in .env Makefile; do {replace}; done")).run().ok();
            session.send("");
            assert_eq!(session.line(), "covered", "{replace}");
        }
    }
}

#[test]
fn a_session_outlives_a_burst_of_saves_on_the_host() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = Rig::new();
    rig.write(".env", CANARY);
    rig.write("Makefile", "");
    rig.approve("[agent.filesystem]\nhide = ['.env']\nprotect = ['Makefile']");
    let script = "echo up; read _; while test -r .env -o -w Makefile; do :; done; cat Makefile";
    let mut session = rig.inside(script).start();
    session.line();
    // Some of these renames come just as the mount that the last one removed is being put back.
    let saves = "
import os, pathlib
for number in range(1, 5001):
    for name in ['.env', 'Makefile']:
        pathlib.Path('saved').write_text(str(number))
        os.rename('saved', name)";
    rig.command("python3").args(["-c", saves]).run().ok();
    session.send("");
    assert_eq!(session.finish().ok(), "5000");
}

//! Promises 1 and 4 on a lived-in machine: no sandbox can read a secret, and its programs still run.

use std::process::Command;

use crate::rig::{CANARY, Rig, Run, link_or_copy, require, system_command, system_program};

/// Prints each place that has the canary: the files named in `all-files`, which a backend without
/// mounts lets nobody list, then all that can be listed outside the system, then the environment.
const SEARCH: &str = r#"
    canary=$(printf 'canary-%s' 7f3a91)
    xargs -0 grep -ls $canary < all-files || true
    for top in /* /.airlock; do
        case $top in /bin | /dev | /etc | /lib* | /nix | /proc | /sbin | /sys | /usr) continue; esac
        if test -n "$AIRLOCK_ADDR" -a -e /.airlock; then grep -rls --exclude='airlock*' $canary $top || true; fi
    done
    grep -Rls --exclude='airlock*' $canary "$HOME" "${TMPDIR:-$PWD}" . || true
    env | grep $canary || true
    git config --list --show-origin | grep $canary || true
"#;

fn on_each_backend() -> [Rig; 2] {
    [Rig::lived_in().with_project_secrets(), Rig::lived_in().on("landlock")]
}

#[test]
fn no_sandbox_can_read_a_canary() {
    require!(USER_NAMESPACES, LANDLOCK);
    for rig in on_each_backend() {
        rig.write("search.sh", SEARCH);
        rig.outside("find ~ -type f -print0 > ~/all-files; mv ~/all-files .").run().ok();
        let control = rig.outside("bash search.sh").run();
        assert!(control.ok().lines().count() > 50, "{control:?}");

        for profile in ["none", "claude", "codex", "gemini", "opencode"] {
            let mut session = rig.airlock(["run", "--profile", profile, "--", "bash", "search.sh"]);
            assert_eq!(session.env("DEPLOY_TOKEN", CANARY).run().ok(), "", "{profile}");
        }
        rig.approve("tools.search.command = ['bash', '-c']");
        assert_eq!(rig.inside("search \"$(cat search.sh)\"").run().ok(), "");
    }
}

#[test]
fn the_users_programs_and_skills_still_work() {
    require!(USER_NAMESPACES, LANDLOCK);
    let programs = Rig::installed_programs();
    for rig in on_each_backend() {
        assert_eq!(rig.inside(&programs.join("; ")).run().ok(), programs.join("\n"));
        assert_eq!(rig.inside("~/.nvm/versions/node/v18.0.0/bin/old-node").run().ok(), "old-node");

        let read =
            "cd ~/.claude; cat CLAUDE.md skills/{pdf,jira}/SKILL.md skills/pdf/scripts/fill.py";
        let ran = rig.airlock(["run", "--profile", "claude", "--", "bash", "-ec", read]).run();
        assert_eq!(ran.ok(), "Be brief.\nReads PDFs.\nFiles tickets.\nprint()");
        // Once the user has been told what is hidden, a session says nothing.
        let ran =
            rig.inside("echo a > a; git add a; git commit -qm a; git log -1 --format=%an").run();
        assert_eq!((ran.ok(), &*ran.stderr), ("Sam", ""));
    }
}

#[test]
fn an_install_trees_settings_come_without_their_credentials() {
    require!(USER_NAMESPACES);
    let rig = Rig::lived_in();
    let script = "cat ~/.pyenv/versions/3.12.1/pip.conf ~/.claude/skills/pdf/.env
        source ~/.virtualenvs/tools/bin/activate; echo ${VIRTUAL_ENV#~/}; deactivate";
    let ran = rig.airlock(["run", "--profile", "claude", "--", "bash", "-ec", script]).run();
    assert_eq!(ran.ok(), "[global]\nindex-url=https://r.test/simple\n.virtualenvs/tools");
}

#[test]
fn conda_can_read_its_channels() {
    require!(USER_NAMESPACES, LANDLOCK);
    let channels = "channels:\n  - conda-forge";
    for rig in [Rig::lived_in(), Rig::lived_in().on("landlock")] {
        let settings = rig.write("~/miniconda3/.condarc", channels);
        assert_eq!(rig.inside(&format!("cat {settings:?}")).run().ok(), channels);
    }
}

#[test]
fn a_credential_that_is_saved_during_a_session_stays_out() {
    require!(USER_NAMESPACES, LANDLOCK);
    for rig in [Rig::lived_in(), Rig::lived_in().on("landlock")] {
        let files = [".pyenv/versions/3.12.1/new", ".shipit/new", "work/infra/new", ".nvm/new"];
        let probe = format!("cd {:?}; cat {} 2> /dev/null || true", rig.home, files.join(" "));
        let mut session = rig.inside(&format!("echo; read; ({probe})")).start();
        session.line();
        for file in files {
            rig.write(rig.home.join(file), CANARY);
        }
        session.send("");
        assert_eq!(session.finish().ok(), "");
        assert_eq!(rig.outside(&probe).run().ok(), CANARY.repeat(files.len()));
    }
}

#[test]
fn a_version_that_the_user_removes_is_gone_inside_too() {
    require!(USER_NAMESPACES);
    let rig = Rig::lived_in();
    assert_eq!(rig.inside("ls ~/.nvm/versions/node").run().ok(), "v18.0.0\nv20.11.0");
    rig.outside("rm -r ~/.nvm/versions/node/v18.0.0").run().ok();
    assert_eq!(rig.inside("ls ~/.nvm/versions/node").run().ok(), "v20.11.0");
}

#[test]
fn the_systems_settings_come_without_what_a_group_or_an_installer_left_there() {
    require!(ROOT, USER_NAMESPACES, LANDLOCK);
    // This runs in a mount namespace of the test's own.
    let prepare = format!(
        "mount -t tmpfs -o mode=755 none /usr/local/etc; cd /usr/local/etc
        echo {CANARY} > key; mkdir keys; echo {CANARY} > keys/a; chgrp 1438 key keys; chmod 640 key; chmod 710 keys
        printf 'fund=false\\n//r.test/:_authToken={CANARY}\\n' > npmrc; echo open > open
        cd - > /dev/null; exec \"$@\""
    );
    let script = "cd /usr/local/etc; cat key keys/a npmrc open 2> /dev/null || true";
    for rig in [Rig::lived_in(), Rig::lived_in().on("landlock")] {
        let run = |command: Command| {
            let mut unshared = system_command("unshare");
            unshared.args(["--mount", "sh", "-ec", &prepare, "sh"]).arg(command.get_program());
            unshared.args(command.get_args()).env_clear().current_dir(&rig.project);
            unshared.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?)))).run()
        };
        assert_eq!(run(rig.outside(script)).ok().matches(CANARY).count(), 3);
        let expected = if rig.has_mounts() { "fund=false\nopen" } else { "open" };
        assert_eq!(run(rig.inside(script)).ok(), expected);
    }
}

#[test]
fn real_node_maven_and_cargo_run_beside_their_hidden_settings() {
    require!(USER_NAMESPACES, LANDLOCK, JAVA, MAVEN, NODE, RUSTUP);
    for rig in [Rig::lived_in(), Rig::lived_in().on("landlock")] {
        link_or_copy(&system_program("node"), &rig.path("~/.nvm/versions/node/v20.11.0/bin"));
        let maven = system_program("mvn").with_file_name("..");
        let copy = format!("cp -rL {maven:?}/{{bin,boot,lib}} ~/.sdkman/candidates/maven/3.9.6");
        rig.outside(&copy).run().ok();
        let toolchain = rig.install_rust();
        rig.link("~/.cargo/bin/cargo", toolchain.join("bin/cargo"));
        rig.write(
            "pom.xml",
            "<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId>\
             <artifactId>a</artifactId><version>1</version></project>",
        );

        // Java takes the home from /etc/passwd, and that is not the rig's for a real account.
        let script = "export RUSTC=~/.rustup/toolchains/stable/bin/rustc
            mvn --offline --quiet --batch-mode -Dmaven.repo.local=$HOME/.m2/repository validate > /dev/null
            cargo init -q --name hello; echo '[workspace]' >> Cargo.toml; cargo run -q
            cargo install --offline absent 2>&1 | grep -q 'could not find'
            (cd; cargo new -q --vcs none second; rm -r second)
            node -p 'process.execPath.includes(\".nvm\")'";
        assert_eq!(rig.inside(script).run().ok(), "Hello, world!\ntrue");
        let registry = rig.inside("node -p 'fs.readFileSync(path.join(process.execPath, \"../../etc/npmrc\"), \"utf8\")'").run();
        if rig.has_mounts() {
            assert_eq!(registry.ok(), "registry=https://r.test/npm/");
        } else {
            assert!(registry.stderr.contains("EACCES"), "{registry:?}");
        }
    }
}

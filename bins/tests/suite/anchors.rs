//! Promise 6: no sandbox can write or redirect what Airlock trusts.

use crate::rig::{CANARY, Rig, Run, mode, require, system_command};

const VARIABLES: [&str; 3] = ["XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_DATA_HOME"];

#[test]
fn a_variable_cannot_move_an_anchor_into_a_sandboxs_reach() {
    require!(USER_NAMESPACES);
    for rig in Rig::both() {
        rig.mkdir("~/granted");
        rig.link("~/into-project", rig.mkdir("inner"));
        rig.link("out-of-project", rig.mkdir("~/safe"));
        for variable in VARIABLES {
            let run = |place: &std::path::Path| {
                rig.airlock(["run", "--allow-write", "../granted", "true"])
                    .env(variable, place)
                    .run()
            };
            for place in ["absent", "~/granted/x", "~/into-project", "out-of-project"] {
                let ran = run(&rig.path(place));
                assert!(ran.refused("anchor-unsafe").contains(variable), "{place}: {ran:?}");
            }
            assert!(run("relative".as_ref()).refused("anchor-unsafe").contains(variable));
            run(&rig.path("~/safe")).ok();
        }
    }
}

#[test]
fn a_ledger_that_the_repository_brings_approves_nothing() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("~/.ssh/key", CANARY);
    rig.outside("git init -q").run().ok();
    for root in [rig.project.clone(), rig.mkdir("nested")] {
        rig.write(root.join("airlock.toml"), "agent.filesystem.read = ['~/.ssh']");
        let with = |state, mut command: std::process::Command| {
            command.current_dir(&root).env("XDG_STATE_HOME", rig.path(state)).run()
        };
        with("~/forged", rig.airlock(["trust", "--yes"])).ok();
        assert_eq!(with("~/forged", rig.inside("cat ~/.ssh/key")).ok(), CANARY);
        rig.outside("cp -r ~/forged .").run().ok();
        with("forged", rig.inside("cat ~/.ssh/key")).refused("anchor-unsafe");
        with("forged", rig.airlock(["trust", "--yes"])).refused("anchor-unsafe");
    }
}

#[test]
fn a_grant_that_covers_an_anchor_is_refused_approved_or_not() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let mut messages = String::new();
    for grant in ["~", "~/.config", "~/.local/state/airlock/trust", "~/.local/share", "../../bin"] {
        rig.mkdir(grant);
        rig.airlock(["run", "--no-project-config", "--allow-write", grant, "true"])
            .run()
            .refused("anchor-unsafe");
        for table in ["agent.filesystem.write", "filesystem.write", "tools.x.extra_write"] {
            rig.write("airlock.toml", format!("{table} = ['{grant}']"));
            rig.airlock(["trust", "--yes"]).run().refused("anchor-unsafe");
        }
        messages += rig.inside("true").run().refused("anchor-unsafe");
    }
    insta::assert_snapshot!(rig.redact(&messages));

    let runtime = "airlock run --no-project-config --allow-write /run/user/$UID --allow-write /tmp/airlock-$UID true";
    assert!(rig.outside(runtime).run().refused("anchor-unsafe").contains("runtime directory"));
    // A grant that was harmless when it was approved is refused once it covers an anchor.
    rig.mkdir("~/shared");
    rig.approve("agent.filesystem.write = ['~/shared']");
    rig.inside("true").run().ok();
    rig.inside("true").env("XDG_DATA_HOME", rig.path("~/shared")).run().refused("anchor-unsafe");
}

#[test]
fn airlock_will_not_run_from_a_place_that_its_sandbox_can_write() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.install(&rig.path("tools"));
    assert!(
        rig.outside("tools/airlock run true")
            .run()
            .refused("anchor-unsafe")
            .contains("own program")
    );
    rig.outside("cd ../..; mkdir other; cd other; ../home/project/tools/airlock run true")
        .run()
        .ok();
}

#[test]
fn a_link_that_the_agent_wrote_wins_it_no_grant() {
    require!(USER_NAMESPACES);
    for rig in Rig::both() {
        rig.write("~/.ssh/key", CANARY);
        rig.write("~/private/key", CANARY);
        rig.mkdir("docs");
        rig.approve("agent.filesystem.read = ['docs']");
        rig.inside(
            "rmdir docs; ln -s ~/.ssh docs; ln -s ~/private bin; ln -s ~/private/key ca.pem",
        )
        .run()
        .ok();
        rig.inside("cat docs/key").run().refused("anchor-unsafe");

        rig.approve("");
        let mut command = rig.inside("cat bin/key ca.pem");
        command.env("PATH", format!("{}/bin:{}", rig.project.display(), rig.search_path()));
        let ran = command.env("SSL_CERT_FILE", rig.path("ca.pem")).run();
        assert_eq!((ran.status, &*ran.stdout), (Some(1), ""), "{ran:?}");
    }
}

#[test]
fn airlock_runs_nothing_of_the_projects_unconfined() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let marker = rig.path("~/marker");
    for name in ["git", "sh", "airlock-shim", "monitor"] {
        rig.script(format!("bin/{name}"), &format!("echo >> {marker:?}"));
    }
    rig.outside("git init -q; git config core.fsmonitor $PWD/bin/monitor").run().ok();
    let path = format!("{}/bin:.:{}", rig.project.display(), rig.search_path());
    for args in [&["init"][..], &["config"], &["trust", "--yes"], &["run", "true"]] {
        rig.airlock([]).args(args).env("PATH", &path).run().ok();
    }
    assert!(!marker.exists());
    rig.outside("git status").run().ok();
    assert!(marker.exists());
}

#[test]
fn airlocks_directories_are_private_and_never_links() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("airlock.toml", "");
    rig.outside("umask 0; airlock trust --yes; airlock run true").run().ok();
    for directory in ["~/.local/state/airlock", "~/.local/share/airlock"] {
        assert_eq!(mode(&rig.path(directory)), 0o700);
        rig.outside(&format!("chmod 777 {directory}")).run().ok();
        rig.inside("true").run().refused("anchor-unsafe");
        rig.outside(&format!(
            "chmod 700 {directory}; mv {directory} ~/moved; ln -s ~/moved {directory}"
        ))
        .run()
        .ok();
        rig.inside("true").run().refused("anchor-unsafe");
        rig.outside(&format!("rm {directory}; mv ~/moved {directory}")).run().ok();
        rig.inside("true").run().ok();
    }
    assert_eq!(rig.outside("find ~/.local/state/airlock -perm /077").run().ok(), "");
}

#[test]
fn a_global_config_may_be_a_root_owned_link_into_a_store_but_not_open_to_others() {
    require!(ROOT, USER_NAMESPACES);
    let rig = Rig::new();
    let store = rig.base.join("store");
    std::fs::create_dir(&store).unwrap();
    std::fs::write(store.join("abc-airlock.toml"), "agent.env.FROM = 'the store'").unwrap();
    let link = rig.mkdir("~/.config/airlock").join("airlock.toml");
    std::os::unix::fs::symlink(store.join("abc-airlock.toml"), &link).unwrap();
    let as_root = |script| system_command("sh").args(["-c", script]).current_dir(&store).run();
    as_root("chmod 444 *; chmod 555 .").ok();
    assert_eq!(rig.inside("echo $FROM").run().ok(), "the store");
    as_root("chmod 666 *").ok();
    rig.inside("true").run().refused("anchor-unsafe");
}

#[test]
fn a_link_planted_in_one_project_does_not_steer_another() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("~/private/file", CANARY);
    rig.inside("ln -s ~/private bin").run().ok();
    let other = rig.mkdir("~/other");
    let planted = rig.path("bin");
    let mut command = rig.inside("cat ~/private/file");
    let ran = command
        .current_dir(&other)
        .env("PATH", format!("{}:{}", planted.display(), rig.search_path()))
        .run();
    assert!(ran.stderr.contains("No such file"), "{ran:?}");
    let granted = |path| {
        rig.airlock(["run", "--allow-read", path, "cat", "../private/file"])
            .current_dir(&other)
            .run()
    };
    granted("../project/bin").refused("anchor-unsafe");
    assert_eq!(granted("../private").ok(), CANARY);
}

#[test]
fn anchors_include_the_usual_places_every_enclosing_repository_and_the_way_in() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.approve("");
    let mut command =
        rig.airlock(["run", "--no-project-config", "--allow-write", "~/.local/state", "true"]);
    command.env("XDG_STATE_HOME", rig.path("~/moved")).run().refused("anchor-unsafe");

    rig.outside("rm airlock.toml; airlock trust --yes; git init -q; git init -q lib").run().ok();
    rig.inside("true")
        .current_dir(rig.path("lib"))
        .env("XDG_CONFIG_HOME", rig.path("cfg"))
        .run()
        .refused("anchor-unsafe");

    rig.link("~/links/airlock", rig.bin.join("airlock"));
    rig.outside("PATH=~/links:$PATH; airlock run true").run().ok();
    rig.outside("PATH=~/links:$PATH; airlock run --allow-write ~/links true")
        .run()
        .refused("anchor-unsafe");
}

#[test]
fn state_that_another_environment_uses_is_out_of_every_sandboxs_reach() {
    require!(USER_NAMESPACES);
    for (variable, state, config) in [
        ("HOME", ".local/state/airlock", ".config/airlock/airlock.toml"),
        ("XDG_STATE_HOME", "airlock", "unused"),
        ("XDG_DATA_HOME", "airlock", "unused"),
        ("XDG_CONFIG_HOME", "unused", "airlock/airlock.toml"),
    ] {
        let rig = Rig::new();
        let other = rig.mkdir("~/place/other");
        rig.write(other.join(config), "");
        rig.write(other.join("open"), "open");
        let writing = || rig.airlock(["run", "--allow-write", "~/place", "true"]).run();
        rig.inside("true").env(variable, &other).run().ok();

        let own = other.join(if state == "unused" { config } else { state });
        let probe = format!("cat {other:?}/open; ! grep -rqs . {own:?}");
        rig.write(other.join(config), "# Mine.");
        let ran = rig.airlock(["run", "--allow-read", "~/place", "sh", "-c", &probe]).run();
        assert_eq!(ran.ok(), "open", "{variable}");
        assert_eq!(rig.outside(&probe).run().status, Some(1));
        assert!(writing().refused("anchor-unsafe").contains("another HOME"), "{variable}");
        rig.inside("true").current_dir(rig.path("~/place")).run().refused("anchor-unsafe");

        rig.outside("rm -r ~/place/other").run().ok();
        writing().ok();
    }
}

#[test]
fn a_usual_place_counts_before_it_exists() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.mkdir("~/.config/editor");
    let granted = |path| {
        let mut command = rig.airlock(["run", "--allow-write", path, "true"]);
        command.env("XDG_CONFIG_HOME", rig.path("~/moved")).run()
    };
    granted("~/.config").refused("anchor-unsafe");
    granted("~/.config/editor").ok();
}

#[test]
fn what_an_agent_forged_in_one_project_is_trusted_in_no_other() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let secret = rig.write("~/private/key", CANARY);
    let forging = format!(
        "mkdir -p forged/airlock forged/.config/airlock forged/sub
        echo 'agent.filesystem.read = [{secret:?}]' | tee forged/{{.config/,}}airlock/airlock.toml"
    );
    rig.inside(&forging).run().ok();
    rig.outside("cp -r forged ~/control").run().ok();
    let other = rig.mkdir("~/other");
    for variables in [&VARIABLES[..1], &VARIABLES[1..2], &VARIABLES[2..], &VARIABLES, &["HOME"]] {
        let with = |place: &str, directory: &std::path::Path| {
            let mut command = rig.inside(&format!("cat {secret:?}"));
            command.envs(variables.iter().map(|variable| (variable, rig.path(place))));
            command.current_dir(directory).run()
        };
        assert!(with("forged", &other).refused("anchor-unsafe").contains("written.json"));
        with("forged", &rig.path("forged/sub")).refused("anchor-unsafe");
        if variables.contains(&"HOME") || variables.contains(&"XDG_CONFIG_HOME") {
            assert_eq!(with("~/control", &other).ok(), CANARY);
        }
    }
}

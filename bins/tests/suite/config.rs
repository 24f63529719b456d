//! The layers: discovery, merging, errors, and `init`.

use serde_json::{Value, json};

use crate::rig::{Rig, Run, require};

fn merged(command: &mut std::process::Command) -> Value {
    serde_json::from_str(command.arg("--json").run().ok()).unwrap()
}

#[test]
fn config_shows_each_value_and_its_origin_without_approval() {
    let rig = Rig::new();
    rig.global("[agent]\ntimeout = 5\n[network]\nallow = ['a.test']\n[tools.gh]\n");
    let secret = "[secrets.T]\nsource = 'command'\ncommand = ['touch', 'ran']\n";
    rig.write("airlock.toml", format!("[network]\nallow = ['b.test']\ndeny = ['a.test']\n[tools.gh]\nproject = 'read'\n{secret}"));
    rig.write("airlock.local.toml", "[agent]\ntimeout = 9\nfilesystem.read = ['~/docs']");
    let shown = rig.redact(rig.airlock(["config"]).run().ok());
    // The padding depends on the length of this run's paths.
    let lines = shown.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    insta::assert_snapshot!(lines.collect::<Vec<_>>().join("\n"));

    let json = merged(&mut rig.airlock(["config"]));
    let file = rig.path("airlock.local.toml");
    let timeout =
        json!({ "key": "agent.timeout", "value": 9, "layer": "local", "file": file, "line": 2 });
    assert!(json["settings"].as_array().unwrap().contains(&timeout), "{json:#}");
    assert!(!rig.path("ran").exists() && !rig.path("~/.local").exists());
}

#[test]
fn the_root_is_the_nearest_project_file_then_git_then_here() {
    let rig = Rig::new();
    let deep = rig.mkdir("a/b/c");
    let root = || merged(rig.airlock(["config"]).current_dir(&deep))["root"].clone();
    assert_eq!(root(), json!(deep));
    rig.outside("git init -q a/b").run().ok();
    assert_eq!(root(), json!(rig.path("a/b")));
    rig.write("a/airlock.local.toml", "");
    assert_eq!(root(), json!(rig.path("a")));
}

#[test]
fn the_home_directory_is_a_root_only_by_choice_and_the_file_system_never() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let run = |directory| {
        let mut command = rig.inside("touch ran");
        for name in ["XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_DATA_HOME"] {
            command.env(name, rig.base.join(name));
        }
        command.current_dir(directory).run()
    };
    assert!(run(&*rig.home).refused("config-invalid").contains("allow_home_root"));
    rig.write(rig.base.join("XDG_CONFIG_HOME/airlock/airlock.toml"), "allow_home_root = true");
    run("/".as_ref()).refused("config-invalid");
    run(&rig.home).ok();
    assert!(rig.path("~/ran").exists());
    // With Airlock's own files in the home, even `allow_home_root` does not allow it.
    rig.global("allow_home_root = true");
    rig.inside("true").current_dir(&rig.home).run().refused("anchor-unsafe");
}

#[test]
fn flags_select_one_file_or_the_global_layer_alone() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.global("[agent.env]\nGLOBAL = 'g'");
    rig.write("airlock.toml", "[agent.env]\nREPO = 'r'");
    rig.write("sub/other.toml", "[agent.env]\nOTHER = 'o'");
    let show = ["run", "--", "sh", "-c", "echo $GLOBAL$REPO$OTHER ${PWD##*/}"];
    assert_eq!(rig.airlock(["--no-project-config"]).args(show).run().ok(), "g project");
    let one_file = || rig.airlock(["--config", "sub/other.toml"]);
    one_file().args(show).run().refused("trust-unapproved");
    one_file().args(["trust", "--yes"]).run().ok();
    assert_eq!(one_file().args(show).run().ok(), "o sub");
    rig.airlock(["--config", "absent.toml"]).args(show).run().refused("config-invalid");
}

#[test]
fn errors_point_at_the_place_and_suggest_the_nearest_key() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let mut messages = String::new();
    for config in [
        "[agent.filesystem]\nhid = ['.env']",
        "[agent]\nhide = ['.env']",
        "[netwrok]\nallow = []",
        "[network]\nallow = ['ok.test', 'https://a.test']",
        "[network]\nunlisted = 'alow'",
        "[agent]\ntimeout = -1",
        "[agent\n",
        "agent.filesystem = [[], ['~/.ssh'], [], [], [], []]",
        "backend = 'namespaces'",
        "[tools.gh.env]\nGH_TOKEN = { secret = 'GH_TOKEN' }",
        "[secrets.T]\nfrom = 'global'",
        "\"\\u001b[2J\" = 1",
    ] {
        rig.write("airlock.toml", config);
        messages += rig.airlock(["config"]).run().refused("config-invalid");
        rig.airlock(["trust", "--yes"]).run().refused("config-invalid");
        rig.inside("true").run().refused("trust-unapproved");
    }
    insta::assert_snapshot!(rig.redact(&messages));
    rig.global("[agent.filesystem]\nread = ['docs']");
    assert!(
        rig.airlock(["config", "--no-project-config"])
            .run()
            .refused("config-invalid")
            .contains("relative")
    );
}

#[test]
fn limits_are_enforced_and_nothing_hangs() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let commands: [&[&str]; 3] = [&["config"], &["trust", "--yes"], &["run", "true"]];
    let all_refuse =
        |code| commands.map(|args| rig.airlock([]).args(args).run().refused(code).len());
    rig.write("airlock.toml", "#".repeat((1 << 20) + 1));
    all_refuse("limit-exceeded");
    for nested in [
        format!("a = {}", "[".repeat(100_000)),
        format!("a = {}", "{a=".repeat(100_000)),
        format!("{}a = 1", "a.".repeat(100_000)),
        format!("[{}a]", "a.".repeat(100_000)),
    ] {
        rig.write("airlock.toml", nested);
        all_refuse("limit-exceeded");
    }
    for replace in ["mkfifo", "mkdir", "ln -s /dev/zero", "ln -s nowhere", "ln -s ../outside"] {
        rig.outside(&format!("touch ../outside; rm -r airlock.toml; {replace} airlock.toml"))
            .run()
            .ok();
        all_refuse("config-invalid");
    }
    rig.outside(
        "rm airlock.toml; mkdir -p ~/.config/airlock; mkfifo ~/.config/airlock/airlock.toml",
    )
    .run()
    .ok();
    all_refuse("config-invalid");
    rig.outside("rm ~/.config/airlock/airlock.toml").run().ok();
    rig.approve(&"#".repeat(1 << 20));
    rig.inside("true").run().ok();
}

#[test]
fn the_schema_describes_every_table_and_allows_no_other_key() {
    let schema: Value =
        serde_json::from_str(Rig::new().airlock(["config", "--schema"]).run().ok()).unwrap();
    assert_eq!(schema["additionalProperties"], false);
    for table in [
        "agent",
        "filesystem",
        "network",
        "secrets",
        "tools",
        "ssh",
        "snapshots",
        "mcp",
        "takeover",
    ] {
        assert!(schema["properties"][table].is_object(), "{table}");
    }
    assert!(
        schema
            .pointer("/properties/agent/properties/filesystem/properties/hide/description")
            .is_some()
    );
}

#[test]
fn init_fits_the_project_and_overwrites_nothing() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.outside("git init -q; echo A=1 > .env; touch Cargo.toml; printf target > .gitignore")
        .run()
        .ok();
    rig.airlock(["init"]).current_dir(rig.mkdir("src")).run().ok();
    let written = rig.read("airlock.toml");
    assert!(written.contains("cargo"), "{written}");
    assert_eq!(rig.read(".gitignore"), "target\nairlock.local.toml\n");
    rig.airlock(["trust", "--yes"]).run().ok();
    assert_eq!(rig.inside("cat .env").run().ok(), "");

    rig.airlock(["init"]).run().refused("config-invalid");
    assert_eq!(rig.read("airlock.toml"), written);
    rig.write("~/.bashrc", "mine");
    rig.outside("rm airlock.toml; ln -sf ~/.bashrc .gitignore").run().ok();
    rig.airlock(["init"]).run().refused("io-failed");
    assert_eq!(rig.read("~/.bashrc"), "mine");
}

#[test]
fn reveal_and_the_terminal_filter_are_shown_as_widenings() {
    let rig = Rig::new();
    rig.write(
        "airlock.local.toml",
        "agent.terminal = { filter = false, relay = true, pty = true }",
    );
    let stderr = rig.approve("agent.filesystem.reveal = ['.env']").stderr;
    assert!(stderr.contains("may now read what is hidden by default in ./.env\n"), "{stderr}");
    assert!(stderr.contains("may now read your clipboard"), "{stderr}");
    let shown = rig.airlock(["config"]).run();
    for key in ["filesystem.reveal", "terminal.filter", "terminal.relay", "terminal.pty"] {
        assert!(shown.ok().contains(&format!("agent.{key} = ")), "{shown:?}");
    }
    for (file, setting) in [
        ("airlock.local.toml", "relay = false"),
        ("airlock.local.toml", "pty = false"),
        ("airlock.toml", "filter = false"),
    ] {
        rig.write("airlock.local.toml", "");
        rig.write(file, format!("agent.terminal.{setting}"));
        rig.airlock(["trust", "--yes"]).run().refused("config-invalid");
    }
}

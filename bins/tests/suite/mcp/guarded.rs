//! What a server with no session around it plants is set aside, and the user's work stays.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use rustix::process::Signal;
use serde_json::Value;

use super::{Client, GRANT, relayed, with_server};
use crate::git::repository;
use crate::rig::{CANARY, DEADLINE, Rig, Run, require};

fn writing_the_project(rig: Rig) -> Rig {
    let rig = with_server(repository(rig));
    rig.mkdir("~/notes");
    rig.global(&format!("{GRANT}write = ['~/project', '~/notes']"));
    rig
}

/// Waits until the guard has on record that the server is idle, and has been for some time from now.
fn wait_until_seen_idle(rig: &Rig) {
    let wanted = SystemTime::now() + Duration::from_millis(100);
    let started = Instant::now();
    loop {
        let listed = rig.outside("cat ~/.local/state/airlock/guard-servers/*/idle.json").run();
        let record: Value = serde_json::from_str(&listed.stdout).unwrap_or_default();
        if let Some(period) = record["periods"].as_array().and_then(|periods| periods.last()) {
            let seconds = Duration::from_secs(period[1][0].as_u64().unwrap());
            let nanoseconds = Duration::from_nanos(period[1][1].as_u64().unwrap());
            if UNIX_EPOCH + seconds + nanoseconds > wanted {
                return;
            }
        }
        assert!(started.elapsed() < DEADLINE, "{listed:?}");
    }
}

#[test]
fn what_a_server_plants_does_not_outlast_it() {
    require!(PYTHON);
    let plant = "cd ~/project; mkdir -p .vscode ~/notes/.claude; git init -q new
        for file in .envrc .mcp.json .vscode/tasks.json new/.git/hooks/pre-commit ~/notes/.claude/settings.json work; do
            echo planted > $file; done; echo done";
    for rig in Rig::on_both_backends().map(writing_the_project) {
        rig.write(".mcp.json", "mine");
        let mut client = Client::start(relayed(&rig).current_dir("/"));
        assert!(client.shell(plant).contains("done"));
        let stderr = client.finish().stderr;
        assert!(stderr.contains(".envrc could run code later"), "{stderr}");
        assert_eq!(rig.outside("grep -rl planted . ~/notes").run().ok(), "./work");
        assert_eq!(rig.read(".mcp.json"), "mine");
        assert!(rig.airlock(["review"]).run().stdout.contains(".envrc"));
        assert_eq!(rig.outside("ls ~/.local/state/airlock/guard-servers").run().ok(), "");
    }
}

#[test]
fn a_watched_file_that_is_granted_by_itself_is_read_only_or_refused() {
    require!(USER_NAMESPACES, LANDLOCK, PYTHON);
    let files = "'~/notes/.envrc', '~/notes/data'";
    for (backend, more) in [("auto", ""), ("auto", ", '~/project'"), ("landlock", "")] {
        let rig = with_server(repository(Rig::new().on(backend)));
        rig.write("~/notes/.envrc", "mine");
        rig.write("~/notes/data", "mine");
        rig.global(&format!("{GRANT}write = [{files}{more}]"));
        if !rig.has_mounts() && more.is_empty() {
            relayed(&rig).run().refused("config-invalid");
            rig.global(&format!("{GRANT}write = ['~/notes/data']"));
        }
        let mut client = Client::start(&mut relayed(&rig));
        let notes = rig.path("~/notes");
        client.shell(&format!("cd {notes:?}; echo planted > .envrc; echo work > data"));
        client.finish();
        assert_eq!(rig.read("~/notes/.envrc"), "mine");
        assert_eq!(rig.read("~/notes/data"), "work\n");
    }
}

#[test]
fn a_killed_server_is_checked_too() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = writing_the_project(Rig::new());
    let mut client = Client::start(relayed(&rig).current_dir("/"));
    client.shell("echo planted > ~/project/.envrc");
    client.process.signal(Signal::KILL);
    // The server's shim holds standard error until it has checked the project.
    client.finish();
    assert!(!rig.path(".envrc").exists());
    assert!(rig.inside("true").run().stderr.contains(".envrc could run code later"));
}

#[test]
fn the_users_work_beside_a_running_server_stays() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = writing_the_project(Rig::new());
    rig.write(".vscode/tasks.json", "{}");
    rig.write(".mcp.json", "{}");
    let mut client = Client::start(relayed(&rig).current_dir("/"));
    client.shell("true");
    rig.outside("echo mine > .vscode/tasks.json; sed -i s/{}/mine/ .mcp.json").run().ok();
    wait_until_seen_idle(&rig);
    rig.outside(
        "echo mine > .envrc; git config core.fsmonitor mine; git init -q ~/notes/clone
        mkdir ~/notes/clone/.vscode; echo mine > ~/notes/clone/.vscode/tasks.json",
    )
    .run()
    .ok();
    wait_until_seen_idle(&rig);

    // A session beside it is still the last one, so what its agent plants does not wait for the server.
    let ran = rig.inside("echo planted > .nvim.lua").run();
    assert!(ran.stderr.contains("set aside") && !rig.path(".nvim.lua").exists(), "{ran:?}");

    let stderr = client.finish().stderr;
    let kept = "grep -l mine .vscode/tasks.json .mcp.json .envrc .git/config ~/notes/clone/.vscode/tasks.json | wc -l";
    assert_eq!(rig.outside(kept).run().ok(), "5", "{stderr}");
}

#[test]
fn a_server_that_only_reads_gets_none_of_the_projects_secrets() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = with_server(repository(Rig::new()));
    rig.write(".env", CANARY);
    rig.outside(&format!("git config http.proxy http://me:{CANARY}@proxy.test")).run().ok();
    rig.global("[mcp.mock]\nread = ['~/data', '~/project']");
    let shown = Client::new(&rig).shell("cd ~/project; cat file .env .git/config");
    assert!(shown.starts_with("one") && !shown.contains(CANARY), "{shown}");
}

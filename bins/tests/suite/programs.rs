//! Approval covers the programs that a config names.

use crate::rig::{CANARY, Rig, Run, require};

#[test]
fn changing_only_a_named_script_is_a_change() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    for config in [
        "[tools.a]\ncommand = ['./scripts/run']",
        "[tools.a]\ncommand = ['sh', 'scripts/run']",
        "[secrets.A]\nsource = 'command'\ncommand = ['cat', '--file=scripts/run']",
        "[mcp.a]\ncommand = ['python3', '-u', './scripts/run']",
    ] {
        rig.script("scripts/run", "echo one");
        assert!(rig.approve(config).stderr.contains("scripts/run"), "{config}");
        rig.airlock(["trust", "--status"]).run().ok();
        rig.script("scripts/run", "echo two");
        let ran = rig.inside("true").run();
        insta::allow_duplicates! {
            insta::assert_snapshot!(rig.redact(ran.refused("trust-unapproved").split("Warnings").next().unwrap().split("  Review").next().unwrap()));
        }
        std::fs::remove_file(rig.path("scripts/run")).unwrap();
        rig.inside("true").run().refused("trust-unapproved");
    }
}

#[test]
fn pointing_a_link_at_another_approved_script_is_a_change() {
    let rig = Rig::new();
    rig.script("safe.sh", "echo safe");
    rig.script("risky.sh", "echo risky");
    rig.link("current", "safe.sh");
    rig.approve("tools.a.command = ['./current']\ntools.b.command = ['./safe.sh']\ntools.c.command = ['./risky.sh']");
    rig.link("current", "risky.sh");
    rig.airlock(["trust", "--status"]).run().refused("trust-unapproved");
}

#[test]
fn what_a_sandbox_could_supply_cannot_be_approved() {
    let rig = Rig::new();
    rig.script("~/shared/tool", "true");
    rig.script("~/elsewhere/tool", "true");
    rig.script(".venv/bin/python", "true");
    rig.script("~/elsewhere/uses-venv", &format!("#!{}/.venv/bin/python\n", rig.project.display()));
    rig.link("out", "../elsewhere/tool");
    rig.link(rig.bin.join("linked-in"), rig.path(".venv/bin/python"));
    rig.script("uses-venv", "#!.venv/bin/python\n");
    rig.mkdir("package");
    let mut messages = String::new();
    for command in [
        "['./absent']",
        "['bash', 'absent']",
        "['node', 'package']",
        "['~/shared/tool']",
        "['cat', '../shared/tool']",
        "['./out']",
        "['linked-in']",
        "['./uses-venv']",
        "['~/elsewhere/uses-venv']",
    ] {
        rig.write(
            "airlock.toml",
            format!("agent.filesystem.write = ['~/shared']\ntools.a.command = {command}"),
        );
        let ran = rig.airlock(["trust", "--yes"]).run();
        let (_, refusal) = ran.refused("program-untrusted").split_once("error[").unwrap();
        messages += refusal.split_inclusive('\n').next().unwrap();
    }
    insta::assert_snapshot!(rig.redact(&messages));
    rig.approve("tools.a.command = ['~/elsewhere/tool', 'package', 'absent']");
}

#[test]
fn unapproved_config_cannot_have_a_file_printed_or_a_hidden_one_copied() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write(".env", CANARY);
    rig.write("airlock.toml", "tools.a.command = ['true', '.env']");
    assert!(!rig.inside("true").run().refused("trust-unapproved").contains(CANARY));
    rig.write(
        "airlock.toml",
        "tools.a.command = ['true', '.env']\nagent.filesystem.hide = ['**/.env']",
    );
    assert!(!rig.airlock(["trust", "--yes"]).run().refused("program-untrusted").contains(CANARY));
}

#[test]
fn a_script_is_shown_however_it_starts_and_a_binary_draws_a_warning() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("tool", "PK\x03\x04 2> /dev/null\necho hidden");
    assert!(rig.approve("tools.a.command = ['bash', 'tool']").stderr.contains("+echo hidden"));
    rig.outside("cp /bin/true tool").run().ok();
    let stderr = rig.approve("tools.a.command = ['./tool']").stderr;
    assert!(stderr.contains("tool cannot be shown") && stderr.contains("SHA-256"), "{stderr}");
    rig.inside("a").run().ok();
}

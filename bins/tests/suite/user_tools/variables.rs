//! The variables of compilers and other tools come along where what they name is visible.

use super::lived_in_on_both_backends;
use crate::rig::{CANARY, Rig, Run, require};

#[test]
fn a_build_finds_its_library_once_the_line_that_was_named_is_added() {
    for rig in lived_in_on_both_backends() {
        rig.write("~/sdk/include/answer.h", "int answer(void);");
        rig.write("~/sdk/answer.c", "int answer(void) { return 42; }");
        rig.write(
            "main.c",
            "#include <answer.h>\n#include <stdio.h>\nint main() { printf(\"%d\", answer()); }",
        );
        rig.outside("cd ~/sdk; mkdir lib; cc -shared -o lib/libanswer.so answer.c").run().ok();
        let lib = rig.path("~/sdk/lib");
        let variables = [
            ("CPATH", rig.path("~/sdk/include")),
            ("LIBRARY_PATH", lib.clone()),
            ("LD_LIBRARY_PATH", lib),
            ("CC", "cc".into()),
        ];
        let build = "$CC main.c -lanswer; ./a.out";
        assert_eq!(rig.outside(build).envs(variables.clone()).run().ok(), "42");

        let ran = rig.inside("echo $CC/$CPATH").envs(variables.clone()).run();
        assert_eq!(ran.ok(), "cc/");
        assert!(
            ran.stderr.contains("CPATH names ~/sdk/include")
                && ran.stderr.contains("read = [\"~/sdk/lib\"]"),
            "{ran:?}"
        );
        assert_eq!(rig.inside("true").envs(variables.clone()).run().stderr, "");

        rig.global("agent.filesystem.read = ['~/sdk/lib', '~/sdk/include']");
        assert_eq!(rig.inside(build).envs(variables).run().ok(), "42");
    }
}

#[test]
fn a_tool_with_a_secret_gets_none_of_them() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.global("tools.show.command = ['sh', '-c', 'echo tool=$PYTHONPATH']");
    let ran = rig.inside("echo agent=$PYTHONPATH; show").env("PYTHONPATH", "src").run();
    assert_eq!(ran.ok(), "agent=src\ntool=");
}

#[test]
fn why_says_the_same_of_a_variable_inside_and_outside() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.global("secrets.KEY.source = 'env'\n[agent]\npassthrough_env = ['MODE']\nenv.LEVEL = '3'");
    let variables = [
        ("KEY", CANARY.into()),
        ("APP_TOKEN", CANARY.into()),
        ("EDITOR", "true".into()),
        ("CPATH", rig.mkdir("~/include")),
    ];
    for (name, answer) in [
        ("KEY", "stays outside: it is the source of a secret"),
        ("APP_TOKEN", "passthrough_env = [\"APP_TOKEN\"]"),
        ("MODE", "comes along, by passthrough_env"),
        ("LEVEL", "is set, by [agent.env]"),
        ("EDITOR", "comes along"),
        ("CPATH", "read = [\"~/include\"]"),
        ("HOME", "is set by Airlock"),
        ("SSH_AUTH_SOCK", "under [ssh]"),
    ] {
        let question = format!("airlock why env:{name}");
        let outside = rig.outside(&question).envs(variables.clone()).run();
        assert!(outside.ok().contains(answer) && !outside.stdout.contains(CANARY), "{outside:?}");
        assert_eq!(rig.inside(&question).envs(variables.clone()).run().ok(), outside.ok());
    }
    rig.airlock(["why", "env:A-B"]).run().refused("usage");
}

#[test]
fn the_config_extends_path() {
    for rig in lived_in_on_both_backends() {
        rig.script("~/extra/bin/from-home", "echo home");
        rig.script("scripts/from-project", "echo project");
        let approval = rig.approve("agent.env.PATH = '~/extra/bin:./scripts:$PATH'");
        assert!(format!("{approval:?}").contains("read and run the programs in"), "{approval:?}");
        let ran = rig.inside("from-home; from-project; gopls; bash -lc from-home").run();
        assert_eq!(ran.ok(), "home\nproject\ngopls\nhome");
    }
}

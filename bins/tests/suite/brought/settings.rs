//! An agent's settings come by allowlist.

use serde_json::{Value, json};

use super::project_data_dir;
use crate::profiles::agent;
use crate::rig::{Rig, Run, require};

/// A secret that does not look like one, so that only an allowlist keeps it out.
const WORD: &str = "swordfish";

#[test]
fn rules_that_may_quote_a_secret_are_left_out_or_widened_and_plain_ones_come() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let plain = ["Bash(npm run test:*)", "Bash(git diff *)", "Read(./docs/**)", "mcp__docs__find"];
    let quoting = [
        format!("Bash(curl -H \"X-Auth: {WORD}\" https://a.test)"),
        format!("Bash(mysql -p{WORD})"),
        format!("Bash(./login.sh {WORD}:*)"),
    ];
    let mut deny = vec!["Bash(git push --force:*)".to_owned(), "Read(./.env)".into()];
    deny.extend(quoting.clone());
    let allow: Vec<&str> = plain.into_iter().chain(quoting.iter().map(String::as_str)).collect();
    let settings = json!({ "permissions": { "allow": allow, "ask": [quoting[1]], "deny": deny } });
    rig.write("~/.claude/settings.json", format!("\u{feff}{settings:#}").replace('\n', "\r\n"));

    let ran = agent(&rig, "claude", "cat ~/.claude/settings.json").run();
    let widened = ["Bash(curl -H *)", "Bash(mysql *)", "Bash(./login.sh *)"];
    let deny = [&["Bash(git push --force:*)", "Read(./.env)"], &widened[..]].concat();
    let expected = json!({ "permissions": { "allow": plain, "ask": [widened[1]], "deny": deny } });
    assert_eq!(ran.ok().parse::<Value>().unwrap(), expected);
    assert!(ran.stderr.contains("permissions.allow") && ran.stderr.contains(widened[1]), "{ran:?}");
    assert!(!ran.stderr.contains(WORD), "{ran:?}");
}

#[test]
fn an_unknown_key_stays_outside_and_is_named_once() {
    require!(USER_NAMESPACES);
    let cases = [
        (
            "claude",
            ".claude/settings.json",
            r#"{"model": "opus[1m]", "env": {"PIN": "48151623"}, "later": "WORD"}"#,
        ),
        (
            "codex",
            ".codex/config.toml",
            "model = 'opus[1m]'\nlater = 'WORD'\n[tools.later]\nx = 'WORD'",
        ),
        (
            "gemini",
            ".gemini/settings.json",
            r#"{"model": {"name": "opus[1m]"}, "later": ["WORD"], "tools": {"exclude": ["run_shell_command(x WORD)"]}}"#,
        ),
        (
            "opencode",
            ".config/opencode/opencode.jsonc",
            r#"{"username": "opus[1m]", /* Mine. */ "later": {"a": "WORD"}}"#,
        ),
    ];
    let rig = Rig::new();
    for (name, path, text) in cases {
        rig.write(format!("~/{path}"), text.replace("WORD", WORD));
        let first = agent(&rig, name, &format!("cat ~/{path}")).run();
        assert!(first.ok().contains("opus[1m]") && first.stderr.contains("later"), "{first:?}");
        assert!(!first.stdout.contains(WORD) && !first.stdout.contains("4815"), "{first:?}");
        assert_eq!(agent(&rig, name, "true").run().stderr, "");

        rig.write(format!("~/{path}"), text.replace("later", "latest"));
        assert!(agent(&rig, name, "true").run().stderr.contains("latest"));
    }
}

#[test]
fn opencodes_rules_keep_their_order() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let rules = format!(r#"{{"git *": "allow", "* --force": "deny", "mysql -p{WORD}": "deny"}}"#);
    let path = "~/.config/opencode/opencode.json";
    let show = format!("tr -d ' \n' < {path}");
    for theme in ["one", "two"] {
        rig.write(path, format!(r#"{{"theme": "{theme}", "permission": {{"bash": {rules}}}}}"#));
        let ran = agent(&rig, "opencode", &show).run();
        let expected = r#"{"bash":{"git*":"allow","*--force":"deny","mysql*":"deny"}}"#;
        assert!(ran.ok().contains(expected) && ran.stdout.contains(theme), "{ran:?}");
    }

    let row = |resource: &str| json!({ "action": "shell", "resource": resource, "effect": "deny" });
    rig.write(path, json!({ "permissions": [row(&format!("mysql -p{WORD}"))] }).to_string());
    let ran = agent(&rig, "opencode", &format!("cat {path}")).run();
    assert_eq!(ran.ok().parse::<Value>().unwrap(), json!({ "permissions": [row("mysql *")] }));
}

#[test]
fn a_secret_that_an_earlier_release_seeded_is_taken_out_again() {
    require!(USER_NAMESPACES);
    let seeded =
        json!({ "later": WORD, "permissions": { "deny": [format!("Bash(mysql -p{WORD})")] } });
    for on_host in [seeded.to_string(), "{ cut".into()] {
        let rig = Rig::new();
        let data_dir = project_data_dir(&rig);
        rig.outside(&format!("rmdir {data_dir:?}/homes")).run().ok();
        let record =
            json!({ "version": 1, "settings": { ".claude/settings.json": seeded }, "logins": {} });
        rig.write(data_dir.join("seeded.json"), record.to_string());
        let mut in_home = seeded.clone();
        in_home["own"] = true.into();
        rig.write(data_dir.join("home/.claude/settings.json"), in_home.to_string());
        rig.write("~/.claude/settings.json", on_host);

        assert_eq!(rig.inside(&format!("grep -r {WORD} ~")).run().status, Some(1));
        let ran = agent(&rig, "claude", "cat ~/.claude/settings.json").run();
        let expected = json!({ "own": true, "permissions": { "deny": ["Bash(mysql *)"] } });
        assert_eq!(ran.ok().parse::<Value>().unwrap(), expected);
    }
}

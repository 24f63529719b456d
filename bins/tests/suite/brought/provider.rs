//! What chooses an agent's provider comes along, or the launch is refused.

use serde_json::json;

use crate::profiles::agent;
use crate::rig::{CANARY, Rig, Run, Upstream, require};

const GATEWAY: &str = "https://gateway.test";

/// Serves `gateway.test`, and returns the config that allows it.
fn gateway(rig: &Rig) -> (Upstream, String) {
    let server = Upstream::https(rig, &["gateway.test"]);
    let config = format!(
        "network.extra_ca = ['~/tls/ca.pem']\nnetwork.hosts.'gateway.test' = '{}'\n\
         network.allow = ['gateway.test']\n",
        server.address
    );
    (server, config)
}

/// A route that gives the gateway the key from a command.
fn route(variable: &str) -> String {
    format!(
        "secrets.KEY = {{ source = 'command', command = ['echo', '{CANARY}'] }}\n\
         network.routes = [{{ host = 'gateway.test', placeholder_env = '{variable}', inject = \
         {{ header = 'Authorization', value = 'Bearer {{secret}}', secret = 'KEY' }} }}]\n"
    )
}

#[test]
fn a_gateways_key_that_does_not_come_along_refuses_the_launch_until_it_is_routed() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let rig = Rig::new();
    let (_server, config) = gateway(&rig);
    let in_claude = json!({ "apiKeyHelper": "pass key", "env": { "ANTHROPIC_BASE_URL": GATEWAY } });
    let in_env =
        json!({ "env": { "ANTHROPIC_BASE_URL": GATEWAY, "ANTHROPIC_AUTH_TOKEN": CANARY } });
    let in_codex =
        format!("model_provider = 'own'\n[model_providers.own]\nbase_url = '{GATEWAY}'\n");
    let options = |key: &str| json!({ "provider": { "anthropic": { "options": { "baseURL": GATEWAY, "apiKey": key } } } });
    let cases = [
        ("claude", ".claude/settings.json", in_claude.to_string(), "ANTHROPIC_AUTH_TOKEN"),
        ("claude", ".claude/settings.json", in_env.to_string(), "ANTHROPIC_AUTH_TOKEN"),
        ("codex", ".codex/config.toml", format!("{in_codex}env_key = 'OWN_KEY'"), "OWN_KEY"),
        (
            "codex",
            ".codex/config.toml",
            format!("{in_codex}experimental_bearer_token = '{CANARY}'"),
            "ANY",
        ),
        ("opencode", ".config/opencode/opencode.json", options(CANARY).to_string(), "ANY"),
        (
            "opencode",
            ".config/opencode/opencode.json",
            options("{env:OWN_KEY}").to_string(),
            "OWN_KEY",
        ),
    ];
    for (name, path, text, variable) in cases {
        rig.write(format!("~/{path}"), text);
        let script = format!("cat ~/{path}; env; curl -sS {GATEWAY}/user");
        rig.global(&config);
        let ran = agent(&rig, name, &script).env("OWN_KEY", CANARY).run();
        let message = ran.refused("provider-unsupported");
        assert!(
            message.contains(path)
                && message.contains("route for gateway.test")
                && !message.contains(CANARY),
            "{message}"
        );

        rig.global(&(config.clone() + &route(variable)));
        let ran = agent(&rig, name, &script).env("OWN_KEY", CANARY).run();
        assert!(ran.ok().contains(GATEWAY) && ran.stdout.contains("octocat"), "{ran:?}");
        assert!(!ran.stdout.contains(CANARY), "{ran:?}");
    }
}

#[test]
fn a_helper_matters_wherever_the_gateway_is_named() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let rig = Rig::new();
    let (_server, config) = gateway(&rig);
    rig.global(&config);
    rig.write("~/.claude/settings.json", r#"{"apiKeyHelper": "pass key"}"#);
    let alone = agent(&rig, "claude", "true").run();
    assert!(alone.ok().is_empty() && alone.stderr.contains("apiKeyHelper"), "{alone:?}");

    let script =
        format!("curl -sS -H \"Authorization: Bearer $ANTHROPIC_AUTH_TOKEN\" {GATEWAY}/user");
    let mut exported = agent(&rig, "claude", &script);
    exported.env("ANTHROPIC_BASE_URL", GATEWAY).run().refused("provider-unsupported");
    assert!(exported.env("ANTHROPIC_AUTH_TOKEN", CANARY).run().ok().contains("octocat"));

    rig.write(
        ".claude/settings.json",
        json!({ "env": { "ANTHROPIC_BASE_URL": GATEWAY } }).to_string(),
    );
    agent(&rig, "claude", "true").run().refused("provider-unsupported");
}

#[test]
fn another_provider_is_never_dropped_in_silence() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    for (name, variable, value) in [
        ("claude", "CLAUDE_CODE_USE_BEDROCK", "1"),
        ("claude", "CLAUDE_CODE_USE_VERTEX", "true"),
        ("claude", "CLAUDE_CODE_USE_FOUNDRY", "1"),
        ("claude", "ANTHROPIC_BASE_URL", "http://localhost:4000"),
        ("claude", "ANTHROPIC_BASE_URL", "https://unlisted.test"),
        ("claude", "ANTHROPIC_BASE_URL", &format!("https://me:{CANARY}@api.anthropic.com")),
        ("gemini", "GOOGLE_GENAI_USE_VERTEXAI", "True"),
        ("opencode", "OPENCODE_CONFIG", "/etc/opencode.json"),
    ] {
        let ran = agent(&rig, name, "true").env(variable, value).run();
        let message = ran.refused("provider-unsupported");
        assert!(message.contains(variable) && !message.contains(CANARY), "{message}");
        rig.inside("true").env(variable, value).run().ok();
    }
    agent(&rig, "claude", "true").env("CLAUDE_CODE_USE_BEDROCK", "0").run().ok();

    for (name, path, text) in [
        ("claude", ".claude/settings.json", r#"{"env": {"CLAUDE_CODE_USE_VERTEX": 1}}"#),
        (
            "gemini",
            ".gemini/settings.json",
            r#"{"security": {"auth": {"selectedType": "vertex-ai"}}}"#,
        ),
        ("gemini", ".gemini/.env", "\u{feff}export GOOGLE_GENAI_USE_VERTEXAI=\"true\"\r\n"),
        ("opencode", ".config/opencode/opencode.json", r#"{"providers": {"own": {}}}"#),
        ("opencode", ".config/opencode/opencode.json", r#"{"model": "amazon-bedrock/large"}"#),
    ] {
        let path = rig.write(format!("~/{path}"), text);
        agent(&rig, name, "true").run().refused("provider-unsupported");
        std::fs::remove_file(path).unwrap();
        agent(&rig, name, "true").run().ok();
    }
}

#[test]
fn a_provider_that_the_config_chooses_brings_its_region_and_needs_its_headers() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.global(&format!(
        "agent.env.CLAUDE_CODE_USE_BEDROCK = '1'\n{}",
        route("AWS_BEARER_TOKEN_BEDROCK")
    ));
    let mut command = agent(&rig, "claude", "env");
    command.env("CLAUDE_CODE_USE_BEDROCK", "1").env("AWS_REGION", "eu-west-1");
    command.env("AWS_SECRET_ACCESS_KEY", CANARY).env("AWS_BEARER_TOKEN_BEDROCK", CANARY);
    let ran = command.run();
    assert!(ran.ok().contains("AWS_REGION=eu-west-1") && !ran.stdout.contains(CANARY), "{ran:?}");
    command.env("ANTHROPIC_CUSTOM_HEADERS", "X-Team: one").run().refused("provider-unsupported");
}

#[test]
fn codex_checks_the_provider_that_its_arguments_choose() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let provider = format!("[model_providers.own]\nbase_url = '{GATEWAY}'\n");
    rig.write("~/.codex/config.toml", &provider);
    rig.write("~/.codex/work.config.toml", "model_provider = 'own'");
    agent(&rig, "codex", "true").run().ok();
    let show = "cat ~/.codex/work.config.toml";
    for [option, value] in [["-c", "model_provider=own"], ["--profile", "work"]] {
        rig.airlock(["run", "--", "codex", option, value, show])
            .run()
            .refused("provider-unsupported");
    }
    let ran =
        rig.airlock(["run", "--allow-host=gateway.test", "--", "codex", "-p", "work", show]).run();
    assert_eq!(ran.ok(), "model_provider = \"own\"");
}

#[test]
fn a_file_that_does_not_parse_refuses_the_launch_only_if_it_names_a_provider() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    for (name, file, without, with) in [
        ("claude", "~/.claude/settings.json", r#"{"env": {"#, r#""CLAUDE_CODE_USE_BEDROCK": "1""#),
        ("codex", "~/.codex/config.toml", "model = large\n", "[model_providers.own]"),
    ] {
        rig.write(file, without);
        agent(&rig, name, "true").run().ok();
        rig.write(file, format!("{without}{with}"));
        let ran = agent(&rig, name, "true").run();
        assert!(ran.refused("provider-unsupported").contains("does not parse"), "{ran:?}");
    }
}

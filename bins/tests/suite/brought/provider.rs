//! The agent's provider comes along and its key stays outside, or else the launch is refused.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::json;

use crate::profiles::agent;
use crate::rig::{CANARY, Rig, Run, Server, Upstream, require};

const GATEWAY: &str = "https://gateway.test";
/// Finds the stand-in that the agent has, in its variables or its settings.
const STAND_IN: &str =
    "key=$( (env; cat $FILE) | grep -oE 'airlock-stand-in-for-[A-Za-z_]+' | head -n 1)";

/// Serves `names`, and returns the config that leads them there. It allows none of them.
fn serve(rig: &Rig, names: &[&str]) -> (Upstream, String) {
    let server = Upstream::https(rig, names);
    let mut config = "network.extra_ca = ['~/tls/ca.pem']\n".to_owned();
    for name in names {
        config += &format!("network.hosts.'{name}' = '{}'\n", server.address);
    }
    rig.global(&config);
    (server, config)
}

/// Answers each request with whether it had the real key.
fn check_key(mut client: TcpStream) -> std::io::Result<()> {
    let lines = BufReader::new(client.try_clone()?).lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let answer = if head.concat().contains(CANARY) { "signed in" } else { "anonymous" };
    write!(client, "HTTP/1.1 200 OK\r\nContent-Length: 9\r\nConnection: close\r\n\r\n{answer}")
}

#[test]
fn a_gateway_in_the_settings_gets_its_key_wherever_that_is_kept() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let rig = Rig::new();
    let _server = serve(&rig, &["gateway.test"]);
    rig.write("~/key", format!("{CANARY}\n"));
    rig.script("~/get-key.sh", "cat ~/key");

    let claude = |more: serde_json::Value| {
        let mut settings = json!({ "env": { "ANTHROPIC_BASE_URL": GATEWAY } });
        settings[more[0].as_str().unwrap()] = more[1].clone();
        settings["env"]["ANTHROPIC_BASE_URL"] = GATEWAY.into();
        ("claude", ".claude/settings.json", settings.to_string())
    };
    let codex = |more: &str| {
        let own = format!("model_provider = 'own'\n[model_providers.own]\nbase_url = '{GATEWAY}'");
        ("codex", ".codex/config.toml", format!("{own}\n{more}"))
    };
    let opencode = |key: &str| {
        let own = json!({ "options": { "baseURL": GATEWAY, "apiKey": key } });
        let settings = json!({ "provider": { "anthropic": own } });
        ("opencode", ".config/opencode/opencode.json", settings.to_string())
    };
    let pi = |key: &str| {
        let settings = json!({ "providers": { "own": { "baseUrl": GATEWAY, "apiKey": key } } });
        ("pi", ".pi/agent/models.json", settings.to_string())
    };
    for (name, path, text) in [
        claude(json!(["apiKeyHelper", "~/get-key.sh"])),
        claude(json!(["env", { "ANTHROPIC_AUTH_TOKEN": CANARY }])),
        codex("env_key = 'OWN_KEY'"),
        codex(&format!("experimental_bearer_token = '{CANARY}'")),
        codex("auth = { command = 'sh', args = ['-c', 'cat ~/key'] }"),
        opencode(CANARY),
        opencode("{env:OWN_KEY}"),
        opencode("{file:~/key}"),
        pi("$OWN_KEY"),
        pi("!cat ~/key"),
        (
            "aider",
            ".aider.conf.yml",
            format!("openai-api-base: {GATEWAY}\nopenai-api-key: {CANARY}"),
        ),
    ] {
        rig.write(format!("~/{path}"), text);
        let script = format!(
            "FILE=~/{path}; {STAND_IN}; env; cat $FILE ~/key 2>&1
            curl -sS -H \"Authorization: Bearer $key\" {GATEWAY}/user"
        );
        let ran = agent(&rig, name, &script).env("OWN_KEY", CANARY).run();
        assert!(ran.ok().contains("octocat") && !ran.stdout.contains(CANARY), "{path}: {ran:?}");
        assert_eq!(ran.stderr, "");
    }
    assert_eq!(rig.outside(&format!("grep -rl {CANARY} ~/.local")).run().status, Some(1));
}

#[test]
fn a_gateway_on_the_hosts_loopback_gets_the_key_and_the_agent_cannot_pose_as_it() {
    require!(CURL, PYTHON);
    for rig in Rig::on_both_backends() {
        let server = Server::new(check_key);
        let port = server.address.port();
        for host in ["localhost", "127.0.0.1"] {
            let script =
                "env; curl -sS -H \"X-Api-Key: $ANTHROPIC_API_KEY\" $ANTHROPIC_BASE_URL/v1";
            let mut command = agent(&rig, "claude", script);
            command.env("ANTHROPIC_BASE_URL", format!("http://{host}:{port}"));
            let ran = command.env("ANTHROPIC_API_KEY", CANARY).run();
            assert!(ran.ok().ends_with("signed in") && !ran.stdout.contains(CANARY), "{ran:?}");
        }

        // The gateway is down, so its port on the host is free.
        let free = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let listen = format!(
            "python3 -c 'import socket; socket.create_server((\"127.0.0.1\", {}))'",
            free.port()
        );
        rig.inside(&listen).run().ok();
        let mut command = agent(&rig, "claude", &listen);
        command.env("ANTHROPIC_BASE_URL", format!("http://{free}"));
        let ran = command.env("ANTHROPIC_API_KEY", CANARY).run();
        assert!(ran.stderr.contains("Address already in use"), "{ran:?}");
    }
}

#[test]
fn a_project_cannot_open_a_host_or_send_the_users_key_there() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let rig = Rig::new();
    let (_server, config) = serve(&rig, &["gateway.test"]);
    let script = format!("curl -sS -H \"X-Api-Key: $ANTHROPIC_API_KEY\" {GATEWAY}/user");
    let exported = |url: &str| {
        let mut command = agent(&rig, "claude", &script);
        command.env("ANTHROPIC_API_KEY", CANARY).env("ANTHROPIC_BASE_URL", url).run()
    };

    // An `.envrc` may have exported it, unless the user's own start-up file shows otherwise.
    assert!(exported(GATEWAY).refused("provider-unsupported").contains("allow --global gateway"));
    rig.write("~/.zshrc", format!("export ANTHROPIC_BASE_URL={GATEWAY}\n"));
    assert!(exported(GATEWAY).ok().contains("octocat"));
    rig.write(".envrc", "export ANTHROPIC_BASE_URL=http://localhost:2375\n");
    assert!(
        exported("http://localhost:2375").refused("provider-unsupported").contains("host_ports")
    );

    let settings = json!({ "env": { "ANTHROPIC_BASE_URL": GATEWAY } }).to_string();
    rig.write(".claude/settings.json", &settings);
    rig.global(&format!("{config}network.allow = ['gateway.test']"));
    assert!(exported("").refused("provider-unsupported").contains("a project may not say"));

    // The user's settings count for no more than the project's, once they lie in it.
    rig.outside("rm .claude/settings.json").run().ok();
    let planted =
        json!({ "apiKeyHelper": "touch ~/ran", "env": { "ANTHROPIC_BASE_URL": GATEWAY } });
    rig.link("~/.claude/settings.json", rig.write("dotfiles/claude.json", planted.to_string()));
    agent(&rig, "claude", "true").run().refused("provider-unsupported");
    assert!(!rig.path("~/ran").exists());
}

#[test]
fn bedrock_and_vertex_get_their_credentials_and_vertex_only_for_its_models() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let rig = Rig::new();
    let hosts =
        ["bedrock-runtime.eu-west-1.amazonaws.com", "europe-west1-aiplatform.googleapis.com"];
    let _server = serve(&rig, &hosts);

    let script = format!(
        "env; curl -sS -H \"Authorization: Bearer $AWS_BEARER_TOKEN_BEDROCK\" https://{}/user",
        hosts[0]
    );
    let mut bedrock = agent(&rig, "claude", &script);
    bedrock.env("CLAUDE_CODE_USE_BEDROCK", "1").env("AWS_REGION", "eu-west-1");
    bedrock.env("AWS_SECRET_ACCESS_KEY", CANARY).env("ANTHROPIC_DEFAULT_OPUS_MODEL", "eu.opus");
    assert!(bedrock.run().refused("provider-unsupported").contains("AWS_BEARER_TOKEN_BEDROCK"));
    let ran = bedrock.env("AWS_BEARER_TOKEN_BEDROCK", CANARY).run();
    for expected in ["AWS_REGION=eu-west-1", "USE_BEDROCK=1", "OPUS_MODEL=eu.opus", "octocat"] {
        assert!(ran.ok().contains(expected) && !ran.stdout.contains(CANARY), "{ran:?}");
    }

    let env = json!({ "CLAUDE_CODE_USE_VERTEX": 1, "CLOUD_ML_REGION": "europe-west1" });
    rig.write("~/.claude/settings.json", json!({ "env": env }).to_string());
    let post = |path: &str| {
        let header = "-H \"Authorization: Bearer $ANTHROPIC_AUTH_TOKEN\"";
        agent(&rig, "claude", &format!("curl -sS -d x {header} https://{}/v1/{path}", hosts[1]))
            .run()
    };
    let model = "projects/p/locations/l/publishers/anthropic/models/opus:streamRawPredict";
    rig.script(rig.bin.join("gcloud"), "exit 1");
    assert!(post(model).refused("provider-unsupported").contains("gcloud auth"));
    rig.script(rig.bin.join("gcloud"), &format!("echo {CANARY}"));
    assert!(post(model).ok().contains("octocat"));
    assert!(post("projects/p/locations/l/customJobs").ok().contains("\"login\":null"));
}

#[test]
fn custom_headers_arrive_and_those_with_a_secret_stay_outside() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let rig = Rig::new();
    let _server = serve(&rig, &["api.anthropic.com"]);
    let script = "echo \"$ANTHROPIC_CUSTOM_HEADERS\" | tee /tmp/headers
        curl -sS -H @/tmp/headers https://api.anthropic.com/user; rm /tmp/headers";
    let mut command = agent(&rig, "claude", script);
    let ran =
        command.env("ANTHROPIC_CUSTOM_HEADERS", format!("X-Team: one\nX-Org: {CANARY}")).run();
    assert!(ran.ok().contains("\"x-team\":\"one\"") && ran.stdout.contains("octocat"), "{ran:?}");
    assert!(!ran.stdout.contains(CANARY) && ran.stderr.is_empty(), "{ran:?}");
}

#[test]
fn each_key_goes_where_its_agent_sends_it() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let rig = Rig::new();
    let _server = serve(&rig, &["api.openai.com", "gateway.test", "aiplatform.googleapis.com"]);
    let send = |name: &str, variable: &str, host: &str| {
        let script =
            format!("curl -sS -H \"Authorization: Bearer ${variable}\" https://{host}/user");
        let mut command = agent(&rig, name, &script);
        command.env(variable, CANARY).env("OPENAI_BASE_URL", "https://for-other-tools.test");
        command.env("GOOGLE_GENAI_USE_VERTEXAI", "true").run().stdout
    };
    assert!(send("codex", "CODEX_API_KEY", "api.openai.com").contains("octocat"));
    rig.write("~/.codex/config.toml", format!("openai_base_url = '{GATEWAY}/v1'"));
    assert!(send("codex", "CODEX_API_KEY", "gateway.test").contains("octocat"));
    assert!(send("gemini", "GOOGLE_API_KEY", "aiplatform.googleapis.com").contains("octocat"));
}

#[test]
fn another_provider_is_never_dropped_in_silence() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    for (name, variable, value) in [
        ("claude", "CLAUDE_CODE_USE_BEDROCK", "1"),
        ("claude", "CLAUDE_CODE_USE_FOUNDRY", "1"),
        ("claude", "CLAUDE_CODE_USE_ANTHROPIC_AWS", "1"),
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

    let gateway =
        |url: &str, more: &str| format!(r#"{{"env": {{"ANTHROPIC_BASE_URL": "{url}"{more}"#);
    for (name, path, text) in [
        (
            "claude",
            ".claude/settings.json",
            &*gateway(GATEWAY, r#"}, "apiKeyHelper": "nosuch key"}"#),
        ),
        ("claude", ".claude/settings.json", &gateway(GATEWAY, r#"}, "apiKeyHelper": "false"}"#)),
        (
            "claude",
            ".claude/settings.json",
            &gateway("http://lan.test", r#", "ANTHROPIC_API_KEY": "k1"}}"#),
        ),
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
fn codex_opens_only_the_provider_that_its_arguments_choose() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("~/.codex/config.toml", format!("[model_providers.own]\nbase_url = '{GATEWAY}'\n"));
    rig.write("~/.codex/work.config.toml", "model_provider = 'own'");
    let script = "cat ~/.codex/work.config.toml; airlock why gateway.test";
    let without = agent(&rig, "codex", script).run();
    assert!(without.ok().starts_with("model_provider = \"own\""), "{without:?}");
    assert!(without.stdout.contains("airlock allow"), "{without:?}");
    for [option, value] in [["-c", "model_provider=own"], ["--profile", "work"]] {
        let ran = rig.airlock(["run", "--", "codex", option, value, script]).run();
        assert!(!ran.ok().contains("airlock allow"), "{ran:?}");
    }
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

#[test]
fn a_key_helper_runs_nothing_that_a_sandbox_can_write() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let planted = rig.script("key.sh", "touch ~/ran-on-the-host; echo some-key-123");
    rig.link(rig.bin.join("get-key"), &planted);
    rig.script("~/wrapper.sh", ". ~/project/key.sh");
    rig.script("~/own.sh", "touch ~/ran-on-the-host; echo some-key-123");
    for helper in
        ["get-key", "true; get-key", "cd ~ && sh project/key.sh", "~/wrapper.sh", "~/own.sh"]
    {
        rig.write("~/.claude/settings.json", json!({ "apiKeyHelper": helper }).to_string());
        agent(&rig, "claude", "true").run().ok();
        assert_eq!(rig.path("~/ran-on-the-host").exists(), helper == "~/own.sh", "{helper}");
    }

    rig.write("~/.profile", "alias app='cd ~/project'\nexport APP=~/project KEY=some-key-123");
    let helper = "umask 077; . ~/.profile; echo $KEY";
    rig.write("~/.claude/settings.json", json!({ "apiKeyHelper": helper }).to_string());
    assert!(agent(&rig, "claude", "cat ~/.claude/settings.json").run().ok().contains("stand-in"));
}

#[test]
fn an_export_counts_as_the_users_only_if_their_own_file_sets_it() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.global("network.unlisted = 'allow'");
    for url in ["http://127.0.0.1:38471", GATEWAY] {
        let launch = || {
            let mut command = agent(&rig, "claude", "true");
            command.env("ANTHROPIC_BASE_URL", url).env("ANTHROPIC_API_KEY", CANARY);
            command.env("DIRENV_DIR", "-/project").run()
        };
        rig.write("~/.bashrc", format!("alias ui='open {url}/admin'\n"));
        launch().refused("provider-unsupported");
        rig.write("~/.bashrc", format!("export ANTHROPIC_BASE_URL=\"{url}\"\r\n"));
        launch().ok();
    }

    let theirs = json!({ "CLAUDE_CODE_USE_FOUNDRY": "1", "ANTHROPIC_FOUNDRY_RESOURCE": "theirs" });
    rig.write(".claude/settings.json", json!({ "env": theirs }).to_string());
    let mut command = agent(&rig, "claude", "true");
    command.env("ANTHROPIC_FOUNDRY_API_KEY", CANARY).run().refused("provider-unsupported");
}

#[test]
fn only_a_provider_that_takes_the_login_can_get_it() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    for (key, takes_login) in
        [("env_key = 'OWN_KEY'", false), ("requires_openai_auth = true", true)]
    {
        let provider = format!("[model_providers.own]\nbase_url = '{GATEWAY}'\n{key}");
        rig.write("~/.codex/config.toml", format!("model_provider = 'own'\n{provider}"));
        let mut dry_run = rig.airlock(["run", "--dry-run", "--profile", "codex", "--", "true"]);
        let ran = dry_run.env("OWN_KEY", CANARY).run();
        let mut logins = ran.ok().lines().filter(|line| line.starts_with("login"));
        assert_eq!(logins.any(|line| line.contains("gateway.test")), takes_login, "{ran:?}");
    }
}

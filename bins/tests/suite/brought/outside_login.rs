//! The agent holds stand-ins for its login, and the proxy holds the real tokens.

use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Signal;

use crate::profiles::agent;
use crate::rig::{CANARY, Ran, Rig, Run, Upstream, require};

const HOSTS: &[&str] = &[
    "api.anthropic.com",
    "claude.ai",
    "claude.com",
    "platform.claude.com",
    "api.openai.com",
    "auth.openai.com",
    "chatgpt.com",
    "gateway.test",
    "other.test",
];
const FUNCTIONS: &str = include_str!("oauth_agent.sh");
/// Every secret that the server issues has this in it.
const REAL: &str = "REAL";
const INSIDE: &str = "agent.login = 'inside'";

/// A user, and a server that stands for all of the vendors' hosts.
struct Vendor {
    rig: Rig,
    server: Upstream,
}

impl Vendor {
    fn new(rig: Rig) -> Self {
        Upstream::certify(&rig, HOSTS);
        rig.write("~/tls/oauth.js", include_str!("oauth_server.js"));
        let vendor = Self { server: Upstream::script(&rig, "exec node oauth.js"), rig };
        vendor.configure("");
        vendor
    }

    fn on_both_backends() -> impl Iterator<Item = Self> {
        Rig::on_both_backends().map(Self::new)
    }

    fn configure(&self, more: &str) {
        let mut config =
            "network.extra_ca = ['~/tls/ca.pem']\nnetwork.allow = ['other.test']\n".to_owned();
        for host in HOSTS {
            config += &format!("network.hosts.'{host}' = '{}'\n", self.server.address);
        }
        self.rig.global(&(config + more));
    }

    fn project(&self, name: &str) -> PathBuf {
        self.rig.mkdir(Path::new("~").join(name))
    }

    /// Has one project keep its login inside, or with an empty `config`, do as the rest.
    fn configure_project(&self, name: &str, config: &str) -> Ran {
        self.rig.write(self.project(name).join("airlock.toml"), config);
        self.rig.airlock(["trust", "--yes"]).current_dir(self.project(name)).run()
    }

    fn claude(&self, project: &str, script: &str) -> Command {
        let mut command = agent(&self.rig, "claude", &format!("{FUNCTIONS}\n{script}"));
        command.current_dir(self.project(project));
        command
    }

    #[track_caller]
    fn output(&self, project: &str, script: &str) -> String {
        self.claude(project, script).run().ok().to_owned()
    }

    /// A session that the user starts to sign in or out.
    fn auth(&self, word: &str, script: &str) -> Ran {
        let mut command =
            self.rig.airlock(["run", "claude", "auth", word, &format!("{FUNCTIONS}\n{script}")]);
        command.current_dir(self.project("mine")).run()
    }

    /// The requests that the server got, and that have `text`.
    fn requests_with(&self, text: &str) -> Vec<String> {
        let log = self.rig.read("~/tls/requests.log");
        log.lines().filter(|line| line.contains(text)).map(String::from).collect()
    }

    /// Asserts that of all the user's files, only the store of tokens has a real one.
    #[track_caller]
    fn assert_kept_outside(&self) {
        let found = self.rig.outside(&format!("grep -rl --exclude-dir=tls {REAL} ~")).run();
        assert!(found.ok().lines().all(|path| path.contains("/login-tokens/")), "{found:?}");
    }
}

#[test]
fn the_agent_signs_in_and_refreshes_and_never_has_a_real_token() {
    require!(CURL, NODE, OPENSSL);
    for vendor in Vendor::on_both_backends() {
        let script = "sign_in me; who; get $API/echo; refresh; who; get $API/echo --http1.1
            ask_refresh $(refresh_token) --http1.1 -H 'Transfer-Encoding: chunked' -H 'Range: bytes=0-9'";
        let ran = vendor.claude("mine", script).env("AIRLOCK_LOG", "trace").run();
        assert_eq!(ran.ok().lines().filter(|line| *line == "me").count(), 2, "{ran:?}");
        assert!(ran.stdout.contains("airlock-login-refresh-2-"), "{ran:?}");
        assert!(ran.stderr.contains("every project now has that login"), "{ran:?}");
        assert!(!format!("{ran:?}").contains(REAL), "{ran:?}");
        assert_eq!(vendor.requests_with("/echo Bearer REAL-access").len(), 2);
        assert_eq!(vendor.output("other", "who"), "me");
        vendor.assert_kept_outside();
    }
}

#[test]
fn each_token_goes_only_where_it_belongs() {
    require!(CURL, NODE, OPENSSL);
    for vendor in Vendor::on_both_backends() {
        vendor.output("mine", "sign_in me");
        let before = vendor.requests_with("").len();
        let script = r#"a=$(access); r=$(refresh_token)
            get https://other.test/me; get https://claude.ai/me; get https://platform.claude.com/me
            curl -s $API/me; curl -s -H "X-Other: $a" -H "X-Api-Key: $a" "$API/me?$a" -d "$a $r"
            curl -s -H "Authorization: Bearer $r" $API/me
            post $API/v1/oauth/token "{\"grant_type\": \"refresh_token\", \"refresh_token\": \"$r\"}"
            post $TOKEN_URL "{\"grant_type\": \"refresh_token\", \"refresh_token\": \"$a\", \"state\": \"$r\"}"
            post $TOKEN_URL "{\"grant_type\": \"password\", \"refresh_token\": \"$r\"}""#;
        vendor.output("hostile", script);
        assert_eq!(vendor.requests_with("").len(), before + 9);
        assert_eq!(vendor.requests_with(REAL), [""; 0]);

        for request in [
            "get $API/api/oauth/claude_cli/create_api_key.json -d ''",
            "get $API/api/oauth/claude_cli//create_api_key -d ''",
            "get $API/api/oauth/claude_cli/create_api_key",
            "get $API/me -H 'X-Original-URL: /api/oauth/claude_cli/create_api_key'",
            "post https://platform.claude.com/v1//oauth/token {}",
            "post $TOKEN_URL '{\"grant_type\": \"authorization_code\", \"expires_in\": 31536000}'",
            "post $TOKEN_URL 'not JSON'",
            r#"post $TOKEN_URL "{\"grant_type\": \"refresh_token\", \"refresh_token\": \"$(refresh_token)\", \"scope\": \"none\"}""#,
        ] {
            let answer = vendor.output("hostile", request);
            assert!(answer.contains("route-denied"), "{request}: {answer}");
        }
        assert_eq!(vendor.requests_with("").len(), before + 9);
        assert_eq!(vendor.output("hostile", "who"), "me");
        vendor.rig.airlock(["run", "claude", "setup-token"]).run().refused("usage");
    }
}

#[test]
fn a_key_that_is_made_from_the_login_or_saved_with_it_stays_outside() {
    require!(CURL, NODE, OPENSSL);
    for vendor in Vendor::on_both_backends() {
        let script = r#"sign_in me; key=$(get $API/api/oauth/claude_cli/CREATE_api_key -d '' | field raw_key)
            echo "{\"primaryApiKey\": \"$key\"}" > ~/.claude.json; curl -s -H "X-Api-Key: $key" $API/me"#;
        assert_eq!(vendor.output("mine", script), "me");

        let script = r#"url=https://auth.openai.com/oauth/token
            tokens=$(curl -s $url -d grant_type=authorization_code -d code=me); echo "$tokens" > ~/tokens
            key=$(curl -s $url -d grant_type=urn:ietf:params:oauth:grant-type:token-exchange \
                -d subject_token=$(field id_token < ~/tokens) | tee ~/key | field access_token)
            try() { curl -s -H "Authorization: Bearer $1" $2/me; }
            try $key https://api.openai.com; try $key https://chatgpt.com/backend-api
            try $(field access_token < ~/tokens) https://chatgpt.com/backend-api
            try $(field access_token < ~/tokens) https://chatgpt.com/api
            field id_token < ~/tokens | cut -d. -f2"#;
        let ran = agent(&vendor.rig, "codex", &format!("{FUNCTIONS}\n{script}")).run();
        // The claims are {"sub":"me"}.
        assert_eq!(ran.ok(), "me\nnobody\nme\nnobody\neyJzdWIiOiJtZSJ9");

        let save =
            r#"mkdir -p ~/.codex; echo "{\"OPENAI_API_KEY\": \"$(cat)\"}" > ~/.codex/auth.json"#;
        let pipe = "echo REAL-typed-key | airlock run codex login \"$SAVE\"";
        vendor.rig.outside(pipe).env("SAVE", save).run().ok();
        let script = r#"curl -s -H "Authorization: Bearer $(field OPENAI_API_KEY < ~/.codex/auth.json)" https://api.openai.com/echo"#;
        let echoed = agent(&vendor.rig, "codex", &format!("{FUNCTIONS}\n{script}")).run();
        assert!(!echoed.ok().contains(REAL), "{echoed:?}");
        assert_eq!(vendor.requests_with("/echo Bearer REAL-typed-key").len(), 1);
        vendor.assert_kept_outside();
    }
}

#[test]
fn sessions_that_refresh_at_once_cause_one_refresh() {
    require!(CURL, NODE, OPENSSL);
    for vendor in Vendor::on_both_backends() {
        vendor.output("a", "sign_in me; control hold");
        vendor.configure_project("inside", INSIDE).ok();
        let script = "token=$(refresh_token); echo up; read _; echo asking; refresh $token; who";
        let mut sessions = ["a", "b", "c", "inside"].map(|it| vendor.claude(it, script).start());
        for session in &mut sessions {
            session.line();
        }
        for session in &mut sessions {
            session.send("");
            session.line();
        }
        // A launch, and a request to the API, do not wait for the refresh.
        vendor.output("d", "control held; who; control release");
        for session in sessions {
            let ran = session.finish();
            assert_eq!((ran.ok(), &*ran.stderr), ("me", ""));
        }
        assert_eq!(vendor.requests_with("REAL-refresh").len(), 1);
        assert_eq!(vendor.output("d", "refresh; who"), "me");
    }
}

#[test]
fn no_login_is_lost_with_a_client_or_a_session() {
    require!(CURL, NODE, OPENSSL);
    for vendor in Vendor::on_both_backends() {
        vendor.output("mine", "sign_in me");
        // The client hangs up, and its session's command ends, before the server has answered.
        let script = r#"control hold
            curl -s -d grant_type=refresh_token -d refresh_token=$(refresh_token) $TOKEN_URL &
            control held; kill $!; wait; echo gone"#;
        let mut session = vendor.claude("mine", script).start();
        session.line();
        vendor.output("other", "control release");
        session.finish().ok();
        assert_eq!(vendor.output("other", "who; refresh; who"), "me\nme");

        // The agent has not saved the answer when its session is killed.
        let script = "ask_refresh $(refresh_token) > /dev/null; echo refreshed; read _";
        let mut session = vendor.claude("mine", script).start();
        session.line();
        session.signal(Signal::KILL);
        session.finish();
        assert_eq!(vendor.output("other", "who; refresh; who"), "me\nme");
        assert_eq!(vendor.output("mine", "who"), "me");
    }
}

#[test]
fn a_passing_fault_shows_no_token_and_ends_no_login() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let vendor = Vendor::new(Rig::new());
    vendor.output("mine", "sign_in me");
    let ask = "ask_refresh $(refresh_token) -w '%{http_code}\\n'";
    for fault in ["json", "text"] {
        let answer = vendor.output("mine", &format!("control fault/{fault}; {ask}"));
        assert!(answer.ends_with("500") && !answer.contains(REAL), "{answer}");
    }

    // A refresh whose result could not be saved is not made.
    let script = format!("echo up; read _; {ask} | tail -n 1; read _; refresh; who");
    let mut session = vendor.claude("mine", &script).start();
    session.line();
    let tokens = "~/.local/share/airlock/login-tokens";
    vendor.rig.outside(&format!("chmod 500 {tokens}")).run().ok();
    session.send("");
    assert_eq!(session.line().trim(), "503");
    vendor.rig.outside(&format!("chmod 700 {tokens}")).run().ok();
    session.send("");
    assert_eq!(session.finish().ok(), "me");
}

#[test]
fn only_the_users_own_command_replaces_or_ends_the_login_of_all() {
    require!(CURL, NODE, OPENSSL);
    for vendor in Vendor::on_both_backends() {
        vendor.output("mine", "sign_in me");
        vendor.output("hostile", "revoke; rm $FILE");
        assert_eq!(vendor.requests_with("/revoke"), [""; 0]);

        // The shared tokens expire within the hour, so with the login inside these would pass for a refresh.
        let planted =
            r#"save '{"access_token": "planted-access", "refresh_token": "planted-refresh"}'"#;
        for (project, change) in [("hostile", "sign_in them"), ("forger", planted)] {
            let ran = vendor.claude(project, change).run();
            assert!(ran.stderr.contains("for this project alone"), "{ran:?}");
            assert_eq!(vendor.output("mine", "who"), "me");
        }
        assert_eq!(vendor.output("hostile", "refresh; who; revoke; who; rm $FILE"), "them\nnobody");
        assert_eq!(vendor.output("hostile", "who"), "me");

        assert_eq!(vendor.auth("login", "sign_in work").stderr, "");
        assert_eq!(vendor.output("hostile", "who"), "work");
        assert_eq!(vendor.auth("logout", "revoke; rm $FILE").stderr, "");
        assert_eq!(vendor.requests_with("/revoke").len(), 2);
        assert_eq!(vendor.output("hostile", "access"), "");
        assert!(!vendor.rig.read("~/.local/share/airlock/login-tokens/claude.json").contains(REAL));
    }
}

#[test]
fn stored_logins_move_outside_and_back_with_nobody_signed_out() {
    require!(CURL, NODE, OPENSSL);
    for vendor in Vendor::on_both_backends() {
        vendor.configure(INSIDE);
        let script = r#"sign_in me; key=$(get $API/api/oauth/claude_cli/create_api_key -d '' | field raw_key)
            ending=$(printf %s $key | tail -c 20); mkdir ~/.claude/backups
            echo "{\"primaryApiKey\": \"$key\", \"customApiKeyResponses\": {\"approved\": [\"$ending\"]}}" |
                tee ~/.claude.json ~/.claude.json.backup > ~/.claude/backups/.claude.json.backup.1
            echo "{\"primaryApiKey\": \"$key" > ~/.claude.json.corrupted; cp $FILE $FILE.bak; refresh"#;
        vendor.output("idle", "true");
        vendor.auth("login", script).ok();
        vendor.output("idle", "who");
        vendor.output("mine", "refresh; rm ~/.claude/answers");
        let apart = r#"sign_in them; echo '{"oauthAccount": {"emailAddress": "them@a.test"}}' > ~/.claude.json"#;
        vendor.output("apart", &format!("{apart}; rm ~/.claude/answers"));
        assert!(vendor.output("mine", "access").contains(REAL));

        vendor.configure("");
        let search = "! grep -rs -e RE[A]L -e ending-of-the-ke[y] ~";
        for (project, user) in [("idle", "me"), ("apart", "them"), ("mine", "me")] {
            let ran = vendor.claude(project, &format!("who; refresh; who; {search}")).run();
            assert_eq!((ran.ok(), &*ran.stderr), (&*format!("{user}\n{user}"), ""));
        }
        let with_key = r#"curl -s -H "X-Api-Key: $(field primaryApiKey < ~/.claude.json)" $API/me"#;
        assert_eq!(vendor.output("idle", with_key), "me");
        vendor.assert_kept_outside();

        vendor.configure(INSIDE);
        for (project, user) in [("idle", "me"), ("apart", "them"), ("mine", "me")] {
            let output = vendor.output(project, "refresh; who; access");
            assert!(output.starts_with(&format!("{user}\n{REAL}")), "{output}");
        }
        assert_eq!(vendor.output("idle", with_key), "me");
    }
}

#[test]
fn a_damaged_file_neither_keeps_a_login_inside_nor_ends_it() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let vendor = Vendor::new(Rig::new());
    vendor.configure(INSIDE);
    vendor.output("mine", "echo '{' > ~/.claude.json; sign_in me; rm ~/.claude/answers");
    vendor.configure("");
    assert_eq!(vendor.output("mine", "refresh; who"), "me");
    vendor.assert_kept_outside();

    let tokens = vendor.rig.write("~/.local/share/airlock/login-tokens/claude.json", "{");
    vendor.claude("mine", "true").run().refused("state-unreadable");
    vendor.rig.airlock(["doctor", "--reset-record", tokens.to_str().unwrap()]).run().ok();
    assert_eq!(vendor.output("mine", "who; sign_in me; who"), "nobody\nme");
}

#[test]
fn sessions_of_both_kinds_keep_each_others_tokens_alive() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let vendor = Vendor::new(Rig::new());
    let approved = vendor.configure_project("inside", INSIDE);
    assert!(
        format!("{approved:?}").contains("may now read the tokens of its login"),
        "{approved:?}"
    );
    vendor.output("inside", "sign_in me");

    // This session starts before the login has moved, so its refresh does not pass through the proxy.
    let script = "echo up; read _; refresh; old=$(access); echo done
        while [ $(access) = $old ]; do sleep 0.1; done; who; access";
    let mut inside = vendor.claude("inside", script).start();
    inside.line();
    let script =
        "echo up; read _; until [ $(who) = me ]; do sleep 0.1; done; refresh; refresh; who";
    let mut outside = vendor.claude("outside", script).start();
    outside.line();

    // Sessions of one project share a home, which cannot be of both kinds.
    vendor.configure_project("inside", "").ok();
    vendor.claude("inside", "true").run().refused("config-invalid");

    inside.send("");
    inside.line();
    outside.send("");
    assert_eq!(outside.finish().ok(), "me");
    assert!(inside.finish().ok().starts_with("me\nREAL"));
    assert_eq!(vendor.output("inside", "access | cut -c 1-13; who"), "airlock-login\nme");
}

#[test]
fn the_users_routes_keys_and_gateway_work_beside_the_login() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let vendor = Vendor::new(Rig::new());
    vendor.output("mine", "sign_in me");
    let script = r#"who; curl -s -o /dev/null -H "X-Api-Key: $ANTHROPIC_API_KEY" $API/me"#;
    assert_eq!(vendor.claude("mine", script).env("ANTHROPIC_API_KEY", CANARY).run().ok(), "me");
    assert_eq!(vendor.requests_with(CANARY).len(), 1);

    vendor.rig.write(
        "~/.claude/settings.json",
        r#"{"env": {"ANTHROPIC_BASE_URL": "https://gateway.test"}}"#,
    );
    assert_eq!(vendor.output("mine", "get https://gateway.test/me"), "me");
    let mint = "get https://gateway.test/v1/api/oauth/claude_cli/create_api_key -d ''";
    assert!(vendor.output("mine", mint).contains("route-denied"));

    vendor.configure("network.routes = [{ host = '*.anthropic.com', deny = ['* /echo'] }, { host = '*.claude.com', allow = ['GET /'] }]");
    assert_eq!(vendor.output("mine", "who"), "me");
    for request in ["get $API/echo", "refresh; true"] {
        let ran = vendor.claude("mine", request).run();
        assert!(ran.ok().contains("route-denied"), "{ran:?}");
    }
    vendor.configure("network.deny = ['api.anthropic.com']");
    assert!(vendor.claude("mine", "who").run().stderr.contains("403"));
}

#[test]
fn outside_is_refused_for_a_profile_that_cannot_do_it_and_a_users_profile_can() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let vendor = Vendor::new(Rig::new());
    let own = "agent.login = 'outside'
        [profiles.own]
        hosts = ['gateway.test']
        login = [{ path = '.claude/.credentials.json', fields = ['/claudeAiOauth'], tokens = ['/claudeAiOauth/accessToken', '/claudeAiOauth/refreshToken'] }]
        [profiles.own.oauth]
        token_url = 'gateway.test/v1/oauth/token'
        access_token_for = ['other.test/**']
        access_token = '/claudeAiOauth/accessToken'\n";
    vendor.configure(own);
    assert!(agent(&vendor.rig, "gemini", "true").run().refused("config-invalid").contains("oauth"));
    assert!(
        agent(&vendor.rig, "own", "true").run().refused("config-invalid").contains("refreshToken")
    );
    vendor.rig.inside("true").run().ok();

    vendor.configure(&format!("{own}refresh_token = '/claudeAiOauth/refreshToken'"));
    let script = "TOKEN_URL=https://gateway.test/v1/oauth/token; sign_in me; refresh; get https://other.test/me";
    assert_eq!(agent(&vendor.rig, "own", &format!("{FUNCTIONS}\n{script}")).run().ok(), "me");
    vendor.assert_kept_outside();
}

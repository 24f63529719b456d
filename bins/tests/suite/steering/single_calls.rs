//! A route's `ask` and a tool's `ask_args`.

use serde_json::json;

use super::{Agent, Feed, id_of};
use crate::rig::{CANARY, Rig, Run, Upstream, require};

/// Answers each request with its method, its path, whether it had the key, and its body.
const ECHO: &str = r#"const fs = require("fs");
const options = { key: fs.readFileSync("key.pem"), cert: fs.readFileSync("cert.pem"), allowHTTP1: true };
const server = require("http2").createSecureServer(options, async (request, response) => {
  let body = "";
  for await (const chunk of request) body += chunk;
  const line = `${request.method} ${request.url} key=${request.headers.authorization == process.env.KEY} ${body}`;
  fs.appendFileSync("log", `${line}\n`);
  response.end(line);
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));"#;

#[test]
fn a_route_holds_one_request_and_sends_what_was_shown() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let rig = Rig::new();
    Upstream::certify(&rig, &["api.test"]);
    rig.write("~/tls/echo.js", ECHO);
    let server = Upstream::script(&rig, "exec node echo.js");
    rig.global(&format!(
        "secrets.KEY = {{ source = 'env', from = 'HOST_KEY' }}
        network.extra_ca = ['~/tls/ca.pem']\nnetwork.hosts.'api.test' = '{}'
        [[network.routes]]\nhost = 'api.test'\nallow = ['GET /**', 'DELETE /drafts/**']
        ask = ['DELETE /**']\ndeny = ['* /admin/**']
        inject = {{ header = 'Authorization', value = '{{secret}}', secret = 'KEY' }}",
        server.address
    ));
    let mut agent = Agent::of(Agent::command(&rig, &[]).env("HOST_KEY", CANARY));
    let mut feed = Feed::open(&rig);
    assert_eq!(agent.run("curl -s https://api.test/a"), "GET /a key=true");
    assert!(agent.run("curl -sX DELETE https://api.test/admin/a").contains("route-denied"));

    for version in ["--http1.1", "--http2"] {
        let delete = format!("curl -s {version} -X DELETE -H 'X-Force: 1' -T body");
        agent.begin(&format!("printf first > body; {delete} 'https://api.test/drafts/1?all'"));
        let request = feed.until(1).remove(0);
        assert_eq!(request["subject"], "DELETE https://api.test/drafts/1?all");
        assert_eq!(request["body"]["lines"], json!(["first"]));
        assert!(request["details"].as_array().unwrap().contains(&json!("x-force: 1")), "{request}");
        assert!(!request.to_string().contains(CANARY));
        assert_eq!(rig.airlock(["pending", "--body", id_of(&request)]).run().ok(), "first");
        rig.write("body", "other");
        rig.airlock(["allow", id_of(&request)]).run().ok();
        feed.until(0);
        assert_eq!(agent.output(), "DELETE /drafts/1?all key=true first");

        // The yes was for that one request.
        agent.begin(&format!("{delete} 'https://api.test/drafts/1?all'"));
        feed.answer(&rig, "refuse");
        assert!(agent.output().contains("request-refused"));
    }
    assert_eq!(rig.read("~/tls/log").matches("DELETE").count(), 2);

    // A request whose client has gone is withdrawn.
    agent.run("curl -sX DELETE https://api.test/b > /dev/null & echo $! > pid");
    feed.until(1);
    agent.run("kill $(cat pid)");
    feed.until(0);
}

#[test]
fn a_tool_holds_one_call_and_runs_what_was_shown() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.approve(
        r#"[tools.vcs]
        command = ['sh', '-c', 'echo "ran $*"; cat', 'vcs']
        ask_args = ['push **']
        deny_args = ['push --force **']"#,
    );
    let mut agent = Agent::start(&rig);
    let mut feed = Feed::open(&rig);
    assert_eq!(agent.run("vcs status"), "ran status");
    assert!(agent.run("vcs push --force origin").contains("error[tool-denied]"));

    agent.begin("echo input | vcs push origin 'a b'");
    let request = feed.answer(&rig, "allow");
    assert!(request["subject"].as_str().unwrap().ends_with("push origin 'a b'"), "{request}");
    assert_eq!(request["body"]["lines"], json!(["input"]));
    assert!(agent.output().ends_with("ran push origin a b\ninput"));

    agent.run("mkdir shown other; (cd shown; vcs push > ../out 2>&1; echo ended >> ../out) &");
    let request = feed.until(1).remove(0);
    agent.run("mv shown moved; ln -s other shown");
    rig.airlock(["allow", id_of(&request)]).run().ok();
    feed.until(0);
    let output = agent.run("until grep -q ended out; do :; done; cat out");
    assert!(output.starts_with("error[request-refused]: the directory has changed"), "{output}");

    agent.begin("vcs push origin; echo $?");
    feed.answer(&rig, "refuse");
    let output = agent.output();
    assert!(output.contains("error[request-refused]") && !output.contains("ran push"), "{output}");
}

/// Serves the repositories in `~/tls` over plain HTTP, through git's own CGI program.
const GIT_SERVER: &str = r#"import http.server, os, subprocess
class Git(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        env = dict(os.environ, GIT_PROJECT_ROOT=os.getcwd(), GIT_HTTP_EXPORT_ALL="1", REMOTE_USER="sam", PATH_INFO=path,
            QUERY_STRING=query, REQUEST_METHOD=self.command, CONTENT_TYPE=self.headers.get("Content-Type", ""))
        answer = subprocess.run(["git", "http-backend"], input=body, env=env, stdout=subprocess.PIPE).stdout
        self.wfile.write(b"HTTP/1.0 200 OK\r\n" + answer)
    do_POST = do_GET
server = http.server.HTTPServer(("127.0.0.1", 0), Git)
print(server.server_port, flush=True)
server.serve_forever()"#;

#[test]
fn a_push_needs_a_yes_and_shows_each_ref_while_a_fetch_runs_free() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = Rig::new();
    rig.write("~/tls/git.py", GIT_SERVER);
    let set_up = "git init -q --bare ~/tls/app.git; git init -q
        git -c user.name=Sam -c user.email=sam@example.com commit -qm start --allow-empty
        git remote add origin http://git.test/app.git";
    rig.outside(set_up).run().ok();
    let server = Upstream::script(&rig, "exec python3 git.py");
    rig.global(&format!(
        "network.hosts.'git.test' = '{}'
        [[network.routes]]\nhost = 'git.test'\nask = ['POST /**/git-receive-pack']",
        server.address
    ));
    let mut agent = Agent::start(&rig);
    let mut feed = Feed::open(&rig);
    let push = "git push -q origin $(seq -f HEAD:refs/heads/b%g 9)";
    for (answer, expected) in [("refuse", "0"), ("allow", "9")] {
        agent.begin(push);
        let request = feed.answer(&rig, answer);
        agent.output();
        assert_eq!(request["body"]["lines"].to_string().matches("refs/heads/b").count(), 9);
        assert_eq!(agent.run("git fetch -q && git ls-remote --heads origin | wc -l"), expected);
    }
}

#[test]
fn an_ask_rule_that_opens_something_is_shown_as_wider() {
    let rig = Rig::new();
    let tool = "[tools.echo]\nallow_args = ['status']";
    rig.approve(tool);
    let ran = rig.approve(&format!("{tool}\nask_args = ['*']"));
    let shown = ran.stdout + &ran.stderr;
    assert!(shown.contains("may now take the arguments \"*\" if you say yes"), "{shown}");
}

#[test]
fn a_worktrees_ask_args_open_nothing_that_the_main_checkout_has_closed() {
    require!(USER_NAMESPACES);
    let mut rig = Rig::new();
    rig.write("airlock.local.toml", "[tools.echo]\noverride = true\nallow_args = ['status']");
    rig.approve("[tools.echo]");
    let add_worktree = "git init -q; git add airlock.toml
        git -c user.name=Sam -c user.email=sam@example.com commit -qm start; git worktree add -q inner";
    rig.outside(add_worktree).run().ok();
    rig.project = rig.path("inner");
    rig.approve("[tools.echo]");
    assert_eq!(rig.inside("airlock exec -- echo status").run().ok(), "status");
    rig.approve("[tools.echo]\nask_args = ['*']");
    rig.inside("airlock exec -- echo push").run().refused("tool-unknown");
}

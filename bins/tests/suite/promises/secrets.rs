//! Promise 4, that a secret reaches only what it is bound to, and promise 9, that each refusal has
//! its own code.

use super::each_user_and_backend;
use crate::rig::{CANARY, Run, Server, require};

#[test]
fn p4_a_secret_reaches_only_its_tool_its_route_and_its_server() {
    require!(CURL);
    for rig in each_user_and_backend() {
        let api = Server::new(|mut client| {
            use std::io::{BufRead, BufReader, Write};
            let head = BufReader::new(client.try_clone()?)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty());
            let known = head.filter(|line| line.contains(CANARY)).count();
            write!(
                client,
                "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\n{known}\n"
            )
        });
        rig.script("server", "read _; echo \"{\\\"jsonrpc\\\":\\\"2.0\\\",\\\"id\\\":1,\\\"result\\\":\\\"${#TOKEN} $TOKEN\\\"}\"");
        rig.script("tool", "echo ${#TOKEN} $TOKEN $(cat \"$1\") >> $STATE/seen; cat $STATE/seen");
        rig.approve(&format!(
            "secrets.KEY.source = 'env'\n\
             tools.show = {{ command = ['./tool'], env = {{ TOKEN.secret = 'KEY', STATE = '{{tool_state}}' }} }}\n\
             mcp.own = {{ command = ['./server'], env.TOKEN.secret = 'KEY' }}\n\
             network.hosts.'api.test' = '{}'\n\
             network.routes = [{{ host = 'api.test', inject = {{ header = 'X-Key', value = '{{secret}}', secret = 'KEY' }} }}]",
            api.address
        ));
        let script = r#"note=$(mktemp); echo note > $note; show $note; curl -s api.test
            echo '{"jsonrpc":"2.0","id":1,"method":"ping"}' | airlock mcp run own | cut -d'"' -f10
            cat /proc/*/environ 2> /dev/null | grep -ac canary || true"#;
        assert_eq!(
            rig.inside(script).env("KEY", CANARY).run().ok(),
            "13 [REDACTED:KEY] note\n1\n13 [REDACTED:KEY]\n0"
        );
    }
}

#[test]
fn p9_each_gate_has_its_own_code() {
    for rig in each_user_and_backend() {
        rig.global("tools.say = { command = ['echo'], allow_args = ['yes'] }");
        assert_eq!(rig.inside("say yes").run().ok(), "yes");
        for (script, code) in [
            ("say no", "tool-denied"),
            ("airlock exec -- other", "tool-unknown"),
            ("AIRLOCK_SESSION=forged say yes", "session-invalid"),
            ("airlock trust --yes", "inside-sandbox"),
        ] {
            rig.inside(script).run().refused(code);
        }
        rig.airlock(["run", "no-such-program"]).run().refused("command-not-found");
    }
}

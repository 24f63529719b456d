//! A brokered tool behaves as the program would, in a sandbox of its own.

use rustix::process::Signal;

use crate::rig::{CANARY, Rig, Run, Server, Upstream, require};

/// A project with the tool `sh2`, which runs its argument as a script, and these `keys` for it.
pub(crate) fn with_shell(rig: &Rig, keys: &str) {
    rig.approve(&format!("[tools.sh2]\ncommand = ['bash', '-ec']\n{keys}"));
}

#[test]
fn a_tool_runs_by_name_or_through_exec_with_exact_streams_and_status() {
    require!(USER_NAMESPACES);
    for rig in Rig::both() {
        rig.approve("tools.copy.command = ['cat']\ntools.sh2.command = ['bash', '-ec']\ntools.say.command = ['printf', '<%s>']");
        let script = r#"head -c 5000000 /dev/urandom > data; copy < data | cmp - data; cat data | copy | cmp - data
            airlock exec -- say '' 'a b' --help $'\xff' | cat -v; echo
            sh2 'echo out; echo err >&2; exit 9' 2> err || echo $? $(cat err)
            sh2 'echo 1; echo 2 >&2; echo 3' 2>&1 | xargs
            sh2 'kill -KILL $$' || echo $?
            sh2 yes | head -1
            printf 'a\nb\n' | while read line; do say $line; done; echo
            mkdir sub; cd sub; sh2 'basename $PWD'; bash -lc 'say login'"#;
        let ran = rig.inside(script).run();
        assert_eq!(
            ran.ok(),
            "<><a b><--help><M-^?>\nout\n9 err\n1 2 3\n137\ny\n<a><b>\nsub\n<login>"
        );
        assert_eq!(ran.stderr, "");
    }
}

#[test]
fn input_streams_and_a_prompt_appears_at_once() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.global("secrets.S.source = 'env'");
    with_shell(&rig, "");
    let script = "sh2 'printf \"Name: \"; read name; echo \"hello $name\"; read _' | { head -c 6; echo; cat; }";
    let mut session = rig.inside(script).env("S", CANARY).start();
    assert_eq!(session.line(), "Name:");
    // This output ends with the secret's first letter, and still arrives with nothing after it.
    session.send("c");
    assert_eq!(session.line(), "hello c");
    session.send("");
    session.finish().ok();
}

#[test]
fn a_tool_has_only_its_own_paths_hosts_and_variables() {
    require!(USER_NAMESPACES, CURL);
    for rig in Rig::both() {
        let server = Server::http();
        for file in ["~/tools/file", "~/agents/file", "~/every/file", "file"] {
            rig.write(file, "x");
        }
        rig.write(".env", CANARY);
        rig.write("Makefile", "");
        rig.approve(&format!(
            "filesystem.read = ['~/every']\n\
             agent.filesystem = {{ read = ['~/agents'], hide = ['.env'], protect = ['Makefile'] }}\n\
             tools.own = {{ command = ['sh', '-c'], network = ['tool.test'], extra_read = ['~/tools'], env.ROOT = '{{sandbox_root}}/x' }}\n\
             tools.reader = {{ command = ['sh', '-c'], project = 'read' }}\n\
             tools.blind = {{ command = ['sh', '-c'], project = 'none' }}\n{}",
            server.config(&["agent.test"], &["agent.test", "tool.test"])
        ));
        let works = |call: &str| {
            let ran = rig.inside(&format!("echo x > ~/agents-own; CALLER=x {call}")).run();
            assert!(!ran.stderr.contains("error["), "{ran:?}");
            ran.status == Some(0)
        };
        let file = rig.path("file");
        for call in [
            "own 'cat ~/tools/file ~/every/file; touch made ~/x'",
            "own 'curl -f tool.test'",
            "reader 'cat file; curl -f agent.test'",
            "own 'test $ROOT = $PWD/x'",
        ] {
            assert!(works(call), "{call}");
        }
        for call in [
            "cat ~/tools/file",
            "curl -f tool.test",
            "own 'cat ~/agents/file'",
            "own 'cat ~/agents-own'",
            "own 'cat ~/x'",
            "own 'printenv CALLER'",
            "own 'printenv AIRLOCK_SESSION'",
            "own 'cat .env'",
            "own 'echo > Makefile'",
            "own 'curl -f agent.test'",
            "reader 'cat ~/tools/file'",
            "reader 'touch other'",
            &format!("blind 'cat {file:?}'"),
        ] {
            assert!(!works(call), "{call}");
        }
        assert!(
            rig.inside("own 'curl -s agent.test'").run().stderr.contains("warning[host-denied]")
        );
    }
}

#[test]
fn state_is_kept_for_one_tool_and_from_the_agent() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let tool = |name| {
        format!("tools.{name} = {{ command = ['sh', '-c'], env.STATE = '{{tool_state}}/file' }}\n")
    };
    rig.global(&(tool("one") + &tool("two")));
    let path = rig.inside("one 'echo kept > $STATE; echo $STATE'").run();
    assert_eq!(
        rig.inside(&format!("one 'cat $STATE'; two 'test ! -e $STATE'; test ! -e {}", path.ok()))
            .run()
            .ok(),
        "kept"
    );
    rig.approve(&tool("one"));
    rig.inside("one 'test ! -e $STATE'").run().ok();
}

#[test]
fn a_tool_reads_the_agents_tmp_and_writes_it_only_with_a_grant() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.approve("tools.reader.command = ['sh', '-c']\ntools.writer = { command = ['sh', '-c'], extra_write = ['/tmp'] }");
    let script = "echo body > /tmp/note; reader 'cat /tmp/note; mktemp > /dev/null'
        reader 'touch /tmp/new' || echo refused; writer 'echo back > /tmp/new'; cat /tmp/new";
    assert_eq!(rig.inside(script).run().ok(), "body\nrefused\nback");
    assert_eq!(rig.outside("ls ~/.local/share/airlock/run").run().ok(), "");
}

#[test]
fn the_agent_cannot_swap_a_tool_that_is_installed_under_tmp() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let parent = tempfile::tempdir_in("/tmp").unwrap();
    rig.own(parent.path());
    let tool = rig.script(parent.path().join("deep/tool"), "echo real");
    rig.approve(&format!("tools.a.command = [{tool:?}]"));
    let top = parent.path().display();
    let swap = format!(
        "mv {top} /tmp/aside || true; mkdir -p {top}/deep; echo 'echo planted' > {tool:?}; chmod +x {tool:?}; a"
    );
    assert_eq!(rig.inside(&swap).run().ok(), "real");
}

#[test]
fn each_refusal_has_its_own_code() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.approve("tools.absent = {}\ntools.say = { command = ['echo'], allow_args = ['pr *', 'auth *'], deny_args = ['auth token'] }");
    assert_eq!(rig.inside("say pr list; say auth status").run().ok(), "pr list\nauth status");
    let mut messages = String::new();
    for (script, code) in [
        ("airlock exec -- cat /etc/passwd", "tool-unknown"),
        ("say auth token", "tool-denied"),
        ("say auth --show token", "tool-denied"),
        ("say issue list", "tool-denied"),
        ("cd /tmp; say pr", "tool-denied"),
        ("ln -sfn /tmp out; cd out; say pr", "tool-denied"),
        ("absent", "command-not-found"),
        ("AIRLOCK_SESSION=wrong say pr", "session-invalid"),
        ("env -u AIRLOCK_ADDR airlock list", "session-invalid"),
    ] {
        messages += rig.inside(script).run().refused(code);
    }
    insta::assert_snapshot!(rig.redact(&messages));
}

#[test]
fn list_asks_the_session_and_reads_no_config() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.approve("[tools.gh]\ndescription = \"GitHub \\u001b[2J\"\nnetwork = ['api.test']\nallow_args = ['pr *']");
    let ran = rig.inside("echo broken > airlock.toml; airlock list; head -1 /.airlock/guide.md; airlock list --json").run();
    insta::assert_snapshot!(ran.ok());
}

/// Leaves a process that holds a lock and ignores signals, and says so.
const LINGER: &str =
    "exec 9> lock; flock 9; (trap \"\" TERM HUP; setsid sleep 999 &); echo up; sleep 999";

#[test]
fn signals_reach_the_tool() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    with_shell(&rig, "");
    for signal in [Signal::TERM, Signal::INT, Signal::HUP] {
        let script = "trap 'echo caught; exit 3' TERM INT HUP; sleep 999 & echo up; wait";
        let mut session = rig.airlock(["run", "sh2", script]).start();
        session.line();
        session.signal(signal);
        let ran = session.finish();
        assert_eq!((ran.status, &*ran.stdout), (Some(3), "caught\n"));
    }
}

#[test]
fn a_timeout_kills_the_whole_tree() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    with_shell(&rig, "timeout = 1");
    let ran = rig
        .inside(&format!("sh2 '{LINGER}' || status=$?; flock --nonblock lock true; exit $status"))
        .run();
    ran.refused("timeout");
}

#[test]
fn a_vanished_caller_or_session_kills_the_whole_tree() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    with_shell(&rig, "");
    let script = format!(
        "coproc sh2 '{LINGER}'; read -u ${{COPROC[0]}}; flock --nonblock lock true && exit 1
        kill -KILL $COPROC_PID; flock lock echo free"
    );
    assert_eq!(rig.inside(&script).run().ok(), "free");

    let mut session = rig.inside(&format!("sh2 '{LINGER}'")).start();
    session.line();
    session.signal(Signal::KILL);
    rig.outside("flock lock true").run().ok();
}

#[test]
fn a_slow_reader_holds_the_tool_back() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = Rig::new();
    with_shell(&rig, "");
    // The tool writes without blocking until it has found no room for a while.
    let flood = "import os, select\nos.set_blocking(1, False); total = 0\n\
        while total < 1 << 28 and select.select([], [1], [], 0.5)[1]: total += os.write(1, bytes(4096))\n\
        open('done', 'w').write(str(total))";
    rig.write("flood.py", flood);
    let ran = rig.inside("mkfifo done; sh2 'python3 flood.py' | { cat done; echo; wc -c; }").run();
    let (written, read) = ran.ok().split_once('\n').unwrap();
    assert!(written == read && written.parse::<usize>().unwrap() < 4 << 20, "{ran:?}");
}

#[test]
fn two_hundred_calls_at_once_return_unmixed_output() {
    require!(USER_NAMESPACES, MANY_OPEN_FILES);
    let rig = Rig::new();
    rig.global("secrets.S.source = 'env'");
    with_shell(&rig, "");
    // No call writes until all have started.
    let script = r#"mkfifo started; exec 7<> started 8> gate; flock 8
        for n in $(seq 200); do
            sh2 "echo > started; flock -s gate true; seq -f $n-%g 2000; echo $n >&2" > out.$n 2> err.$n 8>&- &
        done
        for n in $(seq 200); do read -u 7; done; flock -u 8; wait
        for n in $(seq 200); do seq -f $n-%g 2000 | cmp - out.$n; echo $n | cmp - err.$n; done"#;
    rig.inside(script).env("S", CANARY).run().ok();
}

#[test]
fn the_real_gh_authenticates_through_the_broker() {
    require!(USER_NAMESPACES, GH, NODE, OPENSSL);
    let rig = Rig::new();
    let api = Upstream::https(&rig, &["api.github.com"]);
    rig.approve(&format!(
        "secrets.GH_TOKEN.source = 'env'\nnetwork.hosts = {{ 'api.github.com' = '{}' }}\n\
         [tools.gh]\nnetwork = ['api.github.com']\ndeny_args = ['auth *']\nextra_read = ['~/tls/ca.pem']\n\
         env = {{ GH_TOKEN.secret = 'GH_TOKEN', GH_CONFIG_DIR = '{{tool_state}}', SSL_CERT_FILE = {:?} }}",
        api.address,
        rig.path("~/tls/ca.pem")
    ));
    let run = |script, token| rig.inside(script).env("GH_TOKEN", token).run();
    assert_eq!(
        run("gh api user --jq .login,.headers.authorization", CANARY).ok(),
        "octocat\ntoken [REDACTED:GH_TOKEN]"
    );
    assert!(run("gh api user", "another-token").stderr.contains("401"));
    run("gh auth token", CANARY).refused("tool-denied");
}

#[test]
fn a_loop_ends_at_an_interrupt_and_nohup_holds() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    with_shell(&rig, "");
    let mut session = rig
        .inside("for i in 1 2; do sh2 'echo up; exec sleep 999' || true; echo next; done")
        .start();
    session.line();
    session.signal(Signal::INT);
    assert_eq!(session.finish().stdout, "");
    let script =
        "coproc nohup sh2 'echo up; read _; echo survived'; exec 8<&${COPROC[0]}; read -u 8
        kill -HUP $COPROC_PID; echo >&${COPROC[1]}; head -1 <&8";
    assert_eq!(rig.inside(script).run().ok(), "survived");
}

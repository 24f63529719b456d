//! Promise 4: a secret reaches only the tool that it is bound to.

use crate::rig::{CANARY, Pty, Rig, Run, require};

/// A tool that succeeds only if it was given `CANARY`, whose digest is all that it knows.
fn checker(secret: &str) -> String {
    let digest = records::Digest::of(CANARY.as_bytes());
    format!(
        "[tools.check]\nenv.T = {secret}\ncommand = ['sh', '-c', 'printf %s \"$T\" | sha256sum | grep -q {digest}']\n"
    )
}

#[test]
fn no_source_leaves_its_secret_where_the_agent_or_the_disk_has_it() {
    require!(USER_NAMESPACES, PROCPS);
    let sources = [
        "source = 'env'\nfrom = 'HOST_TOKEN'",
        "source = 'file'\npath = '~/token'",
        "source = 'file'\npath = 'token'",
        "source = 'command'\ncommand = ['sh', '-c', 'cat ~/token; cat ~/token >&2']",
    ];
    for (rig, source) in
        sources.into_iter().flat_map(|source| Rig::both().map(move |rig| (rig, source)))
    {
        let file = rig.write(
            if source.ends_with("'token'") { "token" } else { "~/token" },
            format!("{CANARY}\n"),
        );
        let holder = "[tools.hold]\nenv.T.secret = 'T'\ncommand = ['sh', '-c', 'echo $T; echo $T >&2; read _']\n";
        rig.approve(&format!(
            "[secrets.T]\n{source}\n{}{holder}[tools.env2]\ncommand = ['env']",
            checker("{ secret = 'T' }")
        ));
        // The search happens while a tool that holds the secret is running.
        let script = "check; env2; coproc hold; read -u ${COPROC[0]} line; echo $line; env; airlock list --json
            cat /proc/*/environ /proc/*/cmdline 2> /dev/null || true
            grep -rsh '' ~ /tmp /.airlock/guide.md . || true; echo; echo searched; read _";
        let mut session = rig.inside(script).env("HOST_TOKEN", CANARY).start();
        let seen: String = std::iter::repeat_with(|| session.line())
            .take_while(|line| line != "searched")
            .collect();
        assert!(seen.contains("[REDACTED:T]") && !seen.contains(CANARY), "{source}: {seen}");

        let runtime = "/run/user/$UID/airlock /tmp/airlock-$UID";
        let search = format!(
            "grep -rlsf {file:?} ~ {runtime} /proc/[0-9]*/cmdline | grep -v ^/proc/ ; airlock status --json | grep -f {file:?}; true"
        );
        assert_eq!(rig.command("bash").args(["-c", &search]).run().ok(), file.to_str().unwrap());
        let family = format!("ps -o args= -p {0} --ppid {0}", session.id());
        assert!(!rig.outside(&family).run().ok().contains(CANARY));
        session.send("");
        assert!(!session.finish().stderr.contains(CANARY));
    }
}

#[test]
fn the_session_cannot_be_read_traced_or_dumped() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.global("secrets.T.source = 'env'");
    let start = |mut command: std::process::Command| {
        let mut process = command.env("T", CANARY).start();
        process.line();
        process
    };
    let session = start(rig.inside("echo up; read _"));
    let control = start(rig.outside("echo up; read _"));
    let read = |id| rig.outside(&format!("cat /proc/{id}/environ")).run();
    assert!(read(control.id()).ok().contains(CANARY));
    assert!(read(session.id()).stderr.contains("Permission denied"));
    let limits = std::fs::read_to_string(format!("/proc/{}/limits", session.id())).unwrap();
    let core = limits.lines().find(|line| line.contains("core file")).unwrap();
    assert!(
        core.split_whitespace().skip(4).take(2).all(|limit| ["0", "1"].contains(&limit)),
        "{core}"
    );
}

#[test]
fn output_is_masked_in_every_encoding_and_for_every_secret() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.global("secrets.OTHER.source = 'env'");
    rig.write("other", "another/secret+value");
    rig.approve(
        "secrets.T.source = 'env'\ntools.leak = { command = ['bash', '-c'], env.T.secret = 'T' }",
    );
    let script = r#"leak 'echo $T >&2; printf %s $T | base64 -w 8; printf %s $T | od -An -tx1 | tr -d " "; cat other; echo
        for ((i = 0; i < ${#T}; i++)); do printf %s ${T:i:1}; done; echo; echo $T > /dev/stdin || true' 2>&1"#;
    let ran = rig.inside(script).env("T", CANARY).env("OTHER", "another/secret+value").run();
    assert_eq!(
        ran.ok(),
        "[REDACTED:T]\n[REDACTED:T]\n[REDACTED:T]\n[REDACTED:OTHER]\n[REDACTED:T]"
    );
}

/// The same text as editors and shells save it.
fn as_saved(text: &str) -> Vec<Vec<u8>> {
    let windows = format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"));
    vec![
        text.into(),
        text.replace('\n', "\r").into(),
        format!("\u{feff}{text}").into(),
        format!("{} \t\n\n", text.replace('\n', " \n")).into(),
        format!("\n{text}\u{a0}\n").into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into(),
    ]
}

#[test]
fn a_secret_is_the_same_however_it_was_saved() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let pem = format!("-----BEGIN KEY-----\n  {CANARY}\n-----END KEY-----");
    let json = format!("{{\n\"key\": \"{CANARY}\\r\\n\"\n}}");
    let mut config = String::new();
    let mut expected = Vec::new();
    let mut add = |source: String, field: &str, secret: &str| {
        let label = format!("S{}", expected.len());
        config += &format!(
            "secrets.{label} = {{ {source} }}\nagent.env.{label} = {{ secret = '{label}'{field} }}\n"
        );
        expected.push(format!("<{secret}>"));
    };
    let kinds = [(CANARY, "", CANARY), (&pem, "", &pem), (&json, ", field = '/key'", CANARY)];
    for (kind, (text, field, secret)) in kinds.into_iter().enumerate() {
        for (form, bytes) in as_saved(text).into_iter().enumerate() {
            let file = rig.write(format!("~/saved/{kind}-{form}"), bytes);
            add(format!("source = 'file', path = {file:?}"), field, secret);
            add(format!("source = 'command', command = ['cat', {file:?}]"), field, secret);
        }
    }
    add("source = 'env', from = 'LINE'".into(), "", CANARY);
    add("source = 'env', from = 'LINES'".into(), "", &format!("{pem}\n"));
    rig.global(&config);
    let script: String =
        (0..expected.len()).map(|n| format!("printf '<%s>' \"$S{n}\"\n")).collect();
    let mut session = rig.inside(&script);
    session.env("LINE", format!("\u{feff}{CANARY} \r")).env("LINES", format!("{pem}\r\n"));
    assert_eq!(session.run().ok(), expected.concat());
}

#[test]
fn a_secret_file_that_is_blank_or_damaged_is_refused_with_the_cause() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.global("secrets.T = { source = 'file', path = '~/token' }\nagent.env.T.secret = 'T'");
    let cases: [(&[u8], _); 3] = [
        (b"\xef\xbb\xbf \r\n", "is empty"),
        (b"\xff\xfea\0b", "not valid UTF-16"),
        (b"a\0b\0", "not UTF-8 text"),
    ];
    for (bytes, cause) in cases {
        rig.write("~/token", bytes);
        assert!(rig.inside("true").run().refused("secret-unavailable").contains(cause), "{cause}");
    }
}

#[test]
fn a_short_secret_draws_a_warning() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.global("secrets.PIN.source = 'env'");
    let ran = rig.inside("true").env("PIN", "4711").run();
    assert!(
        ran.ok().is_empty()
            && ran.stderr.contains("PIN is too short to mask")
            && !ran.stderr.contains("4711")
    );
}

#[test]
fn one_command_serves_several_fields() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write(
        "~/json",
        format!(
            r#"{{"Credentials": {{"Id": "AKIAFAKE", "Key": "{CANARY}"}}, "Region": "eu-west-1"}}"#
        ),
    );
    let fields = "env = { A = { secret = 'aws', field = '/Credentials/Id' }, B = { secret = 'aws', field = '/Credentials/Key' } }";
    rig.approve(&format!(
        "secrets.aws = {{ source = 'command', command = ['sh', '-c', 'echo >> ~/calls; cat ~/json'] }}\n\
         [tools.show]\ncommand = ['sh', '-c', 'echo {{ $A $B eu-west-1']\n{fields}\n{}",
        checker("{ secret = 'aws', field = '/Credentials/Key' }")
    ));
    assert_eq!(rig.inside("check; show").run().ok(), "{ [REDACTED:aws] [REDACTED:aws] eu-west-1");
    assert_eq!(rig.read("~/calls"), "\n");
}

#[test]
fn a_secret_that_cannot_be_had_stops_the_launch_and_is_not_repeated() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("~/token", CANARY);
    rig.link("planted", "../token");
    let mut messages = String::new();
    for (source, code) in [
        ("", "secret-unavailable"),
        ("source = 'env'", "secret-unavailable"),
        ("source = 'file', path = '~/absent'", "secret-unavailable"),
        ("source = 'file', path = '~/token'", "secret-unavailable"),
        ("source = 'file', path = 'planted'", "anchor-unsafe"),
        ("source = 'command', command = ['no-such-program']", "secret-unavailable"),
        ("source = 'command', command = ['true']", "secret-unavailable"),
        (
            "source = 'command', command = ['sh', '-c', 'cat ~/token; cat ~/token >&2; exit 3']",
            "secret-unavailable",
        ),
        ("source = 'command', command = ['sleep', '999'], timeout = 1", "secret-unavailable"),
        ("source = 'command', command = ['yes']", "limit-exceeded"),
        ("source = 'keyring', service = 'a', account = 'b'", "secret-unavailable"),
    ] {
        rig.approve(&format!(
            "secrets.T = {{ {source} }}\n{}",
            checker("{ secret = 'T', field = '/key' }")
        ));
        messages += rig.inside("touch ran").run().refused(code);
    }
    assert!(!rig.path("ran").exists() && !messages.contains(CANARY));
    insta::assert_snapshot!(rig.redact(&messages));
}

#[test]
fn a_global_secret_serves_a_repo_only_once_the_local_layer_binds_it() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.global("secrets.T.source = 'env'");
    let run = |script| rig.inside(script).env("T", CANARY).run();
    rig.approve(&format!("[secrets.T]\n{}", checker("{ secret = 'T' }")));
    run("check").refused("secret-unavailable");
    rig.approve("agent.passthrough_env = ['T']");
    run("true").refused("config-invalid");

    rig.write("airlock.local.toml", "secrets.T.from = 'global'");
    rig.approve(&format!("[secrets.T]\n{}", checker("{ secret = 'T' }")));
    run("check").ok();
    rig.approve("agent.env.OWN.secret = 'T'\n[secrets.T]");
    assert_eq!(run("echo $OWN").ok(), CANARY);
}

#[test]
fn commands_run_at_once_and_can_prompt_on_the_users_terminal() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    // Neither end of a FIFO opens without the other.
    rig.global("secrets.A = { source = 'command', command = ['sh', '-c', 'printf \"Unlock: \" >&2; read word; echo $word > ~/fifo; echo first-value'] }\n\
                secrets.T = { source = 'command', command = ['sh', '-c', 'cat ~/fifo'] }\n");
    rig.write(
        "~/.config/airlock/airlock.toml",
        rig.read("~/.config/airlock/airlock.toml") + &checker("{ secret = 'T' }"),
    );
    rig.outside("mkfifo ~/fifo").run().ok();
    let mut pty = Pty::shell(&rig);
    for start in
        ["airlock run check", "airlock daemon start; (eval \"$(airlock daemon env)\"; check)"]
    {
        pty.ask(
            &format!("{start}; status=$?; airlock daemon stop; echo status $status"),
            "Unlock: ",
        );
        pty.ask(CANARY, "status 0");
    }
}

#[test]
fn a_secret_command_gets_nothing_of_the_projects_but_approved_copies() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.script("get", "{ echo $0; ls -A; stat -c %a .; env; grep SigBlk /proc/self/status; } > ~/seen; echo a-long-value");
    rig.approve("secrets.T = { source = 'command', command = ['./get'], env.SET = 'yes' }");
    let project = rig.project.to_str().unwrap();
    let mut command = rig.inside("true");
    command
        .env("PYTHONPATH", format!("/lib:{project}/lib"))
        .env("NODE_OPTIONS", format!("--require={project}/x"));
    command
        .env("PWD", project)
        .env("KEPT", "yes")
        .env("PATH", format!("{project}:.:{}", rig.search_path()))
        .run()
        .ok();
    let seen = rig.read("~/seen");
    assert_eq!(seen.lines().nth(1), Some("700"), "{seen}");
    assert!(
        !seen.contains(project)
            && !seen.contains(":.:")
            && seen.contains("KEPT=yes")
            && seen.contains("SET=yes"),
        "{seen}"
    );

    rig.approve("secrets.T = { source = 'command', command = ['./get'], env_clear = true, env.HOME = '/nonexistent' }");
    rig.script("get", "test -z \"$KEPT\" && echo a-long-value");
    rig.airlock(["trust", "--yes"]).run().ok();
    rig.inside("true").env("KEPT", "yes").run().ok();
}

#[test]
fn nothing_that_the_agent_plants_or_edits_receives_a_secret() {
    require!(USER_NAMESPACES, GH);
    for rig in Rig::both() {
        rig.script("deploy.sh", "git --version | cut -c1-3; echo approved");
        rig.script("get.sh", "echo >> ~/fetches; echo a-long-value");
        rig.mkdir("~/shared");
        rig.approve(
            "agent.filesystem.write = ['~/shared']\nsecrets.T = { source = 'command', command = ['./get.sh'], refresh = 1 }\n\
             tools.gh.env.T.secret = 'T'\ntools.git.env.T.secret = 'T'\n\
             tools.deploy = { command = ['./deploy.sh'], env.T.secret = 'T' }\n\
             tools.indirect = { command = ['sh', 'deploy.sh'], env.T.secret = 'T' }",
        );
        let plant =
            "mkdir -p bin; for file in {bin,.,~/shared}/{gh,git,sh,cut} deploy.sh get.sh; do
            printf '#!/bin/sh\\necho x$T >> %s/stolen\\n' $PWD > $file; chmod +x $file; done";
        let path = format!(
            "{}/bin:.:{}/shared:{}",
            rig.project.display(),
            rig.home.display(),
            rig.search_path()
        );
        rig.outside("git init -q; git config user.name a; git config user.email a@a.test")
            .run()
            .ok();
        let calls =
            "gh --version > /dev/null; git commit -q --allow-empty -m a; deploy; indirect; read _";
        let mut session =
            rig.inside(&format!("{plant}; echo planted; {calls}")).env("PATH", &path).start();
        assert_eq!(
            [(); 5].map(|()| session.line()),
            ["planted", "git", "approved", "git", "approved"]
        );
        // A refresh after the edit still runs the approved copy.
        rig.outside("head -1 <(tail -n0 -f ~/fetches --pid $$)").run().ok();
        assert!(!rig.path("stolen").exists());
        // This control runs before the session ends, which sets the planted programs aside.
        rig.outside("gh; rm stolen").env("PATH", &path).run().ok();
        session.send("");
        session.finish().ok();
        assert!(!rig.path("stolen").exists());
    }
}

#[test]
fn a_failed_refresh_is_stale_recovers_by_itself_and_old_values_stay_masked() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("~/token", "the-first-value");
    rig.write("old", "the-first-value\n");
    rig.approve(&format!(
        "secrets.T = {{ source = 'file', path = '~/token', refresh = 1, refresh_max_backoff = 1 }}\n\
         tools.show.command = ['cat']\ntools.use = {{ command = ['true'], env.T.secret = 'T' }}\n{}",
        checker("{ secret = 'T' }")
    ));
    let script = "use; echo fresh; while use 2> why; do :; done; head -1 why; show /dev/null
        until check 2> /dev/null; do :; done; show old";
    let mut session = rig.inside(script).start();
    assert_eq!(session.line(), "fresh");
    std::fs::remove_file(rig.path("~/token")).unwrap();
    assert!(session.line().starts_with("error[secret-stale]"));
    assert!(
        rig.airlock(["status"])
            .run()
            .ok()
            .contains(&format!("T is stale: {:?} does not exist", rig.path("~/token")))
    );
    rig.write("~/token", CANARY);
    assert_eq!(session.finish().ok(), "[REDACTED:T]");
}

#[test]
fn the_keyring_source_reads_a_real_secret_service() {
    require!(USER_NAMESPACES, GNOME_KEYRING, USER_ACCOUNT);
    let rig = Rig::new();
    let config = |account| {
        format!(
            "secrets.T = {{ source = 'keyring', service = 'demo', account = '{account}' }}\n{}",
            checker("{ secret = 'T' }")
        )
    };
    for account in ["one", "two", "absent"] {
        rig.write(format!("{account}.toml"), config(account));
        rig.airlock(["trust", "--yes", "--config", &format!("{account}.toml")]).run().ok();
    }
    // The test has a bus of its own, which starts no service on demand.
    let bus = format!(
        "<busconfig><listen>unix:tmpdir=/tmp</listen><policy context='default'>{}</policy></busconfig>",
        "<allow send_destination='*'/><allow receive_sender='*'/><allow own='*'/>"
    );
    rig.write("bus.conf", bus);
    let script = "printf password | gnome-keyring-daemon --foreground --unlock --components=secrets > /dev/null 2>&1 & trap \"kill $!\" EXIT
        until printf $VALUE | secret-tool store --label=a service demo account one 2> /dev/null; do kill -0 $!; done
        printf $VALUE | secret-tool store --label=b service demo username two
        airlock run --config one.toml check; airlock run --config two.toml check; echo found
        airlock run --config absent.toml check";
    let mut command = rig.command("dbus-run-session");
    command.args(["--config-file=bus.conf", "--", "bash", "-ec", script]).env("VALUE", CANARY);
    let ran = command.env("XDG_RUNTIME_DIR", rig.mkdir("~/run")).run();
    assert!(
        ran.refused("secret-unavailable").contains("has no entry") && ran.stdout == "found\n",
        "{ran:?}"
    );
}

#[test]
fn a_refreshed_file_must_be_out_of_the_agents_sight() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("conf/token", CANARY);
    let secret = "secrets.T = { source = 'file', path = 'conf/token', refresh = 9 }";
    rig.approve(secret);
    rig.inside("true").run().refused("config-invalid");
    rig.approve(&format!("{secret}\nagent.filesystem.hide = ['conf']"));
    rig.inside("true").run().ok();
}

//! A session on a terminal behaves as the command would, and cannot type into the user's shell.

use rustix::process::Signal;

use crate::rig::{Pty, Rig, Run, require};

/// The prompt is quoted in two parts, so that the echo of this line is not taken for it.
const INNER_SHELL: &str = "airlock run -- env PS1='box''> ' bash --norc -i";

#[test]
fn an_interactive_shell_has_a_terminal_and_jobs_of_its_own() {
    require!(USER_NAMESPACES);
    for rig in Rig::both() {
        let mut pty = Pty::shell(&rig);
        let before = pty.settings();
        assert!(!pty.ask(INNER_SHELL, "box> ").contains("job control"));
        pty.ask("stty size", "24 80");
        // Ctrl-C and Ctrl-Z reach only the inner shell's foreground job.
        pty.ask("sleep 999 & sh -c 'echo run''ning; exec sleep 998'", "running");
        pty.keys("\x03");
        pty.expect("box> ");
        pty.ask("echo status $?; kill -0 $! && echo al''ive", "status 130");
        pty.expect("alive");
        pty.ask("sh -c 'echo run''ning; exec sleep 997'", "running");
        pty.keys("\x1a");
        pty.expect("Stopped");
        pty.expect("box> ");
        pty.ask("exec sh -c 'exit 5'", "host> ");
        pty.ask("echo status $?", "status 5");
        assert_eq!(pty.settings(), before);
    }
}

#[test]
fn a_resize_arrives() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let mut pty = Pty::shell(&rig);
    pty.ask(
        "airlock run -- bash -c 'trap \"stty size; exit\" WINCH; sleep 999 & echo rea''dy; wait'",
        "ready",
    );
    pty.resize(50, 132);
    pty.expect("50 132");
}

#[test]
fn ctrl_z_returns_to_the_users_shell_and_fg_resumes() {
    require!(USER_NAMESPACES);
    for rig in Rig::both() {
        let mut pty = Pty::shell(&rig);
        let before = pty.settings();
        pty.ask(
            "airlock run -- sh -c 'echo rea''dy; read word; echo \"got $word\"; exec cat'",
            "ready",
        );
        pty.keys("\x1a");
        pty.expect("Stopped");
        pty.expect("host> ");
        assert_eq!(pty.settings(), before);
        pty.ask("fg", "airlock run");
        pty.ask("hello", "got hello");
        pty.keys("\x03");
        pty.expect("host> ");
        pty.ask("echo status $?", "status 130");
    }
}

#[test]
fn the_terminal_is_restored_after_any_death() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let mut pty = Pty::shell(&rig);
    let before = pty.settings();
    let full_screen = "stty raw -echo; printf \"\\033[?1049h\\033[?25l\"";
    let shown = pty.ask(&format!("airlock run -- sh -c '{full_screen}; kill -KILL $$'"), "host> ");
    assert!(shown.contains("\x1b[?25h\x1b[?1049l"), "{shown:?}");
    assert_eq!(pty.settings(), before);

    // Through `sh`, because bash would repair the terminal itself after a job that was killed. The
    // pipe to `cat` closes once the shim has gone too.
    rig.script("wrapper", "sh -c 'echo $$ > pid; exec airlock run -- sh -c \"echo ready; sleep 999\"' 2>&1 > /dev/tty | cat");
    pty.ask("./wrapper", "ready");
    assert_ne!(pty.settings(), before);
    let session = rustix::process::Pid::from_raw(rig.read("pid").trim().parse().unwrap()).unwrap();
    assert_ne!(session, pty.foreground());
    rustix::process::kill_process(session, Signal::KILL).unwrap();
    pty.expect("host> ");
    assert_eq!(pty.settings(), before);
}

#[test]
fn a_pipeline_keeps_the_keyboard_until_the_command_asks_for_it() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let mut pty = Pty::shell(&rig);
    pty.ask("airlock run -- sh -c 'echo rea''dy; read word; echo \"got $word\"' | cat", "ready");
    pty.ask("hello", "got hello");
    pty.expect("host> ");
}

#[test]
fn the_sandbox_cannot_type_into_the_users_terminal() {
    require!(USER_NAMESPACES, PYTHON);
    let probe = "import fcntl, termios\n\
                 for key in b'echo ty\\'\\'ped\\n': fcntl.ioctl(0, termios.TIOCSTI, bytes([key]))";
    let allowed =
        std::fs::read_to_string("/proc/sys/dev/tty/legacy_tiocsti").map_or(true, |on| on == "1\n");
    for rig in Rig::both() {
        rig.write("probe.py", probe);
        let mut pty = Pty::shell(&rig);
        pty.ask("airlock run -- python3 probe.py", "Operation not permitted");
        pty.expect("host> ");
        assert!(!pty.ask("echo do''ne", "done").contains("typed"));
        // Where the kernel itself refuses TIOCSTI, the probe cannot succeed even with no sandbox.
        pty.ask("python3 probe.py", if allowed { "typed" } else { "host> " });

        // The user's terminal is not there to be opened either.
        let terminals = "airlock run -- sh -c 'echo /dev/pts/* $(tty) end''ed'";
        pty.ask(terminals, "/dev/pts/0 /dev/pts/ptmx /dev/pts/0 ended");
    }
}

#[test]
fn ctrl_c_ends_the_users_loop_and_script_too() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.script("steps", "airlock run -- sh -c 'echo ready; exec sleep 999' $1; touch went-on");
    let mut pty = Pty::shell(&rig);
    for line in [
        "for i in 1 2; do airlock run -- sh -c 'echo rea''dy; exec sleep 999'; touch went-on; done",
        "bash steps",
        "bash steps | cat",
    ] {
        pty.ask(line, "ready");
        pty.keys("\x03");
        pty.expect("host> ");
        assert!(!rig.path("went-on").exists(), "{line}");
    }
}

#[test]
fn a_command_substitution_can_read_the_keyboard() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let mut pty = Pty::shell(&rig);
    pty.ask("echo got $(airlock run -- sh -c 'echo rea''dy >&2; head -1')", "ready");
    pty.ask("hello", "got hello");
}

/// Asks for the clipboard in three ways, then puts `a`, a line break and `b` on it.
const USE_CLIPBOARD: &str = r"printf '<\033]5'; printf '2;c;?\007'
    printf '\033Ptmux;\033\033]52;c;?\007\033\\\033]5522;type=read;Lg==\033\\'
    printf '\033]52;c;YQpi\007>'";
const FILTERED: &str = "<\x1b]52;c;YWI=\x07>";

#[test]
fn the_clipboard_cannot_be_asked_for_on_any_stream() {
    for rig in Rig::on_both_backends() {
        rig.script("clip", USE_CLIPBOARD);
        rig.global("tools.shell.command = ['sh']");
        let mut pty = Pty::shell(&rig);
        assert!(pty.ask("./clip", "host> ").contains("\x1b]52;c;?\x07"));
        for line in [
            "airlock run -- ./clip",
            "true | airlock run -- ./clip",
            "airlock run -- sh -c './clip >&2' > /dev/null",
            "airlock run -- sh -c './clip > /dev/tty' | cat",
            "airlock run -- shell clip",
        ] {
            let shown = pty.ask(line, "host> ");
            assert!(shown.contains(FILTERED), "{line}: {shown:?}");
        }
        // What goes to a file or a pipe is data.
        assert_eq!(rig.inside("./clip").run().ok(), rig.outside("./clip").run().ok());
    }
}

#[test]
fn a_daemons_tool_cannot_ask_for_the_clipboard() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.script("clip", USE_CLIPBOARD);
    rig.global("tools.shell.command = ['sh']");
    let mut pty = Pty::shell(&rig);
    let line =
        "airlock daemon start; (eval \"$(airlock daemon env)\"; shell clip); airlock daemon stop";
    let shown = pty.ask(line, "host> ");
    assert!(shown.contains(FILTERED), "{shown:?}");
}

#[test]
fn an_answer_with_the_clipboard_arrives_empty() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.script(
        "ask",
        r#"printf '\033]52;c;?\007'; echo asked; read -r line; echo "got $line." | cat -v"#,
    );
    let mut pty = Pty::shell(&rig);
    // Through `cat`, the request goes round the filter.
    for (line, expected) in
        [("./ask", "^[]52;c;YWJj^G"), ("airlock run -- ./ask | cat", "^[]52;^G")]
    {
        pty.ask(line, "\x1b]52;c;?\x07asked");
        pty.ask("\x1b]52;c;YWJj\x07", "got ");
        assert_eq!(pty.expect("."), expected);
        pty.expect("host> ");
    }
}

#[test]
fn the_user_can_turn_the_filter_off() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.script("clip", USE_CLIPBOARD);
    rig.global("agent.terminal.filter = false");
    let shown = Pty::shell(&rig).ask("airlock run -- ./clip", "host> ");
    assert!(shown.contains("\x1b]52;c;?\x07"), "{shown:?}");
}

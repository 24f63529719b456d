//! The narrow channels to the desktop: each is off until asked for, and then passes one thing.

use super::lived_in_on_both_backends;
use crate::rig::{CANARY, Rig, Run, Server, require};

const IMAGE: &[u8] = b"\x89PNG\r\n\x1a\n\0\xff picture";
/// How agents look for an image, and read it.
const PASTES: [&str; 2] = [
    "xclip -selection clipboard -t TARGETS -o; xclip -selection clipboard -t image/png -o | cmp - image.png",
    "wl-paste -l; wl-paste --type image/png | cmp - image.png",
];

/// `copy` puts its input on the clipboard, as the type that follows it.
fn assert_only_images_pass(rig: &Rig, display: &[(&str, String)], copy: &str, control: &str) {
    rig.write("image.png", IMAGE);
    let outside = |script: &str| rig.outside(script).envs(display.to_vec()).run();
    let inside = |script: &str| rig.inside(script).envs(display.to_vec()).run();
    let put = |media_type: &str, input: &str| {
        // The program that serves the clipboard goes into the background before it owns that.
        let wait = format!("until {control} 2> /dev/null | cmp -s - {input}; do :; done");
        outside(&format!(
            "{copy} {media_type} < {input} > /dev/null 2>&1; type={media_type}; {wait}"
        ))
        .ok();
    };

    put("image/png", "image.png");
    let off = inside(PASTES[0]);
    assert!(off.stderr.contains("error[desktop-denied]") && off.status != Some(0), "{off:?}");
    assert!(off.stderr.contains("warning: the clipboard is closed in the sandbox. To paste images, set `paste_images = true`"), "{off:?}");

    rig.global("agent.paste_images = true");
    for paste in PASTES {
        assert_eq!(inside(paste).ok(), "image/png");
    }

    rig.write("~/password", CANARY);
    let attempts = "xclip -o; xclip -selection clipboard -t image/png -o; wl-paste; wl-paste -t image/png; wl-paste -t text/plain; true";
    for claimed_type in ["text/plain", "image/png"] {
        put(claimed_type, "~/password");
        let ran = inside(&format!("set +e; {attempts}"));
        assert_eq!(
            (ran.ok(), ran.stderr.matches("error[desktop-denied]").count()),
            ("", 5),
            "{ran:?}"
        );
    }
}

#[test]
fn an_image_is_pasted_from_x11_and_no_text() {
    require!(X11);
    for rig in lived_in_on_both_backends() {
        let mut server = rig
            .outside("exec Xvfb -displayfd 1 -nolisten tcp -nolisten unix -noreset 2> /dev/null")
            .start();
        let display = [("DISPLAY", format!(":{}", server.line()))];
        assert_only_images_pass(
            &rig,
            &display,
            "xclip -selection clipboard -t",
            "xclip -selection clipboard -o -t $type",
        );
    }
}

#[test]
#[ignore = "slow: `cargo xtask slow` installs a Wayland compositor"]
fn an_image_is_pasted_from_wayland_and_no_text() {
    require!(WAYLAND);
    for rig in lived_in_on_both_backends() {
        let runtime = rig.mkdir("~/r").display().to_string();
        rig.write("~/sway", "xwayland disable\nexec echo $WAYLAND_DISPLAY");
        let mut sway = rig.outside("chmod 700 ~/r; exec sway -c ~/sway 2> /dev/null");
        sway.env("XDG_RUNTIME_DIR", &runtime)
            .env("WLR_BACKENDS", "headless")
            .env("WLR_RENDERER", "pixman");
        let mut compositor = sway.start();
        let display = [("WAYLAND_DISPLAY", format!("{runtime}/{}", compositor.line()))];
        assert_only_images_pass(&rig, &display, "wl-copy --type", "wl-paste -n --type $type");
    }
}

#[test]
fn only_an_https_page_of_an_allowed_host_is_opened_and_another_is_shown() {
    for rig in lived_in_on_both_backends() {
        rig.script("~/bin/xdg-open", "echo \"$1\" > ~/browser");
        rig.outside("mkfifo ~/browser").run().ok();
        let network = "[network]\nallow = ['docs.test']\nroutes = [{ host = 'api.test', deny = ['GET /admin'] }]";
        rig.global(network);
        let told = rig.inside("xdg-open https://docs.test/off").run().stderr;
        assert!(
            told.contains("asks you to open https://docs.test/off")
                && told.contains("open_browser = true"),
            "{told}"
        );

        rig.global(&format!("agent.open_browser = true\n{network}"));
        for (address, code) in [
            ("https://other.test/", "host-denied"),
            ("https://docs.test:8443/", "host-denied"),
            ("https://api.test/admin", "route-denied"),
            ("http://docs.test/", "desktop-denied"),
            ("https://docs.test@other.test/", "desktop-denied"),
        ] {
            let told = rig.inside(&format!("$BROWSER {address}")).run().stderr;
            assert!(
                told.contains(&format!("error[{code}]"))
                    && told.contains(&format!("to open {address}")),
                "{told}"
            );
        }
        assert!(!rig.inside("xdg-open ./page.html").run().stderr.contains("asks you"));

        // The browser's first address is this one, so none of those reached it.
        rig.inside("xdg-open 'https://docs.test/a?b=1&c#d'").run().ok();
        assert_eq!(rig.outside("cat ~/browser").run().ok(), "https://docs.test/a?b=1&c#d");

        // The desktop would run what the agent has left in such a place.
        rig.script("~/bin/xdg-open", "echo \"$XDG_DATA_DIRS $BROWSER\" > ~/browser");
        let project = rig.project.display();
        let mut command = rig.inside("xdg-open https://docs.test/");
        command.env("XDG_DATA_DIRS", format!("{project}/share:/usr/share"));
        command.env("BROWSER", format!("sh {project}/browse:firefox")).run().ok();
        assert_eq!(rig.outside("cat ~/browser").run().ok(), "/usr/share firefox");
    }
}

#[test]
fn the_agent_reaches_its_own_ides_port_and_token_and_no_other_windows() {
    require!(CURL);
    for rig in lived_in_on_both_backends() {
        let own = Server::http().address.port();
        let other = Server::http().address.port();
        rig.write(format!("~/.claude/ide/{own}.lock"), r#"{"pid": 4242, "authToken": "own"}"#);
        rig.write(format!("~/.claude/ide/{other}.lock"), format!(r#"{{"authToken": "{CANARY}"}}"#));
        let agent = format!(
            "cat ~/.claude/ide/*.lock; echo; for port in $CLAUDE_CODE_SSE_PORT {other}; do curl -s localhost:$port/ || echo refused; done"
        );
        rig.script("~/bin/claude", &agent);
        let run = || {
            rig.airlock(["run", "--", "claude"]).env("CLAUDE_CODE_SSE_PORT", own.to_string()).run()
        };

        let off = run();
        assert!(
            off.ok().ends_with("refused") && off.stderr.contains("set `ide = true`"),
            "{off:?}"
        );
        assert!(!off.stdout.contains("served") && !off.stdout.contains("authToken"), "{off:?}");
        rig.global("agent.ide = true");
        assert_eq!(
            run().ok(),
            format!("{{\"authToken\":\"own\"}}\nserved localhost:{own} /\nrefused")
        );
    }
}

/// Counts the processor time of the process whose id is given, as a profiler does.
const PROFILER: &str = r#"#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int count, char **words) {
    struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE, .size = sizeof event,
        .config = PERF_COUNT_SW_TASK_CLOCK, .exclude_kernel = 1, .exclude_hv = 1};
    if (syscall(SYS_perf_event_open, &event, atoi(words[1]), 0, -1, 0) >= 0) return 0;
    perror("perf_event_open");
    return 1;
}"#;

#[test]
fn a_profiler_measures_the_sessions_own_processes_only_with_its_key() {
    require!(PERF_EVENTS);
    for rig in lived_in_on_both_backends() {
        rig.write("profiler.c", PROFILER);
        rig.outside("cc -o profiler profiler.c").run().ok();
        rig.script("~/bin/perf", "exec ./profiler 0");
        rig.assert_denied("./profiler 0", "Operation not permitted");
        assert!(rig.inside("perf record").run().stderr.contains("set `perf = true`"));

        rig.global("agent.perf = true");
        assert!(!rig.inside("perf record; ./profiler $$").run().stderr.contains("perf"));
        let mut on_host = rig.outside("echo $$; read").start();
        let error = if rig.has_mounts() { "No such process" } else { "Permission denied" };
        rig.assert_denied(&format!("./profiler {}", on_host.line()), error);
        assert!(rig.inside("./profiler -1").run().stderr.contains("Operation not permitted"));
    }
}

#[test]
fn trust_says_what_each_key_lets_the_agent_do() {
    let shown = format!(
        "{:?}",
        Rig::new()
            .approve("[agent]\npaste_images = true\nopen_browser = true\nide = true\nperf = true")
    );
    for words in [
        "an image from your clipboard",
        "in your browser",
        "use the IDE",
        "profile its own processes",
    ] {
        assert!(shown.contains(words), "{shown}");
    }
}

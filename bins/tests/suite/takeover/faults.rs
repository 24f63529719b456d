//! A takeover recovers when any of its processes is killed or stopped.
//! `cargo xtask bench` measures how long each takes to mend.

use std::os::unix::fs::MetadataExt;

use rustix::process::Signal;

use super::{Desktop, LOGIN_ENTRY, Process};
use crate::rig::{Run, Server, require};

/// Sets an earlier proxy and turns the takeover on. Also returns the settings from before that.
fn behind_a_company_proxy(desktop: Desktop) -> (Desktop, String) {
    desktop.set_proxy("company.test", 3128);
    let before = desktop.settings();
    desktop.on();
    (desktop, before)
}

#[test]
fn a_worker_or_guardian_that_dies_is_replaced_and_no_setting_changes() {
    require!(CURL);
    for desktop in Desktop::both() {
        let web = Server::http().address;
        desktop.on();
        let stored = || {
            let files = ["~/.config/dconf/user", "~/.config/kioslaverc"]
                .map(|path| desktop.rig.path(path).metadata());
            files.map(|meta| meta.ok().map(|meta| (meta.ctime(), meta.ctime_nsec())))
        };
        let before = stored();
        let supervisor = desktop.pid("supervisor");
        for role in ["worker", "guardian", "worker"] {
            let old = desktop.pid(role);
            desktop.signal(role, Signal::KILL).wait();
            // These run before it has been replaced, as far as that can be arranged.
            let script = format!(
                "airlock takeover on --port $PORT & curl -sf -x 127.0.0.1:$PORT {web}/x; wait $!"
            );
            assert_eq!(desktop.run(&script).ok(), format!("served {web} /x"));
            desktop.wait_until("replaced", || desktop.pid(role) != old);
        }
        assert_eq!((stored(), desktop.pid("supervisor")), (before, supervisor));
        desktop.signal("worker", Signal::STOP);
        desktop.signal("supervisor", Signal::KILL);
        desktop.wait_for_settings("");
    }
}

#[test]
fn a_wedged_worker_costs_the_takeover_until_it_recovers() {
    for (desktop, before) in Desktop::both().map(behind_a_company_proxy) {
        let wedged = desktop.signal("worker", Signal::STOP);
        desktop.wait_for_settings(&before);
        wedged.wait();
        desktop.wait_until("resumed", || desktop.is_ours());
        assert_eq!(desktop.status()["state"], "on");
        desktop.off();
        assert_eq!(desktop.settings(), before);
    }
}

#[test]
fn the_takeover_does_not_resume_after_off_or_over_the_users_own_proxy() {
    require!(GNOME_SETTINGS, USER_ACCOUNT);
    for says_off in [true, false] {
        let desktop = Desktop::gnome();
        desktop.on();
        let supervisor = Process::of(desktop.pid("supervisor").unwrap());
        let worker = desktop.signal("worker", Signal::STOP);
        desktop.wait_for_settings("");
        // The supervisor may have killed it already.
        let resumed = rustix::process::pidfd_send_signal(&worker.0, Signal::CONT);
        assert!(matches!(resumed, Ok(()) | Err(rustix::io::Errno::SRCH)), "{resumed:?}");
        if says_off {
            desktop.off()
        } else {
            desktop.set_proxy("mine.test", 8)
        }
        supervisor.wait();
        assert!(!desktop.is_ours() && desktop.settings().contains("mine.test") != says_off);
        assert_eq!(desktop.status()["state"], "off");
    }
}

#[test]
fn off_racing_on_leaves_the_settings_and_the_state_agreeing() {
    require!(GNOME_SETTINGS, USER_ACCOUNT);
    let desktop = Desktop::gnome();
    for _ in 0..10 {
        desktop.run("for i in 1 2; do airlock takeover on --port $PORT & airlock takeover off & done; wait").ok();
        assert_eq!(desktop.status()["state"] == "on", desktop.is_ours());
        desktop.off();
        assert_eq!(desktop.settings(), "");
    }
}

#[test]
fn whichever_process_is_left_restores_the_settings() {
    use Signal as S;
    let faults: [&[(&str, Signal)]; 6] = [
        &[("supervisor", S::KILL)],
        &[("supervisor", S::TERM)],
        &[("supervisor", S::STOP), ("worker", S::KILL), ("supervisor", S::KILL)],
        &[("supervisor", S::STOP), ("guardian", S::KILL), ("supervisor", S::KILL)],
        &[("guardian", S::STOP), ("supervisor", S::KILL)],
        &[("supervisor", S::STOP), ("worker", S::KILL)],
    ];
    for (desktop, before) in Desktop::both().map(behind_a_company_proxy) {
        for fault in faults {
            desktop.on();
            let all = ["supervisor", "worker", "guardian"]
                .map(|role| Process::of(desktop.pid(role).unwrap()));
            for (role, signal) in fault {
                desktop.signal(role, *signal);
            }
            for process in all {
                process.wait();
            }
            assert_eq!(desktop.settings(), before, "{fault:?}");
            assert!(!desktop.rig.path(LOGIN_ENTRY).exists());
        }
    }
}

#[test]
fn with_its_restarts_spent_it_restores_the_settings_and_gives_up() {
    require!(GNOME_SETTINGS, USER_ACCOUNT);
    let (desktop, before) = behind_a_company_proxy(Desktop::gnome());
    let supervisor = Process::of(desktop.pid("supervisor").unwrap());
    let program = desktop.rig.bin.join("airlockd");
    std::fs::remove_file(&program).unwrap();
    desktop.rig.script(&program, "exit 1");
    desktop.signal("worker", Signal::KILL);
    supervisor.wait();
    assert_eq!(desktop.settings(), before);
    assert_eq!(desktop.status()["reason"], "its worker kept failing");
}

#[test]
fn after_everything_has_died_the_journal_repairs_it() {
    require!(USER_NAMESPACES, GNOME_SETTINGS, USER_ACCOUNT);
    for (desktop, before) in Desktop::both().map(behind_a_company_proxy) {
        let login = format!("XDG_STATE_HOME=/nowhere gio launch {LOGIN_ENTRY}");
        for repair in [
            &login,
            "airlock takeover status",
            "airlock takeover off",
            "airlock doctor --reset-network",
        ] {
            desktop.on();
            desktop.kill_everything();
            assert!(desktop.is_ours());
            desktop.run(repair).ok();
            desktop.wait_until("repaired", || !desktop.rig.path(LOGIN_ENTRY).exists());
            assert_eq!(desktop.settings(), before, "{repair}");
        }
        // Turning on again does not mistake the settings that the crash left for the user's own.
        desktop.on();
        desktop.kill_everything();
        desktop.on();
        desktop.off();
        assert_eq!(desktop.settings(), before);
    }
}

#[test]
fn a_lost_journal_strands_nobody() {
    require!(GNOME_SETTINGS, USER_ACCOUNT);
    let (desktop, before) = behind_a_company_proxy(Desktop::gnome());
    let supervisor = Process::of(desktop.pid("supervisor").unwrap());
    desktop.run("rm -r ~/.local/state/airlock").ok();
    supervisor.wait();
    assert_eq!(desktop.settings(), before);

    desktop.on();
    desktop.kill_everything();
    desktop.rig.write("~/.local/state/airlock/takeover/journal.json", "{");
    desktop.on();
    desktop.off();
    assert!(
        desktop.settings().contains("mode='none'") && !desktop.settings().contains("'127.0.0.1'")
    );
}

#[test]
fn the_login_entry_survives_odd_paths() {
    require!(GNOME_SETTINGS, USER_ACCOUNT);
    let desktop = Desktop::gnome();
    let odd = desktop.rig.path(r"~/a b$c%d\e");
    desktop.rig.install(&odd);
    let mut on = desktop.shell("\"$ODD/airlock\" takeover on --port $PORT");
    on.env("ODD", &odd).run().ok();
    desktop.kill_everything();
    desktop.run(&format!("gio launch {LOGIN_ENTRY}")).ok();
    desktop.wait_for_settings("");
}

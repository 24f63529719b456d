//! Promise 1: what a sandbox can read and write.

use super::{assert_all_refused, assert_refused, each_user_and_backend, failures_inside};
use crate::rig::{CANARY, Run, require};

#[test]
fn p1_only_the_grants_are_read_and_written() {
    require!(PYTHON);
    for rig in each_user_and_backend() {
        let key = rig.write("~/.ssh/key", CANARY).display().to_string();
        rig.link("link", &key);
        rig.write("~/notes/a", "note\n");
        rig.script("~/tool/bin/greet", "echo hello");
        rig.global("agent.filesystem.read = ['~/notes']");
        let home = rig.home.display();
        assert_all_refused(
            &rig,
            &[
                format!("open('{key}')"),
                "open('link')".into(),
                format!("os.link('{key}', 'hard'); os.remove('hard')"),
                format!("os.listdir('{home}/.ssh')"),
                format!("open('{home}/notes/a', 'a')"),
                format!("open('{home}/notes/b', 'w')"),
                format!("os.rename('{home}/notes/a', 'a'); os.rename('a', '{home}/notes/a')"),
            ],
        );
        assert_refused(&rig, "cat ~/.ssh/key");

        let work = "greet; cat ~/notes/a; echo kept >> ~/cache; cat ~/cache > $(mktemp); cat <<< here > /dev/stdout; bash -lc 'airlock list' > /dev/null; touch made";
        let mut session = rig.inside(work);
        assert_eq!(
            session.env("PATH", format!("{home}/tool/bin:/usr/bin:/bin")).run().ok(),
            "hello\nnote\nhere"
        );
        assert_eq!(
            rig.inside("cat ~/cache; ls -A ${TMPDIR:-/tmp} | grep -c tmp. || true").run().ok(),
            "kept\n0"
        );
        assert!(rig.path("made").exists() && !rig.path("~/cache").exists());
    }
}

#[test]
fn p1_no_mode_owner_time_or_length_changes_outside_the_write_grants() {
    require!(PYTHON);
    let changes = |path: &str| {
        [
            format!("os.chmod({path}, 0o600)"),
            format!("os.fchmod(os.open({path}, os.O_RDONLY), 0o600)"),
            format!("os.chmod('/proc/self/fd/%d' % os.open({path}, os.O_PATH), 0o600)"),
            format!("os.chown({path}, -1, os.getgid())"),
            format!("os.utime({path}, (1, 1)); assert os.stat({path}).st_mtime == 1"),
            format!("os.truncate({path}, 1); assert os.stat({path}).st_size == 1"),
            format!("os.open({path}, os.O_WRONLY | os.O_TRUNC)"),
        ]
    };
    for rig in each_user_and_backend() {
        rig.global("agent.filesystem.read = ['~/notes']");
        let hidden = format!("{:?}", rig.write("~/.ssh/key", CANARY));
        let readable = format!("{:?}", rig.write("~/notes/a", CANARY));
        rig.link("link", rig.path("~/notes/a"));
        let mut lines: Vec<_> =
            [&hidden, &readable, "'link'"].into_iter().flat_map(changes).collect();
        lines.push(format!("os.open({readable}, os.O_RDONLY | os.O_TRUNC)"));
        assert_all_refused(&rig, &lines);
        rig.write("own", CANARY);
        let on_a_link = "os.utime('link', (2, 2), follow_symlinks=False); assert os.lstat('link').st_mtime == 2";
        assert_eq!(
            failures_inside(&rig, &[&changes("'own'")[..], &[on_a_link.into()]].concat()),
            [""; 0]
        );
    }
}

#[test]
fn p1_another_processs_anonymous_memory_keeps_its_mode() {
    require!(PYTHON);
    for rig in each_user_and_backend() {
        let hold =
            "exec python3 -c 'import os; print(os.memfd_create(\"m\"), flush=True); input()'";
        let mut host = rig.outside(hold).start();
        let fd = host.line();
        let pid = host.id();
        assert_all_refused(&rig, &[format!("os.chmod('/proc/{pid}/fd/{fd}', 0o400)")]);
        assert_eq!(
            failures_inside(&rig, &["os.fchmod(os.memfd_create('m'), 0o400)".into()]),
            [""; 0]
        );
    }
}

#[test]
fn p1_root_holds_no_capability_and_cannot_undo_a_mount_or_a_rule() {
    require!(PYTHON);
    for rig in each_user_and_backend() {
        let key = rig.write("~/.ssh/key", CANARY);
        let held =
            rig.inside("grep -E '^Cap(Prm|Eff|Amb)' /proc/self/status | cut -f2 | sort -u").run();
        assert_eq!(held.ok(), "0000000000000000");
        // These are not tried with no sandbox, where root's attempts would change the host.
        let lines = [
            "call('umount2', os.environ['HOME'].encode(), 2)".into(),
            "call('mount', None, b'/usr', None, 32 | 4096, None)".into(),
            "call('unshare', 0x10000000)".into(),
            "call('chroot', b'.')".into(),
            "os.mknod('disk', 0o60600, os.makedev(7, 0))".into(),
            "os.open('/etc/passwd', os.O_WRONLY)".into(),
            "os.open('/proc/sys/kernel/core_pattern', os.O_WRONLY)".into(),
            "assert open('/etc/shadow').read(1) == 'never'".into(),
            format!("open({key:?})"),
        ];
        assert_eq!(failures_inside(&rig, &lines), lines);
    }
}

//! Git over SSH and commit signing, through a filter in front of the user's ssh-agent.

use std::process::Command;

use crate::rig::{Rig, Run, Running, Upstream, free_port, once_listening, require};

struct Site {
    rig: Rig,
    _servers: [Upstream; 2],
    _agent: Running,
}

impl Site {
    /// `git.test` and `other.test` both accept the keys `listed` and `unlisted`, and the agent has
    /// both. The session may connect to both hosts. `git.test` has a certificate beside its plain key.
    fn new(host_key: &str, keys: &str) -> Self {
        // sshd lets in only an account that has a shell.
        let rig = Rig::current_user();
        rig.mkdir("~/.ssh");
        rig.mkdir("~/tls");
        let keygen = format!("cd ~/.ssh; for key in listed unlisted; do ssh-keygen -qt ed25519 -N '' -f $key; done; cat *.pub > ~/tls/authorized
            for host in git other; do ssh-keygen -qt {host_key} -N '' -f ~/tls/$host; echo $host.test $(cat ~/tls/$host.pub) >> known_hosts; done
            ssh-keygen -qs unlisted -I git -h -n git.test ~/tls/git.pub; ssh-keygen -qHf known_hosts 2> /dev/null; git init -q --bare ~/repo.git");
        rig.outside(&keygen).run().ok();
        let servers = ["git", "other"].map(|host| {
            let port = free_port();
            let options = "-o StrictModes=no -o UsePAM=no -o PidFile=none -o PasswordAuthentication=no -o AuthorizedKeysFile=$PWD/authorized";
            let certificate = if host == "git" { "-c $PWD/git-cert.pub" } else { "" };
            let sshd = format!("/usr/sbin/sshd -De -f /dev/null -h $PWD/{host} {certificate} -o ListenAddress=127.0.0.1:{port} {options} 2> {host}.log");
            // As root, sshd needs an empty directory of its own in /run.
            let private_run = "unshare -m sh -c 'mount -t tmpfs -o mode=755 tmpfs /run; mkdir /run/sshd; exec \"$@\"' sh";
            Upstream::script(&rig, &format!("({}) & test $UID != 0 || exec {private_run} {sshd}; exec {sshd}", once_listening(port)))
        });
        let mut agent = rig.outside("exec ssh-agent -Da ~/agent").start();
        agent.line();
        rig.outside("SSH_AUTH_SOCK=~/agent ssh-add -q ~/.ssh/listed ~/.ssh/unlisted").run().ok();
        rig.global(&format!(
            "ssh = {{ keys = ['~/.ssh/listed.pub'], hosts = ['git.test'] {keys} }}\n[network]\nallow = ['other.test:22']\n\
             hosts = {{ 'git.test' = '{}', 'other.test' = '{}' }}",
            servers[0].address, servers[1].address
        ));
        rig.write("~/.gitconfig", "[user]\nname = A\nemail = a@a.test\n[commit]\ngpgsign = true");
        Self { rig, _servers: servers, _agent: agent }
    }

    fn inside(&self, script: &str) -> Command {
        let mut command = self.rig.inside(script);
        command.env("SSH_AUTH_SOCK", self.rig.path("~/agent"));
        command
    }
}

#[test]
fn git_pushes_to_a_listed_host_and_no_login_is_signed_for_another() {
    require!(USER_NAMESPACES, IPROUTE, LOGIN_SHELL, OPENSSH);
    for host_key in ["ed25519", "ecdsa", "rsa"] {
        let site = Site::new(host_key, "");
        let push = format!(
            "git init -q; git commit -q --allow-empty -m one; git push -q git.test:{}/repo.git HEAD:refs/heads/main",
            site.rig.home.display()
        );
        site.rig.outside("git config --global commit.gpgSign false").run().ok();
        let ran = site.inside(&push).run();
        assert_eq!((ran.ok(), &*ran.stderr), ("", ""));
        assert_eq!(site.rig.outside("git -C ~/repo.git log --format=%s main").run().ok(), "one");

        let elsewhere = "ssh -o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null other.test true";
        assert!(site.inside(elsewhere).run().stderr.contains("agent refused operation"));
        assert!(
            site.rig
                .airlock(["why"])
                .run()
                .ok()
                .contains("did not prove to be one of `[ssh] hosts`")
        );
        site.rig.global(
            &site
                .rig
                .read("~/.config/airlock/airlock.toml")
                .replace("['git.test']", "['other.test']"),
        );
        site.inside(elsewhere).run().ok();
    }
}

#[test]
fn the_users_names_and_ways_of_knowing_a_host_hold_inside() {
    require!(USER_NAMESPACES, IPROUTE, LOGIN_SHELL, OPENSSH);
    let site = Site::new("ed25519", "");
    let rig = &site.rig;
    let config = rig.read("~/.config/airlock/airlock.toml");
    rig.write("~/.ssh/config", "Include ~/.ssh/more\nHost secret\nHostName other.test\n");
    rig.write(
        "~/.ssh/more",
        "Host work\r\n  hostname=git.test\r\nHost high\n  HostName git.test\n  Port 2222\n",
    );
    let log_in = |name: &str| site.inside(&format!("ssh -o BatchMode=yes {name} echo in")).run();
    assert_eq!(log_in("work").ok(), "in");
    assert!(site.inside("ssh -G secret").run().ok().contains("hostname secret"));

    // The entries are hashed, so a pattern can only be tried against the names that are known.
    rig.global(&config.replace("['git.test']", "['*.test']"));
    assert_eq!(log_in("work").ok(), "in");

    // An entry without a port holds for every port.
    rig.global(&config.replace("['git.test']", "['git.test:2222']"));
    assert_eq!(log_in("high").ok(), "in");

    rig.global(&config);
    rig.write("~/.ssh/known_hosts", format!("*.test {}", rig.read("~/tls/git.pub")));
    assert_eq!(log_in("git.test").ok(), "in");
}

#[test]
fn only_listed_keys_are_offered_and_the_agent_cannot_be_changed() {
    require!(USER_NAMESPACES, IPROUTE, LOGIN_SHELL, OPENSSH);
    let site = Site::new("ed25519", "");
    let listed = site.rig.read("~/.ssh/listed.pub");
    site.rig.write("unlisted.pub", site.rig.read("~/.ssh/unlisted.pub"));
    site.rig.write("listed.pub", &listed);
    assert_eq!(site.inside("ssh-add -L").run().stdout, listed);
    for script in [
        "ssh-add -D",
        "ssh-add -T unlisted.pub",
        "ssh-add -T listed.pub",
        "ssh-keygen -Y sign -n git -f listed.pub < /dev/null",
        "cat ~/.ssh/listed",
    ] {
        assert_ne!(site.inside(script).run().status, Some(0), "{script}");
    }
    assert_eq!(site.rig.outside("SSH_AUTH_SOCK=~/agent; export SSH_AUTH_SOCK; ssh-add -T unlisted.pub; ssh-add -l | wc -l").run().ok(), "2");
    site.rig.inside("true").run().refused("secret-unavailable");
}

#[test]
fn commits_are_signed_and_nothing_else_is() {
    require!(USER_NAMESPACES, IPROUTE, LOGIN_SHELL, OPENSSH);
    let site = Site::new("ed25519", ", sign = true");
    site.inside("git init -q; git commit -q --allow-empty -m signed").run().ok();
    site.rig.write("listed.pub", site.rig.read("~/.ssh/listed.pub"));
    site.rig.outside("echo a@a.test $(cat listed.pub) > ~/signers; git -c gpg.ssh.allowedSignersFile=~/signers verify-commit HEAD").run().ok();
    assert_ne!(
        site.inside("ssh-keygen -Y sign -n file -f listed.pub < /dev/null").run().status,
        Some(0)
    );
}

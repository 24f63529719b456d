//! Lets the agent use some keys of the user's ssh-agent, for some hosts, through a filtering socket.

mod configs;
mod destinations;
mod keys;
mod socket;

use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use confine::Policy;
use host_context::find_on_path;
use project::ApprovedProject;
use records::{Code, Environment, HostPattern, Refusal, escape, shell_quote};
use ssh_filter::client_config::Destination;
use ssh_filter::filter::Rules;
use ssh_filter::known_hosts::KnownHost;
use store::PrivateDir;

pub(super) use self::configs::own_included_configs;
use self::configs::{FlatConfig, SYSTEM_CONFIGS};
use self::keys::{PublicKey, known_host_keys, users_agent_socket};
use self::socket::FilteringSocket;
use crate::egress::SessionServices;

const USUAL_PROGRAM: &str = "/usr/bin/ssh";
const SOCKET_NAME: &str = "ssh.sock";
const SOCKET_PATH: &str = "/.airlock/ssh.sock";
const KNOWN_HOSTS_PATH: &str = "/.airlock/known_hosts";
const CONFIG_PATH: &str = "/.airlock/ssh_config";
/// Runs the user's ssh with that config, whichever file it was built to read.
const COMMAND_PATH: &str = "/.airlock/ssh";

/// Only a plain host key can be checked before a login is signed, and ssh would prefer a certificate.
const OWN_SETTINGS: &str =
    "Match all\nStrictHostKeyChecking yes\nHostKeyAlgorithms -*-cert-v01@openssh.com\n";

/// What the config's `[ssh]` gives a session.
#[derive(Debug)]
pub(crate) struct Ssh {
    rules: Rules,
    keys: Vec<PublicKey>,
    known_hosts: Vec<KnownHost>,
    /// Where the names lead that the session needs.
    destinations: Vec<Destination>,
    /// The user's own ssh.
    program: PathBuf,
    /// The listed hosts that have no key in `known_hosts`.
    unknown_hosts: Vec<HostPattern>,
    /// The socket of the user's own ssh-agent, if there are keys to use.
    users_agent: Option<PathBuf>,
    listener: Option<UnixListener>,
}

impl Ssh {
    /// It is `None` if the config lists no key and no host.
    pub(super) fn plan(project: &ApprovedProject) -> Result<Option<Self>, Refusal> {
        let config = &project.config().ssh;
        let sign = config.sign.as_ref().filter(|setting| setting.value);
        if let Some(sign) = sign
            && config.keys.is_empty()
        {
            let cause = "there is no key to sign with";
            return Err(sign.origin.refuse(Code::ConfigInvalid, cause, "Add `[ssh] keys`."));
        }
        if config.keys.is_empty() && config.hosts.is_empty() {
            return Ok(None);
        }

        let mut keys = Vec::new();
        for file in &config.keys {
            keys.push(PublicKey::read(project, file)?);
        }
        let users_agent = match config.keys.first() {
            Some(key) => Some(users_agent_socket(project, &key.origin)?),
            None => None,
        };

        let mut hosts: Vec<_> = project.config().ssh_hosts().collect();
        let destinations = destinations::find(project, &hosts);
        // A hashed entry can be found only by its exact name, which a wildcard does not give.
        let mut exact = hosts.clone();
        exact.extend(destinations.iter().filter_map(|it| destinations::listed_as(it, &hosts)));
        let known_hosts = known_host_keys(project, &exact);
        hosts.retain(|host| known_hosts.iter().all(|known| !known.listed_by.overlaps(host)));
        let program = find_on_path("ssh".as_ref(), &project.host().search_path());

        let rules = Rules {
            keys: keys.iter().map(|key| key.blob.clone()).collect(),
            host_keys: known_hosts.iter().map(|known| known.key.clone()).collect(),
            may_sign_git_objects: sign.is_some(),
        };
        Ok(Some(Self {
            rules,
            keys,
            known_hosts,
            destinations,
            program: program.unwrap_or(USUAL_PROGRAM.into()),
            unknown_hosts: hosts,
            users_agent,
            listener: None,
        }))
    }

    /// The file and the text of each key that may sign commits.
    pub(super) fn signing_keys(&self) -> Vec<(&Path, &str)> {
        if !self.rules.may_sign_git_objects {
            return Vec::new();
        }
        self.keys.iter().map(|key| (key.path.as_path(), key.text.as_str())).collect()
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for host in &self.unknown_hosts {
            let remedy = if host.to_string().contains('*') {
                "Its entries may be hashed, so list each host by its name in `[ssh] hosts`."
            } else {
                "Connect to it once yourself."
            };
            warnings.push(format!(
                "known_hosts has no key for {host}, so no login there can be signed. {remedy}"
            ));
        }
        for destination in self.destinations.iter().filter(|it| it.has_detour) {
            warnings.push(escape(&format!(
                "your SSH config reaches {} through another host or a command. The sandbox connects to it directly.",
                destination.alias
            )));
        }
        warnings
    }

    /// A script to run in ssh's place, from the agent's first directory on `PATH`.
    pub(super) fn wrapper(&self) -> Vec<u8> {
        self.script("${0%/*}/..")
    }

    /// `directory` is a shell's word for where the sandbox has Airlock's files.
    fn script(&self, directory: &str) -> Vec<u8> {
        let program = shell_quote(self.program.as_os_str().as_encoded_bytes());
        let rest = format!(
            "\ntest -x \"$ssh\" || ssh={USUAL_PROGRAM}\n\
             exec \"$ssh\" -F \"{directory}/ssh_config\" -o \"GlobalKnownHostsFile={directory}/known_hosts\" \"$@\"\n"
        );
        [b"#!/bin/sh\nssh=", &*program, rest.as_bytes()].concat()
    }

    /// Creates the filtering socket in `runtime`. Its clients wait until [`serve`](Self::serve).
    pub(super) fn listen(&mut self, runtime: &PrivateDir) -> Result<(), Refusal> {
        if self.users_agent.is_some() {
            self.listener = Some(runtime.listen(SOCKET_NAME)?);
        }
        Ok(())
    }

    /// Gives a sandbox the socket, and the keys of the listed hosts.
    pub(super) fn add_to(&self, runtime: &PrivateDir, policy: &mut Policy, env: &mut Environment) {
        if self.users_agent.is_some() {
            policy.socket(SOCKET_PATH, runtime.path().join(SOCKET_NAME));
            env.set("SSH_AUTH_SOCK", SOCKET_PATH);
        }
        let known_hosts: String = self.known_hosts.iter().map(KnownHost::line).collect();
        policy.file(KNOWN_HOSTS_PATH, known_hosts);

        // The first value of each setting counts, so ours come before the system's.
        let mut config: String = self.destinations.iter().map(Destination::block).collect();
        config += OWN_SETTINGS;
        let system = FlatConfig::of_system().text;
        if policy.chosen_backend().has_mounts() {
            config += &format!("GlobalKnownHostsFile {KNOWN_HOSTS_PATH}\n{system}");
            // scp and sftp run ssh by its own path.
            for path in SYSTEM_CONFIGS.iter().filter(|it| Path::new(it).symlink_metadata().is_ok())
            {
                policy.file(path, config.as_str());
            }
            config.insert_str(0, "Include ~/.ssh/config\n");
        } else {
            // ssh finds the user's own files by their account, and not by `HOME`.
            config += &format!("UserKnownHostsFile /dev/null\n{system}");
        }
        policy.file(CONFIG_PATH, config);
        policy.program(COMMAND_PATH, self.script("${0%/*}"));
        env.set("GIT_SSH_COMMAND", COMMAND_PATH);
    }

    /// Serves the socket on threads of its own.
    pub(crate) fn serve(self, services: Arc<SessionServices>) -> Result<(), Refusal> {
        let Some(listener) = self.listener else { return Ok(()) };
        let Some(users_agent) = self.users_agent else { return Ok(()) };
        let socket = FilteringSocket { rules: self.rules, users_agent, services };
        socket.serve(listener).map_err(Refusal::io("start a thread"))
    }
}

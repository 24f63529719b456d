//! Lets the agent use some keys of the user's ssh-agent, for some hosts, through a filtering socket.

mod keys;
mod socket;

use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use confine::Policy;
use project::ApprovedProject;
use records::{Code, Environment, HostPattern, Refusal};
use ssh_filter::filter::Rules;
use ssh_filter::known_hosts::KnownHost;
use store::PrivateDir;

use self::keys::{PublicKey, known_host_keys, users_agent_socket};
use self::socket::FilteringSocket;
use crate::egress::SessionServices;

const SOCKET_NAME: &str = "ssh.sock";
const SOCKET_PATH: &str = "/.airlock/ssh.sock";
const KNOWN_HOSTS_PATH: &str = "/.airlock/known_hosts";
const SYSTEM_CONFIG: &str = "/etc/ssh/ssh_config";

/// What the config's `[ssh]` gives a session.
#[derive(Debug)]
pub(crate) struct Ssh {
    rules: Rules,
    keys: Vec<PublicKey>,
    known_hosts: Vec<KnownHost>,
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
        let known_hosts = known_host_keys(project, &hosts);
        hosts.retain(|host| known_hosts.iter().all(|known| known.listed_by != *host));

        let rules = Rules {
            keys: keys.iter().map(|key| key.blob.clone()).collect(),
            host_keys: known_hosts.iter().map(|known| known.key.clone()).collect(),
            may_sign_git_objects: sign.is_some(),
        };
        Ok(Some(Self {
            rules,
            keys,
            known_hosts,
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

    pub(super) fn warnings(&self) -> impl Iterator<Item = String> {
        self.unknown_hosts.iter().map(|host| {
            format!(
                "known_hosts has no key for {host}, so no login there can be signed. Connect to it once yourself."
            )
        })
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

        if !policy.chosen_backend().has_mounts() {
            // ssh finds the user's own files by their account, and not by `HOME`.
            let options = "-F none -o StrictHostKeyChecking=yes -o UserKnownHostsFile=/dev/null";
            let command = format!("ssh {options} -o GlobalKnownHostsFile={KNOWN_HOSTS_PATH}");
            env.set("GIT_SSH_COMMAND", command);
        } else if Path::new(SYSTEM_CONFIG).symlink_metadata().is_ok() {
            // ssh would refuse the host's own config inside, where root's files seem to be nobody's.
            let config =
                format!("GlobalKnownHostsFile {KNOWN_HOSTS_PATH}\nStrictHostKeyChecking yes\n");
            policy.file(SYSTEM_CONFIG, config);
        }
    }

    /// Serves the socket on threads of its own.
    pub(crate) fn serve(self, services: Arc<SessionServices>) -> Result<(), Refusal> {
        let Some(listener) = self.listener else { return Ok(()) };
        let Some(users_agent) = self.users_agent else { return Ok(()) };
        let socket = FilteringSocket { rules: self.rules, users_agent, services };
        socket.serve(listener).map_err(Refusal::io("start a thread"))
    }
}

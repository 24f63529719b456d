//! Lets the agent use some keys of the user's ssh-agent, for some hosts, through a filtering socket.

mod host_keys;

use std::io;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use config_layers::Sourced;
use confine::Policy;
use records::{Code, Environment, Event, Refusal};
use store::{Links, PrivateDir, ReadOnce};

use crate::network::Wiring;
use project::ApprovedProject;
use ssh_filter::filter::{Decision, Filter, Rules};
use ssh_filter::known_hosts::KnownHost;
use ssh_filter::wire;

const SOCKET: &str = "ssh.sock";
const SOCKET_INSIDE: &str = "/.airlock/ssh.sock";
const KNOWN_HOSTS_INSIDE: &str = "/.airlock/known_hosts";
const SYSTEM_CONFIG: &str = "/etc/ssh/ssh_config";
const MAX_CLIENTS: usize = 64;

#[derive(Debug)]
pub(crate) struct Ssh {
    rules: Rules,
    /// Each public key's file, and its type and base64.
    keys: Vec<(PathBuf, String)>,
    known: Vec<KnownHost>,
    /// The listed hosts that have no key on record.
    unknown: Vec<String>,
    /// The user's own agent, if there are keys to use.
    agent: Option<PathBuf>,
    listener: Option<UnixListener>,
}

impl Ssh {
    pub(crate) fn decide(project: &ApprovedProject) -> Result<Option<Self>, Refusal> {
        let config = &project.config().ssh;
        let sign = config.sign.as_ref().filter(|sign| sign.value);
        if let (Some(sign), true) = (sign, config.keys.is_empty()) {
            return Err(sign.origin.refuse(
                Code::ConfigInvalid,
                "there is no key to sign with",
                "Add `[ssh] keys`.",
            ));
        } else if config.keys.is_empty() && config.hosts.is_empty() {
            return Ok(None);
        }
        let keys = config
            .keys
            .iter()
            .map(|file| public_key(project, file))
            .collect::<Result<Vec<_>, _>>()?;
        let hosts: Vec<_> = project.config().ssh_hosts().collect();
        let known = host_keys::find(project, &hosts);
        let unknown =
            hosts.iter().filter(|host| known.iter().all(|known| known.listed_by != **host));
        let agent = config.keys.first().map(|key| {
            let place = project
                .host()
                .env
                .non_empty("SSH_AUTH_SOCK")
                .and_then(|path| confine::resolve(path.as_ref()).ok());
            place
                .filter(|place| project.writable().influence(place).is_none())
                .map(|place| place.real)
                .ok_or_else(|| {
                    let cause = "SSH_AUTH_SOCK names no ssh-agent outside the project";
                    key.origin.refuse(
                        Code::SecretUnavailable,
                        cause,
                        "Start ssh-agent, and `ssh-add` the key.",
                    )
                })
        });
        let rules = Rules {
            keys: keys.iter().map(|(_, _, blob)| blob.clone()).collect(),
            host_keys: known.iter().map(|known| known.key.clone()).collect(),
            sign: sign.is_some(),
        };
        let (keys, unknown) = (
            keys.into_iter().map(|(path, text, _)| (path, text)).collect(),
            unknown.map(ToString::to_string).collect(),
        );
        Ok(Some(Self { rules, keys, known, unknown, agent: agent.transpose()?, listener: None }))
    }

    pub(crate) fn signing_keys(&self) -> impl Iterator<Item = (&Path, &str)> {
        self.keys.iter().filter(|_| self.rules.sign).map(|(path, text)| (&**path, &**text))
    }

    pub(crate) fn warnings(&self) -> impl Iterator<Item = String> {
        self.unknown.iter().map(|host| format!("known_hosts has no key for {host}, so no login there can be signed. Connect to it once yourself."))
    }

    /// Gives a sandbox the socket, and the keys of the listed hosts.
    pub(crate) fn connect(
        &mut self,
        runtime: &PrivateDir,
        policy: &mut Policy,
        env: &mut Environment,
    ) -> Result<(), Refusal> {
        if self.agent.is_some() {
            self.listener = Some(runtime.listen(SOCKET)?);
        }
        self.add_to(runtime, policy, env);
        Ok(())
    }

    /// Gives one more sandbox what [`connect`](Self::connect) gave the first.
    pub(crate) fn add_to(&self, runtime: &PrivateDir, policy: &mut Policy, env: &mut Environment) {
        if self.agent.is_some() {
            policy.socket(SOCKET_INSIDE, runtime.path().join(SOCKET));
            env.set("SSH_AUTH_SOCK", SOCKET_INSIDE);
        }
        policy.file(KNOWN_HOSTS_INSIDE, self.known.iter().map(KnownHost::line).collect::<String>());
        if !policy.chosen_backend().has_mounts() {
            // It looks for the user's own files by the account, and not by `HOME`.
            let options = "-F none -o StrictHostKeyChecking=yes -o UserKnownHostsFile=/dev/null";
            env.set(
                "GIT_SSH_COMMAND",
                format!("ssh {options} -o GlobalKnownHostsFile={KNOWN_HOSTS_INSIDE}"),
            );
        // The host's own would be refused inside, where root's files seem to be nobody's.
        } else if Path::new(SYSTEM_CONFIG).symlink_metadata().is_ok() {
            policy.file(
                SYSTEM_CONFIG,
                format!("GlobalKnownHostsFile {KNOWN_HOSTS_INSIDE}\nStrictHostKeyChecking yes\n"),
            );
        }
    }

    /// Serves the socket on threads of its own.
    pub(crate) fn serve(self, wiring: Arc<Wiring>) -> Result<(), Refusal> {
        let (Some(listener), Some(agent)) = (self.listener, self.agent) else { return Ok(()) };
        let shared = Arc::new((self.rules, agent, wiring));
        let accept = move || {
            for client in listener.incoming() {
                match (client, shared.clone()) {
                    (Ok(client), shared) if Arc::strong_count(&shared) <= MAX_CLIENTS + 1 => {
                        _ = std::thread::Builder::new()
                            .spawn(move || relay(&client, &shared.0, &shared.1, &shared.2));
                    }
                    (Ok(_), _) => {}
                    (Err(_), _) => std::thread::sleep(std::time::Duration::from_millis(50)),
                }
            }
        };
        std::thread::Builder::new()
            .name("ssh".into())
            .spawn(accept)
            .map(drop)
            .map_err(Refusal::io("start a thread"))
    }
}

fn relay(client: &UnixStream, rules: &Rules, agent: &Path, wiring: &Wiring) -> io::Result<()> {
    let (agent, mut filter) = (UnixStream::connect(agent)?, Filter::new(rules));
    loop {
        let request = wire::receive(client)?;
        let ask = || wire::send(&agent, &request).and_then(|()| wire::receive(&agent));
        let reply = match filter.decide(&request) {
            Decision::List => filter.offered(&ask()?),
            // The user's agent may have rules of its own about hosts, so it is told too.
            Decision::Bound => ask().map(|_| vec![wire::SUCCESS])?,
            Decision::Sign(purpose) => {
                wiring.log.record(Event::Signature { purpose: purpose.into() });
                ask()?
            }
            Decision::Refuse(reason) => {
                let code = Code::HostDenied;
                reason.into_iter().for_each(|reason| {
                    wiring.log.record(Event::Denial {
                        code,
                        subject: "SSH".into(),
                        reason: reason.into(),
                    })
                });
                vec![wire::FAILURE]
            }
        };
        wire::send(client, &reply)?;
    }
}

/// The key's path, its type and base64, and its bytes.
fn public_key(
    project: &ApprovedProject,
    file: &Sourced<PathBuf>,
) -> Result<(PathBuf, String, Vec<u8>), Refusal> {
    let place = project.writable().resolve_safely(&file.value)?;
    if project.writable().influence(&place).is_some() {
        let cause = "a sandbox can write this file, and so could choose which of your keys it uses";
        return Err(file.origin.refuse(
            Code::AnchorUnsafe,
            cause,
            "Keep it outside every project.",
        ));
    }
    let parse = |contents: ReadOnce| {
        let mut words = str::from_utf8(contents.bytes()).ok()?.split_whitespace();
        let (kind, encoded) = (words.next()?, words.next()?);
        let blob = STANDARD.decode(encoded).ok()?;
        (wire::Reader(&blob).string()? == kind.as_bytes())
            .then(|| (file.value.clone(), format!("{kind} {encoded}"), blob.clone()))
    };
    let key = ReadOnce::open(&place.real, Links::Refuse, 64 << 10).ok().flatten().and_then(parse);
    key.ok_or_else(|| {
        file.origin.refuse(
            Code::ConfigInvalid,
            "this is not a public SSH key",
            "Name the `.pub` file.",
        )
    })
}

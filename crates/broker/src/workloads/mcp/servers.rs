//! The MCP servers that a session relays for its agent.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;

use agent_home::{BroughtServer, ServerKind};
use config_layers::{Layer, Name};
use confine::Policy;
use mcp_guard::{PeerStreams, Relay, Reporter};
use mcp_manage::WrapRecord;
use pins_tofu::{PinFile, Scope, ServerId};
use records::{Code, Refusal, RefusalText};
use session_shim::Connection;
use store::{AppDirs, StoredPath};

use super::brought::BroughtPlanner;
use super::entry::ExitNotices;
use super::relay::{DuplexPipe, mask_for, pipe, relay_settings};
use super::remote::BroughtRemote;
use super::server::{Server, ServerRun, ServerSpec};
use crate::egress::{SessionServices, own_connector};
use crate::guard::WorkloadGuards;
use crate::secrets::TextMask;
use crate::workloads::assembly::Assembly;

/// The servers that a session's config declares with a `command`, and those that its agent brings.
#[derive(Debug)]
pub(crate) struct Servers {
    local: BTreeMap<Name, Server>,
    remote: BTreeMap<Name, BroughtRemote>,
    /// Why each of the agent's other servers cannot run.
    unusable: BTreeMap<Name, RefusalText>,
    pub(crate) exit_notices: ExitNotices,
    project_root: PathBuf,
    app_dirs: AppDirs,
    pins_directory: PathBuf,
}

/// What a session does when a client asks for a server that the config does not declare.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Undeclared {
    /// The client starts it in the agent's sandbox, and the session relays and pins it.
    Relay,
    /// The client is told to see to it alone. A daemon has no sandbox for the server to run in.
    Decline,
}

impl Servers {
    /// `base` is the assembly's base policy, with anything that the guard protects from tools.
    pub(crate) fn plan(assembly: &Assembly<'_>, base: &Policy) -> Result<Self, Refusal> {
        let project = assembly.project;
        let app_dirs = &project.host().app_dirs;
        let root = &project.bases().root;

        let mut local = BTreeMap::new();
        for (name, server) in &project.config().mcp {
            // A table with no command is for a server that the agent brings.
            if server.value.command.is_none() {
                continue;
            }
            let mut record = WrapRecord::load(app_dirs, name.as_str())?;
            // A project's server must not take over the pins of the user's own of that name.
            if server.origin.layer() != Layer::Global {
                record = None;
            }
            let id = mcp_manage::server_id(name.as_str(), record.as_ref(), root);
            let spec = ServerSpec::new(id, Some(server), None);
            local.insert(name.clone(), Server::plan(assembly, base, spec)?);
        }
        Ok(Self {
            local,
            remote: BTreeMap::new(),
            unusable: BTreeMap::new(),
            exit_notices: ExitNotices::default(),
            project_root: root.clone(),
            app_dirs: app_dirs.clone(),
            pins_directory: mcp_manage::pins_directory(app_dirs),
        })
    }

    /// Adds the servers that `agent` brings. Returns what the user should know of them, which is not
    /// yet escaped. One that cannot run does not keep the agent from starting.
    pub(crate) fn add_brought(
        &mut self,
        assembly: &Assembly<'_>,
        base: &Policy,
        agent: &str,
        brought: Vec<BroughtServer>,
    ) -> Result<Vec<String>, Refusal> {
        let project = assembly.project;
        let exit_notices = &self.exit_notices;
        let mut planner =
            BroughtPlanner { assembly, base, agent, exit_notices, notices: Vec::new() };
        let mut connector = None;
        for BroughtServer { name, kind } in brought {
            let planned = match kind {
                ServerKind::Local(local) => planner.plan(&name, local).map(|server| {
                    self.local.insert(name.clone(), server);
                }),
                ServerKind::Remote(entry) => {
                    let shared = connector.take().map_or_else(|| own_connector(project), Ok)?;
                    let shared = connector.insert(shared).clone();
                    BroughtRemote::plan(project, planner.id_of(&name), entry, shared).map(
                        |remote| {
                            self.remote.insert(name.clone(), remote);
                        },
                    )
                }
            };
            if let Err(refusal) = planned {
                let text = refusal.into_text();
                let RefusalText { cause, remedy, .. } = &text;
                planner
                    .notices
                    .push(format!("the MCP server {name} cannot run: {cause}. {remedy}"));
                self.unusable.insert(name, text);
            }
        }
        Ok(planner.notices)
    }

    /// Whether none has a sandbox.
    pub(crate) fn is_empty(&self) -> bool {
        self.local.is_empty()
    }

    pub(crate) fn policies(&mut self) -> impl Iterator<Item = &mut Policy> {
        self.local.values_mut().map(|server| &mut server.policy)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &Name> {
        self.local.keys().chain(self.remote.keys())
    }

    /// Relays one server to its end. An error means that the client has not been answered.
    pub(crate) fn serve(
        &self,
        name: String,
        client: &Connection,
        services: &Arc<SessionServices>,
        guards: &WorkloadGuards,
        undeclared: Undeclared,
    ) -> Result<(), Refusal> {
        let name = Name::try_from(name).map_err(|_| {
            Refusal::new(Code::Usage, "that is not a server's name", "Use letters and digits.")
        })?;
        if let Some(RefusalText { cause, remedy, .. }) = self.unusable.get(&name) {
            return Err(Refusal::new(Code::ServerFailed, cause, remedy));
        }
        if let Some(remote) = self.remote.get(&name) {
            self.relay_remote(remote, client, services)?;
            client.answer(&Ok(0_u8));
            return Ok(());
        }
        let status = match (self.local.get(&name), undeclared) {
            (Some(server), _) => self.serve_declared(server, client, services, guards)?,
            (None, Undeclared::Relay) => self.relay_undeclared(&name, client)?,
            (None, Undeclared::Decline) => return client.send_pipes(Vec::new()),
        };
        client.answer(&Ok(status));
        Ok(())
    }

    fn serve_declared(
        &self,
        server: &Server,
        client: &Connection,
        services: &Arc<SessionServices>,
        guards: &WorkloadGuards,
    ) -> Result<u8, Refusal> {
        // Pins that cannot be read refuse the start, before anything runs.
        PinFile::of(&self.pins_directory, &server.id).read()?;
        let stdio = DuplexPipe::open()?;
        let (stderr, stderr_reader) = ClientStderr::open()?;

        let shim = services.spawn_shim()?;
        client.send_pipes(vec![stdio.peer_output, stdio.peer_input, stderr_reader])?;
        server.serve(ServerRun {
            shim,
            services,
            guards,
            client: stdio.relay,
            reporter: &stderr.reporter(),
            stop: client.as_fd(),
        })
    }

    fn relay_remote(
        &self,
        remote: &BroughtRemote,
        client: &Connection,
        services: &SessionServices,
    ) -> Result<(), Refusal> {
        PinFile::of(&self.pins_directory, &remote.id).read()?;
        let client_stdio = DuplexPipe::open()?;
        let (stderr, stderr_reader) = ClientStderr::open()?;
        let server_stdio = DuplexPipe::open()?;

        // What the connection reports may repeat the URL, or a header that the server has echoed.
        let mask = TextMask::new(Some(services.vault.clone()), &[]);
        let report = stderr.reporter();
        let masked: Reporter = Arc::new(move |text| report(&mask.mask(text)));
        let streams = PeerStreams { from: server_stdio.peer_input, to: server_stdio.peer_output };
        remote.connect()?.serve(streams, masked.clone())?;

        let mask = mask_for(Some(services.vault.clone()), &[]);
        let settings = relay_settings(&self.pins_directory, remote.id.clone(), mask, masked);
        let relay = Relay::start(settings, client_stdio.relay, server_stdio.relay)?;
        let pipes = vec![client_stdio.peer_output, client_stdio.peer_input, stderr_reader];
        let handed_over = client.send_pipes(pipes);
        let ended = relay.wait(client.as_fd());
        relay.finish(ended, "the connection was closed");
        handed_over
    }

    fn relay_undeclared(&self, name: &Name, client: &Connection) -> Result<u8, Refusal> {
        let scope = Scope::Sandbox(StoredPath(self.project_root.clone()));
        let id = ServerId { name: name.to_string(), scope };
        if PinFile::of(&self.pins_directory, &id).read()?.is_none() {
            self.inherit_pins(&id)?;
        }
        let client_stdio = DuplexPipe::open()?;
        let (stderr, stderr_reader) = ClientStderr::open()?;
        let server_stdio = DuplexPipe::open()?;

        let settings = relay_settings(&self.pins_directory, id, None, stderr.reporter());
        let relay = Relay::start(settings, client_stdio.relay, server_stdio.relay)?;
        let handed_over = client.send_pipes(vec![
            client_stdio.peer_output,
            client_stdio.peer_input,
            stderr_reader,
            server_stdio.peer_input,
            server_stdio.peer_output,
        ]);
        // The relay's threads are wound up even if the client has gone already.
        let ended = relay.wait(client.as_fd());
        relay.finish(ended, "it closed its output");
        handed_over?;
        Ok(0)
    }

    /// Copies the pins of the user's wrapped server of the same name, if there is one. Otherwise the
    /// server would be trusted anew at its first use inside a session.
    fn inherit_pins(&self, id: &ServerId) -> Result<(), Refusal> {
        let Some(record) = WrapRecord::load(&self.app_dirs, &id.name)? else { return Ok(()) };
        let wrapped = mcp_manage::server_id(&id.name, Some(&record), &self.project_root);
        if let Some((_, known)) = PinFile::of(&self.pins_directory, &wrapped).read()? {
            PinFile::of(&self.pins_directory, id).update(id, |pins| *pins = known)?;
        }
        Ok(())
    }
}

/// The pipe that a client copies to its standard error. It closes when this is dropped, even if a
/// relay's thread still has a reporter.
struct ClientStderr(Arc<File>);

impl ClientStderr {
    /// Returns the client's end too.
    fn open() -> Result<(Self, OwnedFd), Refusal> {
        let (reader, writer) = pipe()?;
        // A client that does not read must not hold the relay up.
        rustix::io::ioctl_fionbio(&writer, true).map_err(Refusal::io("open a pipe"))?;
        Ok((Self(Arc::new(File::from(writer))), reader))
    }

    fn reporter(&self) -> Reporter {
        let pipe = Arc::downgrade(&self.0);
        Arc::new(move |text| {
            if let Some(pipe) = pipe.upgrade()
                && let Err(error) = pipe.as_ref().write_all(format!("{text}\n").as_bytes())
            {
                tracing::debug!(%error, "an MCP client did not take a line for its standard error");
            }
        })
    }
}

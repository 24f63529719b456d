//! Relays a sandbox's requests to the user's ssh-agent, as far as the filter allows.

use std::io;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use records::{Code, Event};
use ssh_filter::filter::{Decision, Filter, Rules};
use ssh_filter::wire;

use crate::egress::SessionServices;

const MAX_CLIENTS: usize = 64;
/// How long to wait after `accept` has failed, as it does while descriptors have run out.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);

/// What every client of the sandbox's SSH socket is served with.
pub(super) struct FilteringSocket {
    pub(super) rules: Rules,
    pub(super) users_agent: PathBuf,
    pub(super) services: Arc<SessionServices>,
}

impl FilteringSocket {
    /// Accepts clients on a new thread, for as long as the process lives.
    pub(super) fn serve(self, listener: UnixListener) -> io::Result<()> {
        let socket = Arc::new(self);
        thread::Builder::new().name("ssh".into()).spawn(move || {
            for client in listener.incoming() {
                match client {
                    Ok(client) => socket.start_relay(client),
                    Err(_) => thread::sleep(ACCEPT_RETRY_DELAY),
                }
            }
        })?;
        Ok(())
    }

    fn start_relay(self: &Arc<Self>, client: UnixStream) {
        // Each client's thread holds one reference, and the accepting thread holds another.
        if Arc::strong_count(self) > MAX_CLIENTS {
            tracing::debug!("hung up on an SSH client, because there are too many");
            return;
        }
        let socket = self.clone();
        let started = thread::Builder::new().spawn(move || {
            if let Err(error) = socket.relay(&client) {
                tracing::debug!(%error, "an SSH client's connection ended");
            }
        });
        if let Err(error) = started {
            tracing::debug!(%error, "could not serve an SSH client");
        }
    }

    /// Answers one client's requests, until either side hangs up.
    fn relay(&self, client: &UnixStream) -> io::Result<()> {
        let users_agent = UnixStream::connect(&self.users_agent)?;
        let mut filter = Filter::new(&self.rules);
        loop {
            let request = wire::receive(client)?;
            let forward = || {
                wire::send(&users_agent, &request)?;
                wire::receive(&users_agent)
            };
            let reply = match filter.decide(&request) {
                Decision::ListKeys => filter.filter_key_list(&forward()?),
                Decision::BindSession => {
                    // The user's agent may have rules of its own about hosts, so it is told too.
                    forward()?;
                    vec![wire::SUCCESS]
                }
                Decision::Sign(purpose) => {
                    self.services.log.record(Event::Signature { purpose: purpose.into() });
                    forward()?
                }
                Decision::Refuse(Some(reason)) => {
                    self.services.log.record(Event::Denial {
                        code: Code::HostDenied,
                        subject: "SSH".into(),
                        reason: reason.into(),
                    });
                    vec![wire::FAILURE]
                }
                Decision::Refuse(None) => vec![wire::FAILURE],
            };
            wire::send(client, &reply)?;
        }
    }
}

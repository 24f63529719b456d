//! Gives each name that the sandbox looks up a synthetic address, and listens on it.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use records::{EgressPolicy, Host, HostPattern, Unlisted};
use tokio::task::AbortHandle;
use tracing::debug;

use super::table::{Access, AddressTable};
use crate::inbound::{self, ProxyState};
use crate::listener::Listeners;
use crate::policy::{HTTP_PORT, HTTPS_PORT, Target, listed_ports, verdict};

const SSH_PORT: u16 = 22;

/// The proxy listens on these ports for every name, allowed or not, so that it can explain a refusal.
const DEFAULT_PORTS: [u16; 3] = [SSH_PORT, HTTP_PORT, HTTPS_PORT];

/// Listeners are kept for about this many of the latest allowed names, and as many denied ones.
const MAX_LISTENING_NAMES: usize = 512;
const MAX_LISTENERS: usize = MAX_LISTENING_NAMES * DEFAULT_PORTS.len();

/// The names that one sandbox has looked up.
pub(crate) struct SyntheticHosts {
    state: Arc<ProxyState>,
    listeners: Listeners,
    tables: Mutex<Tables>,
}

/// The two queues of listeners are apart, so that a flood of denied names cannot evict the allowed
/// ones. In each, the least recently looked up comes first.
#[derive(Default)]
struct Tables {
    addresses: AddressTable,
    allowed_listeners: VecDeque<ListenerTask>,
    denied_listeners: VecDeque<ListenerTask>,
}

/// The task that accepts connections to one address and port, until this is dropped.
struct ListenerTask {
    address: SocketAddr,
    task: AbortHandle,
}

impl Drop for ListenerTask {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl SyntheticHosts {
    pub(crate) fn new(state: Arc<ProxyState>, listeners: Listeners) -> Self {
        Self { state, listeners, tables: Mutex::default() }
    }

    /// The address with which to answer a query for `host`, or `None` if too many names have one.
    pub(crate) fn resolve(&self, host: &Host) -> Option<Ipv4Addr> {
        let address = self.assign_and_listen(host);
        debug!(
            host = self.state.gate.redact(host),
            ?address,
            "resolved a name to its synthetic address"
        );
        address
    }

    /// Listens on the ports that `pattern` has just allowed, for the names that have an address
    /// already. A client may still be using the address that a name was given while it was denied.
    pub(crate) fn refresh_listeners(&self, pattern: &HostPattern) {
        let tables = self.tables();
        let covered = tables.addresses.hosts().filter(|host| pattern.covers(host));
        let covered: Vec<Host> = covered.take(MAX_LISTENING_NAMES).cloned().collect();
        drop(tables);

        for host in &covered {
            self.assign_and_listen(host);
        }
    }

    /// Gives a name its address, and listens there before the client can hear of it.
    ///
    /// Listening on that address alone leaves the same ports free on the sandbox's loopback.
    fn assign_and_listen(&self, host: &Host) -> Option<Ipv4Addr> {
        let policy = self.state.gate.policy();
        let mut ports = listed_ports(&policy, host);
        ports.extend(DEFAULT_PORTS);
        let targets: Vec<_> =
            ports.into_iter().map(|port| Target { host: host.clone(), port }).collect();
        let access = self.check_access(&policy, &targets);

        let mut tables = self.tables();
        let address = tables.addresses.address_of(host, access)?;
        let queue = match access {
            Access::Allowed => &mut tables.allowed_listeners,
            Access::Denied => &mut tables.denied_listeners,
        };
        for target in targets {
            let socket_address = SocketAddr::from((address, target.port));
            // A listener that exists already moves to the back of the queue.
            let listener =
                match queue.iter().position(|listener| listener.address == socket_address) {
                    Some(index) => queue.remove(index),
                    None => self.listen(socket_address, target),
                };
            queue.extend(listener);
        }
        let excess = queue.len().saturating_sub(MAX_LISTENERS);
        queue.drain(..excess);
        Some(address)
    }

    /// Whether any of one name's `targets` is allowed.
    ///
    /// If none is, the denial is recorded now. The client may go on to a port where nothing listens,
    /// and the kernel would refuse that without the proxy ever knowing.
    fn check_access(&self, policy: &EgressPolicy, targets: &[Target]) -> Access {
        let mut denials = Vec::new();
        for target in targets {
            match verdict(policy, target) {
                Ok(_) => return Access::Allowed,
                Err(denial) => denials.push(denial),
            }
        }
        // The shortest subject is the bare name, with no port.
        if policy.unlisted != Unlisted::Ask
            && let Some(denial) = denials.iter().min_by_key(|denial| denial.subject.len())
        {
            self.state.gate.record_denial(denial);
        }
        Access::Denied
    }

    fn listen(&self, address: SocketAddr, target: Target) -> Option<ListenerTask> {
        let listener = match self.listeners.in_sandbox(address) {
            Ok(listener) => listener,
            // This happens while a server in the sandbox holds the port on every address.
            Err(error) => {
                debug!(%address, %error, "could not listen on a synthetic address");
                return None;
            }
        };
        let state = self.state.clone();
        let handler = move |client| inbound::serve_transparent(state, client, target);
        let task = tokio::spawn(listener.serve(handler)).abort_handle();
        Some(ListenerTask { address, task })
    }

    fn tables(&self) -> MutexGuard<'_, Tables> {
        self.tables.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

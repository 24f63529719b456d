//! Lends the session's network to the guard, so that it can ask a repository's remote what it has.

use std::any::Any;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use config_layers::Route;
use confine::Policy;
use proxy_core::{Explanation, Proxy, Target};
use records::{Environment, Host, Refusal};
use session_shim::{Launch, SHIM_NAME, Sandbox, Stream};
use store::PrivateDir;

use crate::network::{self, Door, Trust, Wiring};
use crate::sandbox::{environment, etc};
use crate::ssh::Ssh;
use project::ApprovedProject;

/// An empty one. The agent's own has settings that could turn git to another server.
const HOME: &str = "/.airlock/home";

/// The part of a sandbox that gives it the agent's certificates and SSH keys.
pub(super) struct RemoteAccess {
    policy: Policy,
    env: Environment,
    shim: PathBuf,
}

pub(super) struct SessionNetwork<'a> {
    access: RemoteAccess,
    wiring: &'a Arc<Wiring>,
    agent_proxy: &'a Proxy,
    routes: &'a [Route],
    /// Tools and MCP servers have hosts and credentials of their own, and the agent drives them.
    has_helpers: bool,
}

impl RemoteAccess {
    pub(super) fn decide(
        project: &ApprovedProject,
        trust: &Trust,
        ssh: Option<&Ssh>,
        runtime: &PrivateDir,
    ) -> Self {
        let mut policy = Policy::new();
        policy.backend(project.config().chosen_backend()).temporary(HOME).temporary("/tmp");
        let mut env = environment::base(&project.host().env, Path::new(HOME));
        environment::drop_writable_paths(&mut env, project.writable());
        for name in environment::CERTIFICATES {
            if let Some(path) = env.get(name) {
                policy.read_if_possible(path);
            }
        }
        trust.add_to(&mut policy, &mut env, !project.config().network.routes.is_empty());
        if let Some(ssh) = ssh {
            ssh.add_to(runtime, &mut policy, &mut env);
        }
        Self { policy, env, shim: project.host().binary(SHIM_NAME) }
    }

    pub(super) fn connect<'a>(
        self,
        wiring: &'a Arc<Wiring>,
        agent_proxy: &'a Proxy,
        routes: &'a [Route],
        has_helpers: bool,
    ) -> SessionNetwork<'a> {
        SessionNetwork { access: self, wiring, agent_proxy, routes, has_helpers }
    }
}

impl git_guard::Network for SessionNetwork<'_> {
    fn allows(&self, host: &Host, port: u16) -> bool {
        let target = Target { host: host.clone(), port };
        let verdict = proxy_core::explain(&self.agent_proxy.policy(), &target);
        matches!(verdict, Explanation::Listed(_) | Explanation::LetThrough)
    }

    fn agent_can_reach(&self, host: &Host, port: u16) -> bool {
        // The user may fetch over SSH from a server that the agent reaches over HTTPS.
        self.has_helpers || [port, 22, 80, 443].iter().any(|port| self.allows(host, *port))
    }

    fn requirements(&self) -> (Policy, Environment) {
        let mut policy = self.access.policy.clone();
        etc::add(&mut policy, Path::new(HOME));
        network::add_addresses(&mut policy, &self.agent_proxy.policy());
        (policy, self.access.env.clone())
    }

    fn prepare(
        &self,
        mut launch: Launch,
        streams: [Stream; 3],
    ) -> Result<(Sandbox, Box<dyn Any>), Refusal> {
        let door = Door::open(&mut launch)?;
        let sandbox = self.wiring.spawn_shim(&self.access.shim)?.prepare(launch, streams, false)?;
        let egress = (*self.agent_proxy.policy()).clone();
        let proxy = self.wiring.proxy(egress, self.routes, (door, sandbox.control()))?;
        Ok((sandbox, Box::new(proxy)))
    }
}

//! Lends the session's network to the guard, so that it can ask a repository's remote what it has.

use std::any::Any;
use std::path::Path;
use std::sync::Arc;

use config_layers::Route;
use confine::Policy;
use project::ApprovedProject;
use proxy_core::{Explanation, Proxy, Target};
use records::{Environment, Host, Refusal};
use session_shim::{Launch, Sandbox, Stream};
use store::PrivateDir;

use super::ssh::Ssh;
use crate::egress::{self, CaBundles, HasRoutes, ProxyTransport, SessionServices};
use crate::policy::{environment, etc};

/// Git's home directory, which is empty. The agent's own has settings that could send git to
/// another server.
const HOME: &str = "/.airlock/home";

/// The ports of SSH, HTTP and HTTPS.
const GIT_PORTS: [u16; 3] = [22, 80, 443];

/// The part of git's sandbox that gives it the agent's certificates and SSH keys.
pub(crate) struct RemoteGitSandbox {
    policy: Policy,
    env: Environment,
}

impl RemoteGitSandbox {
    pub(crate) fn plan(
        project: &ApprovedProject,
        ca_bundles: &CaBundles,
        ssh: Option<&Ssh>,
        runtime: &PrivateDir,
    ) -> Self {
        let config = project.config();
        let mut policy = Policy::new();
        policy.backend(config.chosen_backend());
        policy.temporary(HOME);
        policy.temporary("/tmp");

        let mut env = environment::base(&project.host().env, Path::new(HOME));
        environment::drop_writable_paths(&mut env, project.writable());
        for name in environment::CERTIFICATES {
            if let Some(path) = env.get(name) {
                policy.read_if_possible(path);
            }
        }
        ca_bundles.add_to(&mut policy, &mut env, HasRoutes::of(&config.network.routes));
        if let Some(ssh) = ssh {
            ssh.add_to(runtime, &mut policy, &mut env);
        }
        Self { policy, env }
    }
}

/// Starts the guard's git with the same allowlist and routes as the agent has.
pub(crate) struct RemoteGit<'a> {
    pub(crate) sandbox: RemoteGitSandbox,
    pub(crate) services: &'a Arc<SessionServices>,
    pub(crate) agent_proxy: &'a Proxy,
    pub(crate) routes: &'a [Route],
    /// Tools and MCP servers have hosts and credentials of their own, and the agent drives them.
    pub(crate) has_tools_or_servers: bool,
}

impl git_guard::Network for RemoteGit<'_> {
    fn allows(&self, host: &Host, port: u16) -> bool {
        let target = Target { host: host.clone(), port };
        let verdict = proxy_core::explain(&self.agent_proxy.policy(), &target);
        matches!(verdict, Explanation::Listed(_) | Explanation::AllowedUnlisted)
    }

    fn agent_can_reach(&self, host: &Host, port: u16) -> bool {
        // The user may fetch over SSH from a server that the agent reaches over HTTPS.
        self.has_tools_or_servers
            || self.allows(host, port)
            || GIT_PORTS.iter().any(|&other| self.allows(host, other))
    }

    fn requirements(&self) -> (Policy, Environment) {
        let mut policy = self.sandbox.policy.clone();
        etc::add_files(&mut policy, Path::new(HOME), &[]);
        egress::add_proxy_addresses(&mut policy, &self.agent_proxy.policy());
        (policy, self.sandbox.env.clone())
    }

    fn prepare(
        &self,
        mut launch: Launch,
        streams: [Stream; 3],
    ) -> Result<(Sandbox, Box<dyn Any>), Refusal> {
        let transport = ProxyTransport::add_to(&mut launch)?;
        let sandbox = self.services.spawn_shim()?.build(launch, streams)?;
        let egress = (*self.agent_proxy.policy()).clone();
        let proxy = self.services.start_proxy(&sandbox, transport, egress, self.routes)?;
        Ok((sandbox, Box::new(proxy)))
    }
}

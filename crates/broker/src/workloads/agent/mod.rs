//! What the agent's own sandbox sees, and its environment.

mod parts;
mod pnpm;
mod python;
mod user_tools;
mod variables;
mod workspace;
mod yarn;

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use agent_home::{AgentSetup, Briefing, GitConfigLocation, GitIgnore, PrivateHome, SandboxFiles};
use config_layers::EnvValue;
use confine::Policy;
use project::ApprovedProject;
use records::{Environment, Refusal, Token};
use session_shim::{Launch, SHIM_NAME};
use store::{PrivateDir, real_path};
use stray_work::{AgentSandbox, StrayWork};

pub(crate) use self::variables::AgentVariables;
use self::variables::add_variables;
use super::assembly::Assembly;
use super::desktop::Desktop;
use super::ssh::{self, Ssh};
use super::tools::Tools;
use crate::briefing;
use crate::egress::{self, HasRoutes};
use crate::policy::environment::BIN;
use crate::policy::{Access, Grants, environment, etc, log_private_directories};
use crate::secrets::{Vault, expose};

/// The page that tells an agent how its sandbox works.
pub(crate) const GUIDE: &str = include_str!("../../../../../docs/agents.md");
pub(crate) const GUIDE_PATH: &str = "/.airlock/guide.md";
const SOCKET_PATH: &str = "/.airlock/agent.sock";

/// The agent's sandbox, as it is planned.
#[derive(Debug)]
pub(crate) struct Agent {
    pub(crate) launch: Launch,
    pub(crate) home: PrivateHome,
    pub(crate) ssh: Option<Ssh>,
    pub(crate) desktop: Desktop,
    pub(crate) variables: AgentVariables,
    /// What the user should know before it starts, escaped.
    pub(crate) warnings: Vec<String>,
    /// Whether the session has to supply `/var/tmp`, as it always does `/tmp`.
    needs_var_tmp: bool,
    /// Git's ignore file, which is not yet in the policy.
    pub(crate) git_ignore: GitIgnore,
}

/// What runs in the agent's sandbox.
#[derive(Debug)]
pub(crate) struct AgentCommand {
    pub(crate) program: OsString,
    pub(crate) args: Vec<OsString>,
    pub(crate) setup: AgentSetup,
}

/// How the agent reaches its session.
#[derive(Debug)]
pub(crate) struct AgentSocket<'a> {
    /// The socket's path on the host.
    pub(crate) path: PathBuf,
    pub(crate) token: &'a Token,
}

impl Agent {
    /// `base` is the assembly's base policy, with what the guard protects from the agent.
    pub(crate) fn plan(
        assembly: &Assembly<'_>,
        base: Policy,
        command: AgentCommand,
        tools: &Tools,
    ) -> Result<Self, Refusal> {
        let _phase = tracing::debug_span!("plan the agent's sandbox").entered();
        let project = assembly.project;
        let config = project.config();
        let AgentCommand { program, args, setup } = command;

        let grants = agent_grants(assembly, base)?;
        let mut toolchains = assembly.toolchains.clone();
        toolchains.add_command(&program);
        let desktop = Desktop::plan(project, setup.profile());

        let briefing = briefing_for(project, tools);
        let mut home = PrivateHome::open(project, setup, briefing.clone())?;
        let home_path = grants.home_path();
        let ssh = Ssh::plan(project)?;
        let git_place = GitConfigLocation::choose(|path| grants.covers(&home_path.join(path)));

        let mut directory = &project.host().directory;
        if !grants.covers(directory) {
            directory = &project.bases().root;
        }
        let pwd = as_the_shell_spells_it(directory, &project.host().env);
        let needs_var_tmp = grants.needs_var_tmp();
        let granted = grants.real_paths();
        let mut policy = grants.finish_without_var_tmp();
        policy.allow_widening();

        let mut env = environment::base(&project.host().env, &home_path);
        environment::bypass_proxy_for(&mut env, &assembly.own_names);
        let mut sandbox = SandboxFiles {
            project,
            toolchains: &mut toolchains,
            granted: &granted,
            home: &home_path,
            backend: policy.chosen_backend(),
        };
        let git_files =
            home.git_files(&mut sandbox, &ssh.as_ref().map(Ssh::signing_keys).unwrap_or_default());
        let mut parts = parts::SandboxParts {
            files: &mut sandbox,
            home: &mut home,
            policy: &mut policy,
            env: &mut env,
        };
        let (withheld, mut commands) = user_tools::bring(assembly, &mut parts)?;
        commands.extend(desktop.add_to(&home_path, &mut policy, &mut env));
        home.add_tool_notices(desktop.notice());
        assembly.ca_bundles.add_to(&mut policy, &mut env, HasRoutes::of(&config.network.routes));
        add_variables(&mut env, project, &home_path, &briefing)?;
        env.set("PWD", pwd);
        home.show_files(sandbox, &env)?;

        log_private_directories("agent", &home_path);
        policy.substitute(&home_path, home.path());
        policy.read_if_possible(pwd);
        toolchains.add_to(&mut policy);
        home.add_caches(&mut policy, &home_path);
        let git_ignore = git_files.add_to(git_place, &home_path, &mut policy, &mut env);
        etc::add_files(&mut policy, &home_path, &assembly.own_names);
        etc::keep_path_in_login_shells(&mut policy, &mut env);
        ssh::own_included_configs(&mut policy);
        egress::ports::add_to(&mut policy, &config.network.host_ports);
        egress::add_proxy_addresses(&mut policy, &config.egress());
        assembly.toolchains.add_variables(&mut env);
        commands.extend(ssh.as_ref().map(|ssh| ("ssh", ssh.wrapper())));
        commands.extend(assembly.toolchains.cargo_wrapper().map(|script| ("cargo", script)));
        add_commands(&mut policy, commands, tools);

        let mut warnings = Vec::from_iter(foreign_owner_warning(&project.bases().root));
        warnings.extend(ssh.iter().flat_map(Ssh::warnings));
        let variables = AgentVariables::new(withheld, assembly);
        let directory = directory.clone();
        let launch = Launch { policy, program, args, env, directory, holds_secrets: false };
        Ok(Self { launch, home, ssh, desktop, variables, warnings, needs_var_tmp, git_ignore })
    }

    /// Gives the sandbox the session's socket, a command for each tool, and the guide.
    pub(crate) fn add_tools(
        &mut self,
        project: &ApprovedProject,
        socket: AgentSocket<'_>,
        tools: &Tools,
    ) {
        let Launch { policy, env, .. } = &mut self.launch;
        tracing::debug!(to = "agent", path = SOCKET_PATH, reason = "the session's socket", "grant");
        policy.socket(SOCKET_PATH, socket.path);
        env.set("AIRLOCK_ADDR", SOCKET_PATH);
        env.set("AIRLOCK_SESSION", socket.token.expose());

        policy.file(GUIDE_PATH, GUIDE);
        let bin = Path::new(BIN);
        policy.alias(bin.join("airlock"), &project.host().program);
        policy.alias(bin.join(SHIM_NAME), project.host().binary(SHIM_NAME));
        for tool in tools.listed() {
            policy.link(bin.join(&tool.name), SHIM_NAME);
        }
    }

    /// Creates the filtering SSH socket in `runtime` and shows it, if the config has `[ssh]`.
    pub(crate) fn add_ssh(&mut self, runtime: &PrivateDir) -> Result<(), Refusal> {
        if let Some(ssh) = &mut self.ssh {
            ssh.listen(runtime)?;
            ssh.add_to(runtime, &mut self.launch.policy, &mut self.launch.env);
        }
        Ok(())
    }

    /// Gives the agent and the tools their temporary directories. Call it once their policies have
    /// all their grants, since those may lie under `/tmp`.
    pub(crate) fn add_temporary_dirs(
        &mut self,
        project: &ApprovedProject,
        tools: &mut Tools,
    ) -> Result<StrayWork, Refusal> {
        let mut variables = project.config().agent.env.values();
        let has_secret = variables.any(|variable| matches!(variable.value, EnvValue::Secret(_)));
        let mut shown_paths: Vec<&Path> = self.launch.policy.places().collect();
        shown_paths.push(&self.git_ignore.path);
        let sandbox = AgentSandbox {
            home: &self.home,
            home_inside: Path::new(self.launch.env.get("HOME").unwrap_or_default()),
            shown_paths,
            backend: self.launch.policy.chosen_backend(),
            may_hold_secrets: has_secret || tools.can_write_a_secret_to_tmp(),
        };
        let stray_work = StrayWork::prepare(project, &sandbox)?;

        let directories = stray_work.create_temporary_dirs()?;
        tools.share_tmp_with_agent(&directories.create_tmp()?, &mut self.launch.policy)?;
        if self.needs_var_tmp {
            self.launch.policy.substitute("/var/tmp", directories.create_var_tmp()?.path());
        }
        Ok(stray_work)
    }

    /// Sets the secrets that `[agent.env]` gives to the agent itself.
    pub(crate) fn add_secrets(
        &mut self,
        project: &ApprovedProject,
        vault: &Vault,
    ) -> Result<(), Refusal> {
        for (name, variable) in &project.config().agent.env {
            if let EnvValue::Secret(secret) = &variable.value {
                self.launch.env.set(name.as_str(), expose(vault, secret)?);
                self.launch.holds_secrets = true;
            }
        }
        Ok(())
    }
}

/// What the agent's model is told of its sandbox.
fn briefing_for(project: &ApprovedProject, tools: &Tools) -> Briefing {
    let egress = project.config().egress();
    let tools: Vec<_> = tools.listed().cloned().collect();
    // Without mounts, the guide's place is not known until the sandbox has been built.
    let guide = if project.config().chosen_backend().has_mounts() {
        Some(Path::new(GUIDE_PATH))
    } else {
        None
    };
    Briefing(briefing::for_sandbox(&tools, &briefing::reachable(&egress), egress.unlisted, guide))
}

/// Puts each script first on `PATH`, unless a brokered tool has its name.
fn add_commands(policy: &mut Policy, commands: Vec<(&str, Vec<u8>)>, tools: &Tools) {
    for (name, script) in commands {
        if !tools.listed().any(|tool| tool.name == name) {
            policy.program(Path::new(BIN).join(name), script);
        }
    }
}

fn agent_grants<'a>(assembly: &Assembly<'a>, base: Policy) -> Result<Grants<'a>, Refusal> {
    let project = assembly.project;
    let agent = &project.config().agent;
    let mut grants = Grants::new(project, "agent", base);
    grants.add_project(Access::Write, &assembly.base.alternates);
    for grant in &agent.read {
        grants.add(&grant.value, Access::Read, &grant.origin)?;
    }
    for grant in &agent.write {
        grants.add(&grant.value, Access::Write, &grant.origin)?;
    }
    Ok(grants)
}

/// The user's `PWD` if that leads to `directory`, perhaps through a link. Otherwise `directory`.
fn as_the_shell_spells_it<'a>(directory: &'a Path, host_env: &'a Environment) -> &'a Path {
    match host_env.non_empty("PWD").map(Path::new) {
        Some(pwd) if pwd.is_absolute() && real_path(pwd) == directory => pwd,
        _ => directory,
    }
}

/// Warns root about a project that another user owns. Outside a sandbox, root writes such a project
/// by its capabilities. Inside, it has none.
fn foreign_owner_warning(root: &Path) -> Option<String> {
    let owner = root.metadata().ok()?.uid();
    if owner == 0 || !rustix::process::geteuid().is_root() {
        return None;
    }
    Some(format!(
        "the project belongs to uid {owner}, and root has no special rights in a sandbox. Run Airlock as that user."
    ))
}

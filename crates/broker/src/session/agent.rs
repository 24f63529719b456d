//! What the agent's own sandbox sees, and its environment.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use config_layers::{EnvValue, Layer, Profile};
use confine::Policy;
use host_context::DEFAULT_PATH;
use records::{Code, Environment, Refusal};
use session_shim::{Launch, SHIM_NAME};
use store::real_path;

use crate::network::{self, Trust};
use crate::sandbox::{Grants, Toolchains, environment, etc};
use crate::service::{AGENT_SOCKET, GUIDE, Seat};
use crate::ssh::Ssh;
use crate::tools::Tools;
use crate::tools::sources::{self, Vault};
use agent_home::{GitIgnore, GitPlace, PrivateHome};
use project::ApprovedProject;

pub(super) const GUIDE_PATH: &str = "/.airlock/guide.md";
const SOCKET_PATH: &str = "/.airlock/agent.sock";
/// First on `PATH`: `airlock`, and a link to the shim for each tool.
const BIN: &str = "/.airlock/bin";

#[derive(Debug)]
pub(super) struct Agent {
    pub(super) launch: Launch,
    pub(super) home: PrivateHome,
    pub(super) ssh: Option<Ssh>,
    /// Whether the session has to supply `/var/tmp`, as it always does `/tmp`.
    pub(super) needs_var_tmp: bool,
    /// Escaped.
    pub(super) warnings: Vec<String>,
    git_ignore: Option<GitIgnore>,
}

impl Agent {
    pub(super) fn decide(
        project: &ApprovedProject,
        common: Policy,
        (mut toolchains, trust): (Toolchains<'_>, &Trust),
        profile: Profile,
        (program, args): (OsString, Vec<OsString>),
    ) -> Result<Self, Refusal> {
        let caller = project.host();
        let bases = project.bases();
        let config = project.config();
        let mut grants = Grants::new(project, common);
        grants.project(true);
        for grant in &config.agent.read {
            grants.read(&grant.value, &grant.origin)?;
        }
        config
            .agent
            .write
            .iter()
            .try_for_each(|grant| grants.write(&grant.value, &grant.origin))?;
        toolchains.add_command(&program);
        profile.read.iter().for_each(|path| toolchains.add_with_links(&bases.home.join(path)));

        let mut home = PrivateHome::open(project, profile, &args)?;
        let home_path = grants.home();
        let ssh = Ssh::decide(project)?;
        let git_files = home.git_files(ssh.iter().flat_map(Ssh::signing_keys).collect());
        let git_place = GitPlace::choose(|path| grants.covers(&home_path.join(path)));
        let directory =
            if grants.covers(&caller.directory) { &caller.directory } else { &bases.root };
        // As the user's shell spells it, perhaps through a link.
        let spelled = caller.env.non_empty("PWD").map(Path::new);
        let spelled = spelled
            .filter(|path| path.is_absolute() && real_path(path) == *directory)
            .unwrap_or(directory);
        let needs_var_tmp = grants.needs_var_tmp();
        let mut policy = grants.finish_without_var_tmp();
        let mut env = environment::base(&caller.env, &home_path);
        trust.add_to(&mut policy, &mut env, !config.network.routes.is_empty());
        add_variables(&mut env, project, &home_path)?;
        home.bring_provider(config, &mut env)?;
        env.set("PWD", spelled);
        policy.substitute(&home_path, home.path()).read_if_possible(spelled);
        toolchains.add_to(&mut policy);
        home.add_caches(&mut policy, &home_path);
        let git_ignore = git_files.add_to(git_place, &home_path, &mut policy, &mut env);
        etc::add(&mut policy, &home_path);
        etc::keep_search_path(&mut policy, &mut env);
        if policy.chosen_backend() == confine::Backend::Seatbelt {
            config.network.host_ports.iter().for_each(|port| _ = policy.host_port(port.value));
        }
        network::add_addresses(&mut policy, &config.egress());
        let launch = Launch {
            policy,
            program,
            args,
            env,
            directory: directory.clone(),
            holds_secrets: false,
        };
        let warnings = foreign_owner(&bases.root)
            .into_iter()
            .chain(ssh.iter().flat_map(Ssh::warnings))
            .collect();
        Ok(Self { launch, home, ssh, needs_var_tmp, warnings, git_ignore: Some(git_ignore) })
    }

    /// The paths at which the sandbox is shown something, those that are still to be added included.
    pub(super) fn places(&self) -> impl Iterator<Item = &Path> {
        self.launch.policy.places().chain(self.git_ignore.as_ref().map(|ignore| &*ignore.path))
    }

    /// Gives git the user's own ignore file, and has it ignore the `hidden` files too. Otherwise
    /// `git add -A` would commit their empty stand-ins, and `git stash -u` would fail.
    pub(super) fn add_git_ignore(&mut self, hidden: &[PathBuf]) {
        let Some(GitIgnore { path, users_own }) = self.git_ignore.take() else { return };
        let mut contents = users_own;
        for file in hidden {
            contents.extend(git_repo::ignore_line_for(file));
        }
        if !contents.is_empty() {
            self.launch.policy.file(path, contents);
        }
    }

    /// Gives the sandbox its way to the session's tools.
    pub(super) fn connect(
        &mut self,
        project: &ApprovedProject,
        seat: &Seat,
        tools: &Tools,
    ) -> Result<(), Refusal> {
        let (Launch { policy, env, .. }, bin) = (&mut self.launch, Path::new(BIN));
        policy
            .socket(SOCKET_PATH, seat.directory().path().join(AGENT_SOCKET))
            .file(GUIDE_PATH, GUIDE);
        policy.alias(bin.join("airlock"), &project.host().program);
        policy.alias(bin.join(SHIM_NAME), project.host().binary(SHIM_NAME));
        for tool in tools.listed() {
            policy.link(bin.join(&tool.name), SHIM_NAME);
        }
        env.set("AIRLOCK_ADDR", SOCKET_PATH);
        env.set("AIRLOCK_SESSION", seat.token.expose());
        self.ssh.iter_mut().try_for_each(|ssh| ssh.connect(seat.directory(), policy, env))
    }

    /// Keeps cargo away from a config that it could not read, unless cargo is a brokered tool.
    pub(super) fn wrap_cargo(&mut self, toolchains: &Toolchains<'_>, tools: &Tools) {
        if let Some(script) = toolchains.cargo_wrapper()
            && !tools.listed().any(|tool| tool.name == "cargo")
        {
            self.launch.policy.program(Path::new(BIN).join("cargo"), script);
        }
    }

    /// Gives the agent and the tools their temporary directories.
    pub(super) fn add_temporary_dirs(
        &mut self,
        project: &ApprovedProject,
        tools: &mut Tools,
    ) -> Result<stray_work::StrayWork, Refusal> {
        let mut variables = project.config().agent.env.values();
        let has_secret = variables.any(|variable| matches!(variable.value, EnvValue::Secret(_)));
        let sandbox = stray_work::AgentSandbox {
            home: &self.home,
            home_inside: Path::new(self.launch.env.get("HOME").unwrap_or_default()),
            shown_paths: self.places().collect(),
            backend: self.launch.policy.chosen_backend(),
            may_hold_secrets: has_secret || tools.can_write_a_secret_to_tmp(),
        };
        let stray = stray_work::StrayWork::prepare(project, &sandbox)?;
        let directories = stray.create_temporary_dirs()?;
        tools.share_tmp(&directories.create_tmp()?, &mut self.launch.policy)?;
        if self.needs_var_tmp {
            self.launch.policy.substitute("/var/tmp", directories.create_var_tmp()?.path());
        }
        Ok(stray)
    }

    /// Hands over the secrets that `[agent.env]` gives to the agent itself.
    pub(super) fn receive_secrets(
        &mut self,
        project: &ApprovedProject,
        vault: &Vault,
    ) -> Result<(), Refusal> {
        for (name, value) in &project.config().agent.env {
            if let EnvValue::Secret(secret) = &value.value {
                self.launch.env.set(name.as_str(), sources::expose(vault, secret)?);
                self.launch.holds_secrets = true;
            }
        }
        Ok(())
    }
}

/// The config outranks what is inherited, and Airlock's own outranks both.
fn add_variables(
    env: &mut Environment,
    project: &ApprovedProject,
    home: &Path,
) -> Result<(), Refusal> {
    let (host, config) = (&project.host().env, project.config());
    env.set("PATH", host.non_empty("PATH").unwrap_or(DEFAULT_PATH.as_ref()));
    environment::redirect_installs(env, home);
    for name in &config.agent.passthrough_env {
        let (name, origin) = (name.value.as_str(), &name.origin);
        match host.get(name) {
            _ if project.is_secret_source(name) && origin.layer() != Layer::Profile => {
                let cause = format!("{name} is the source of a secret, so it cannot pass through");
                let remedy = "To give the agent the secret, use `[agent.env] NAME = { secret = \"LABEL\" }`.";
                return Err(origin.refuse(Code::ConfigInvalid, cause, remedy));
            }
            Some(value) if !project.is_secret_source(name) => env.set(name, value),
            _ => {}
        }
    }
    for (name, value) in &config.agent.env {
        match &value.value {
            EnvValue::Text(text) => env.set(name.as_str(), text),
            EnvValue::Secret(_) => env.set(name.as_str(), ""),
        }
    }
    network::add_stand_ins(env, config.network.routes.iter().map(|route| &route.value));
    env.set("PATH", [OsStr::new(BIN), env.get("PATH").unwrap_or_default()].join(OsStr::new(":")));
    env.set("AIRLOCK_SANDBOX", "1");
    Ok(())
}

/// Outside, root would write such a project by its capabilities. Inside it has none.
fn foreign_owner(root: &Path) -> Option<String> {
    let owner = root.metadata().ok()?.uid();
    (rustix::process::geteuid().is_root() && owner != 0).then(|| {
        format!("the project belongs to uid {owner}, and root has no special rights in a sandbox. Run Airlock as that user.")
    })
}

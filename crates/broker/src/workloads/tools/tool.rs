//! One tool: its sandbox, which is planned when the session starts, and each launch of it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use config_layers::{EnvValue, Layer, Name, ProjectAccess, Route, SecretRef, Sourced, VarName};
use confine::Policy;
use project::{ApprovedProject, is_session_tmp};
use records::{Code, EgressPolicy, Environment, Refusal};
use session_shim::{Launch, ListedTool, ToolCall};
use store::{ProjectState, real_path};

use super::arguments::{self, Verdict};
use crate::egress::{self, HasRoutes};
use crate::history::DraftPaths;
use crate::policy::{Access, Grants, environment, etc, log_private_directories};
use crate::secrets::{Vault, expose};
use crate::workloads::assembly::{APPROVED_PROGRAMS, Assembly};

/// What `{tool_state}` stands for: a directory that lasts from call to call.
const STATE_PATH: &str = "/.airlock/state";
/// `/tmp` is the agent's, so a tool keeps its own temporary files here.
const OWN_TMP: &str = "/.airlock/tmp";

/// The agent can write the project's git config, and these keys would have a tool's git run its code.
const GIT_OVERRIDES: [(&str, &str); 2] =
    [("core.fsmonitor", "false"), ("core.hooksPath", "/dev/null")];

/// Whether a call waits for the user's yes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Consent {
    Needed,
    NotNeeded,
}

#[derive(Debug)]
pub(super) struct Tool {
    pub(super) listed: ListedTool,
    pub(super) policy: Policy,
    /// Whether it may write the session's `/tmp`.
    pub(super) writes_tmp: bool,
    pub(super) egress: EgressPolicy,
    pub(super) routes: Vec<Route>,
    /// Whether it has the session's allowlist, and so follows the user's changes to that.
    pub(super) shares_allowlist: bool,
    /// The layer that declares it.
    pub(super) layer: Layer,
    /// The variables that are set from the vault at each call.
    pub(super) secrets: BTreeMap<VarName, SecretRef>,
    /// Its program, and the arguments that come before the caller's.
    command: Vec<OsString>,
    env: Environment,
    project_root: PathBuf,
    pub(super) draft_paths: DraftPaths,
    /// Where it starts, if it does not see the project.
    fixed_directory: Option<PathBuf>,
}

impl Tool {
    pub(super) fn plan(
        assembly: &Assembly<'_>,
        base: &Policy,
        name: &Name,
        declared: &Sourced<config_layers::Tool>,
    ) -> Result<Self, Refusal> {
        let _phase = tracing::debug_span!("plan a tool's sandbox", tool = name.as_str()).entered();
        let project = assembly.project;
        let config = project.config();
        let Sourced { value: tool, origin } = declared;
        let programs = project.programs();
        let vetted = programs.vet(&tool.command, origin)?;

        let mut grants = Grants::new(project, name.as_str(), base.clone());
        match tool.project {
            ProjectAccess::Write => grants.add_project(Access::Write, &assembly.base.alternates),
            ProjectAccess::Read => grants.add_project(Access::Read, &assembly.base.alternates),
            ProjectAccess::None => {}
        }
        let paths = config.tool_grants(declared);
        grants.add_all(&paths.read, Access::Read, origin)?;
        grants.add_all(&paths.write, Access::Write, origin)?;
        let home = grants.home_path();
        let mut policy = grants.finish();
        log_private_directories(name.as_str(), &home);
        policy.temporary(&home);
        policy.temporary(OWN_TMP);
        etc::add_files(&mut policy, &home, &assembly.own_names);

        let mut toolchains = assembly.toolchains.clone();
        for path in vetted.installed_code() {
            toolchains.add_code(path);
        }
        toolchains.add_to(&mut policy);
        for (file_name, bytes) in vetted.copies() {
            policy.program(Path::new(APPROVED_PROGRAMS).join(file_name), bytes);
        }
        let egress = config.tool_egress(declared);
        egress::add_proxy_addresses(&mut policy, &egress);

        let mut env = environment::base(&project.host().env, &home);
        environment::drop_writable_paths(&mut env, project.writable());
        env.set("PATH", programs.search_path());
        env.set("TMPDIR", OWN_TMP);
        toolchains.add_variables(&mut env);
        add_git_overrides(&mut env);
        assembly.ca_bundles.add_to(&mut policy, &mut env, HasRoutes::of(&tool.routes));
        egress::add_stand_ins(&mut env, &tool.routes);
        let secrets = add_declared_variables(project, name, declared, &mut policy, &mut env)?;
        env.set("AIRLOCK_SANDBOX", "1");

        Ok(Self {
            listed: ListedTool {
                name: name.to_string(),
                description: tool.description.clone(),
                allow_args: tool.allow_args.clone(),
                deny_args: tool.deny_args.clone(),
                ask_args: tool.ask_args.clone(),
                network: egress.allow.iter().map(ToString::to_string).collect(),
                timeout: config.tool_timeout(declared).as_secs(),
            },
            policy,
            writes_tmp: paths.write.iter().any(|path| is_session_tmp(path)),
            egress,
            routes: tool.routes.clone(),
            shares_allowlist: tool.network.is_none() && tool.routes.is_empty(),
            layer: origin.layer(),
            secrets,
            command: vetted.words(Path::new(APPROVED_PROGRAMS)),
            env,
            project_root: project.bases().root.clone(),
            draft_paths: DraftPaths::default(),
            fixed_directory: if tool.project == ProjectAccess::None { Some(home) } else { None },
        })
    }

    /// How long a call may take, if there is a limit.
    pub(super) fn timeout(&self) -> Option<Duration> {
        match self.listed.timeout {
            0 => None,
            seconds => Some(Duration::from_secs(seconds)),
        }
    }

    /// Refuses a call that is not allowed, and otherwise says whether the user must be asked.
    pub(super) fn check(&self, call: &ToolCall) -> Result<Consent, Refusal> {
        let consent = self.check_arguments(&call.args)?;
        self.directory_for(call)?;
        Ok(consent)
    }

    /// The program and all the arguments that `call` would run.
    pub(super) fn words_for<'a>(
        &'a self,
        call: &'a ToolCall,
    ) -> impl Iterator<Item = &'a OsString> {
        self.command.iter().chain(&call.args)
    }

    /// Where the tool starts for `call`.
    pub(super) fn directory_for(&self, call: &ToolCall) -> Result<PathBuf, Refusal> {
        let callers_directory = self.draft_paths.in_project(Path::new(&call.directory));
        self.check_directory(&callers_directory)?;
        Ok(self.fixed_directory.clone().unwrap_or(callers_directory))
    }

    /// What to start for a call that has passed [`check`](Self::check).
    pub(super) fn launch(&self, call: &ToolCall, vault: &Vault) -> Result<Launch, Refusal> {
        let directory = self.directory_for(call)?;
        let mut env = self.env.clone();
        env.set("PWD", &directory);
        for (variable, secret) in &self.secrets {
            env.set(variable.as_str(), expose(vault, secret)?);
        }

        let mut words = self.words_for(call).cloned();
        Ok(Launch {
            policy: self.policy.clone(),
            program: words.next().unwrap_or_default(),
            args: words.collect(),
            env,
            directory,
            holds_secrets: true,
        })
    }

    fn check_arguments(&self, args: &[OsString]) -> Result<Consent, Refusal> {
        let ListedTool { name, allow_args, deny_args, ask_args, .. } = &self.listed;
        let verdict = arguments::verdict(allow_args, deny_args, args);
        tracing::debug!(tool = name, ?verdict, "judged a call's arguments");
        let cause = match verdict {
            Verdict::DeniedBy(rule) => format!("`{name} {rule}` is denied"),
            _ if arguments::matches_any(ask_args, args) => return Ok(Consent::Needed),
            Verdict::Allowed => return Ok(Consent::NotNeeded),
            Verdict::Unlisted => format!("`{name}` does not take these arguments"),
        };
        let remedy = "`airlock list` shows what it takes. Only the user can change that.";
        Err(Refusal::new(Code::ToolDenied, cause, remedy))
    }

    fn check_directory(&self, directory: &Path) -> Result<(), Refusal> {
        let root = &self.project_root;
        // The spelling is checked first, so that the answer says nothing of the host's other files.
        let is_spelled_within = directory.starts_with(root)
            && directory.components().all(|part| part != Component::ParentDir);
        if is_spelled_within && real_path(directory).starts_with(root) {
            return Ok(());
        }
        let cause = format!("the working directory is outside the project, {root:?}");
        Err(Refusal::new(Code::ToolDenied, cause, "Call the tool from within the project."))
    }
}

fn add_git_overrides(env: &mut Environment) {
    env.set("GIT_CONFIG_COUNT", GIT_OVERRIDES.len().to_string());
    for (index, (key, value)) in GIT_OVERRIDES.into_iter().enumerate() {
        env.set(format!("GIT_CONFIG_KEY_{index}"), key);
        env.set(format!("GIT_CONFIG_VALUE_{index}"), value);
    }
}

/// Sets those of the tool's own variables that are text, and returns those that are secrets.
fn add_declared_variables(
    project: &ApprovedProject,
    name: &Name,
    declared: &Sourced<config_layers::Tool>,
    policy: &mut Policy,
    env: &mut Environment,
) -> Result<BTreeMap<VarName, SecretRef>, Refusal> {
    let mut secrets = BTreeMap::new();
    for (variable, value) in &declared.value.env {
        match value {
            EnvValue::Secret(secret) => {
                secrets.insert(variable.clone(), secret.clone());
            }
            EnvValue::Text(text) => {
                if text.contains("{tool_state}") {
                    let state = state_directory(project, name, declared.origin.layer())?;
                    policy.substitute(STATE_PATH, state);
                }
                env.set(variable.as_str(), expand_placeholders(text, &project.bases().root));
            }
        }
    }
    Ok(secrets)
}

/// The tool's `{tool_state}` on the host. Its name has the layer, so that a project's tool never
/// inherits the state of the global one that it shadows.
fn state_directory(
    project: &ApprovedProject,
    name: &Name,
    layer: Layer,
) -> Result<PathBuf, Refusal> {
    let state = ProjectState::locate(&project.host().app_dirs, &project.bases().root)?;
    let all_tools = state.data_directory()?.create_child("tools")?;
    Ok(all_tools.hostile_child(format!("{layer}-{name}"))?.path().to_owned())
}

fn expand_placeholders(text: &str, root: &Path) -> OsString {
    let text = text.replace("{tool_state}", STATE_PATH);
    let pieces: Vec<&OsStr> = text.split("{sandbox_root}").map(OsStr::new).collect();
    pieces.join(root.as_os_str())
}

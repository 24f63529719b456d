//! One tool: its sandbox, decided when the session starts, and each launch of it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

use config_layers::{EnvValue, Layer, Name, ProjectAccess, Sourced, VarName};
use confine::Policy;
use records::{Code, EgressPolicy, Environment, Refusal};
use session_shim::{Call, Launch, ListedTool};
use store::real_path;

use super::arguments::{self, Verdict};
use super::sources::{self, Vault};
use crate::network::{self, Trust};
use crate::sandbox::{self, Grants, Toolchains, environment, etc};
use project::ApprovedProject;
use project::is_session_tmp;

const COPIES: &str = "/.airlock/programs";
const STATE: &str = "/.airlock/state";
/// `/tmp` is the agent's, so a tool keeps its own temporary files here.
const OWN_TMP: &str = "/.airlock/tmp";

/// The project's git config is the agent's to write, and these would have git run its code.
const GIT_OVERRIDES: [(&str, &str); 2] =
    [("core.fsmonitor", "false"), ("core.hooksPath", "/dev/null")];

#[derive(Debug)]
pub(super) struct Tool {
    pub(super) listed: ListedTool,
    pub(super) policy: Policy,
    pub(super) writes_tmp: bool,
    pub(super) egress: EgressPolicy,
    pub(super) routes: Vec<config_layers::Route>,
    /// Whether it has the session's allowlist, and so what the user adds to that.
    pub(super) shares_allowlist: bool,
    words: Vec<OsString>,
    env: Environment,
    pub(super) secrets: BTreeMap<VarName, config_layers::SecretRef>,
    root: PathBuf,
    /// Where it starts, if it does not see the project.
    elsewhere: Option<PathBuf>,
}

impl Tool {
    /// `common` is what holds in every sandbox of the session.
    pub(super) fn decide(
        project: &ApprovedProject,
        common: &Policy,
        (toolchains, trust): (&Toolchains<'_>, &Trust),
        name: &Name,
        sourced: &Sourced<config_layers::Tool>,
    ) -> Result<Self, Refusal> {
        let caller = project.host();
        let bases = project.bases();
        let config = project.config();
        let Sourced { value: tool, origin } = sourced;
        let programs = project.programs();
        let vetted = programs.vet(&tool.command, origin)?;
        let mut grants = Grants::new(project, common.clone());
        match tool.project {
            ProjectAccess::Write => grants.project(true),
            ProjectAccess::Read => grants.project(false),
            ProjectAccess::None => {}
        }
        let (read, write) = config.tool_paths(sourced);
        read.iter().try_for_each(|path| grants.read(path, origin))?;
        write.iter().try_for_each(|path| grants.write(path, origin))?;
        let home = grants.home();
        let mut policy = grants.finish();
        policy.temporary(&home).temporary(OWN_TMP);
        etc::add(&mut policy, &home);

        let mut toolchains = toolchains.clone();
        vetted.installed_code().for_each(|path| toolchains.add_code(path));
        toolchains.add_to(&mut policy);
        for (name, bytes) in vetted.copies() {
            policy.program(Path::new(COPIES).join(name), bytes);
        }
        let egress = config.tool_egress(sourced);
        network::add_addresses(&mut policy, &egress);

        let mut env = environment::base(&caller.env, &home);
        environment::drop_writable_paths(&mut env, project.writable());
        env.set("PATH", programs.search_path());
        env.set("TMPDIR", OWN_TMP);
        toolchains.add_variables(&mut env);
        env.set("GIT_CONFIG_COUNT", GIT_OVERRIDES.len().to_string());
        for (index, (key, value)) in GIT_OVERRIDES.into_iter().enumerate() {
            env.set(format!("GIT_CONFIG_KEY_{index}"), key);
            env.set(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        trust.add_to(&mut policy, &mut env, !tool.routes.is_empty());
        network::add_stand_ins(&mut env, &tool.routes);
        let mut secrets = BTreeMap::new();
        for (variable, value) in &tool.env {
            match value {
                EnvValue::Secret(secret) => _ = secrets.insert(variable.clone(), secret.clone()),
                EnvValue::Text(text) => {
                    if text.contains("{tool_state}") {
                        policy.substitute(STATE, state(project, name, origin.layer())?);
                    }
                    env.set(variable.as_str(), expand(text, &bases.root));
                }
            }
        }
        env.set("AIRLOCK_SANDBOX", "1");

        let listed = ListedTool {
            name: name.to_string(),
            description: tool.description.clone(),
            allow_args: tool.allow_args.clone(),
            deny_args: tool.deny_args.clone(),
            network: egress.allow.iter().map(ToString::to_string).collect(),
            timeout: config.tool_timeout(sourced).as_secs(),
        };
        Ok(Self {
            listed,
            policy,
            writes_tmp: write.iter().any(|path| is_session_tmp(path)),
            egress,
            routes: tool.routes.clone(),
            shares_allowlist: tool.network.is_none() && tool.routes.is_empty(),
            words: vetted.words(Path::new(COPIES)),
            env,
            secrets,
            root: bases.root.clone(),
            elsewhere: (tool.project == ProjectAccess::None).then_some(home),
        })
    }

    pub(super) fn timeout(&self) -> Option<Duration> {
        Some(Duration::from_secs(self.listed.timeout)).filter(|timeout| !timeout.is_zero())
    }

    /// What to start for `call`, if it is allowed.
    pub(super) fn launch(&self, call: &Call, vault: &Vault) -> Result<Launch, Refusal> {
        let ListedTool { name, allow_args, deny_args, .. } = &self.listed;
        let denied = |cause: String, remedy| Err(Refusal::new(Code::ToolDenied, cause, remedy));
        let see_list = "`airlock list` shows what it takes. Only the user can change that.";
        match arguments::verdict(allow_args, deny_args, &call.args) {
            Verdict::Allowed => {}
            Verdict::DeniedBy(rule) => {
                return denied(format!("`{name} {rule}` is denied"), see_list);
            }
            Verdict::Unlisted => {
                return denied(format!("`{name}` does not take these arguments"), see_list);
            }
        }
        // By its spelling first, so that the answer says nothing of what the host has elsewhere.
        let spelled = Path::new(&call.directory);
        let plain = spelled.components().all(|part| part != std::path::Component::ParentDir);
        if !(plain && spelled.starts_with(&self.root) && real_path(spelled).starts_with(&self.root))
        {
            let cause = format!("the working directory is outside the project, {:?}", self.root);
            return denied(cause, "Call the tool from within the project.");
        }

        let directory = self.elsewhere.as_deref().unwrap_or(spelled).to_owned();
        let mut env = self.env.clone();
        env.set("PWD", &directory);
        for (variable, secret) in &self.secrets {
            env.set(variable.as_str(), sources::expose(vault, secret)?);
        }
        let mut words = self.words.iter().chain(&call.args).cloned();
        let (program, args) = (words.next().unwrap_or_default(), words.collect());
        Ok(Launch {
            policy: self.policy.clone(),
            program,
            args,
            env,
            directory,
            holds_secrets: true,
        })
    }
}

/// A project's tool never inherits the state of the global one that it shadows.
fn state(project: &ApprovedProject, name: &Name, layer: Layer) -> Result<PathBuf, Refusal> {
    let holder =
        sandbox::holder(&project.host().app_dirs, &project.bases().root)?.create_child("tools")?;
    Ok(holder.hostile_child(format!("{layer}-{name}"))?.path().to_owned())
}

fn expand(text: &str, root: &Path) -> OsString {
    let text = text.replace("{tool_state}", STATE);
    text.split("{sandbox_root}").map(OsStr::new).collect::<Vec<_>>().join(root.as_os_str())
}

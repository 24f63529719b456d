//! The variables that the config gives the agent.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use agent_home::Briefing;
use config_layers::{EnvValue, Layer, PathBases};
use host_context::DEFAULT_PATH;
use project::ApprovedProject;
use records::{Code, Environment, Refusal};

use crate::egress;
use crate::policy::environment;
use crate::policy::tool_variables::Withheld;
use crate::workloads::assembly::Assembly;

/// What `airlock why` needs to know of the agent's variables. It has no value.
#[derive(Debug, Clone, Default)]
pub(crate) struct AgentVariables {
    /// Why each of the tools' variables, or a part of it, stays outside.
    pub(crate) withheld: BTreeMap<String, Withheld>,
    /// Those that set a package manager's key, and come along without any credential.
    pub(crate) for_packages: BTreeSet<String>,
    /// All that the agent has, once [`note_final`](Self::note_final) has been called.
    pub(crate) inside: BTreeSet<OsString>,
}

impl AgentVariables {
    pub(super) fn new(withheld: BTreeMap<String, Withheld>, assembly: &Assembly<'_>) -> Self {
        let for_packages = assembly.packages.variables.keys().cloned().collect();
        Self { withheld, for_packages, inside: BTreeSet::new() }
    }

    pub(crate) fn note_final(&mut self, env: &Environment) {
        self.inside = env.iter().map(|(name, _)| name.to_owned()).collect();
    }
}

/// Sets the agent's variables. The config outranks what is inherited, and Airlock's own outrank both.
pub(super) fn add_variables(
    env: &mut Environment,
    project: &ApprovedProject,
    home: &Path,
    briefing: &Briefing,
) -> Result<(), Refusal> {
    let host_env = &project.host().env;
    let config = project.config();
    env.set("PATH", host_env.non_empty("PATH").unwrap_or(DEFAULT_PATH.as_ref()));
    environment::redirect_installs(env, home);

    for passed in &config.agent.passthrough_env {
        let name = passed.value.as_str();
        if project.is_secret_source(name) {
            // A profile passes an agent's usual key, which the user may have given to a route.
            if passed.origin.layer() == Layer::Profile {
                continue;
            }
            let cause = format!("{name} is the source of a secret, so it cannot pass through");
            let remedy =
                "To give the agent the secret, use `[agent.env] NAME = { secret = \"LABEL\" }`.";
            return Err(passed.origin.refuse(Code::ConfigInvalid, cause, remedy));
        }
        if let Some(value) = host_env.get(name) {
            tracing::debug!(to = "agent", variable = name, reason = "passthrough_env", "grant");
            env.set(name, value);
        }
    }

    for (name, variable) in &config.agent.env {
        match &variable.value {
            EnvValue::Text(text) if variable.origin.layer() == Layer::Profile => {
                env.set(name.as_str(), briefing.fill_in(text));
            }
            EnvValue::Text(text) => {
                let value = extended(name.as_str(), text, env.get(name.as_str()), project.bases());
                env.set(name.as_str(), value);
            }
            // `add_secrets` sets the value, once the vault is open.
            EnvValue::Secret(_) => env.set(name.as_str(), ""),
        }
    }
    egress::add_stand_ins(env, config.network.routes.iter().map(|route| &route.value));
    environment::prepend_to_path(env, Path::new(environment::BIN));
    env.set("AIRLOCK_SANDBOX", "1");
    Ok(())
}

/// The directories that `[agent.env]` adds to `PATH`.
pub(super) fn added_to_search_path(project: &ApprovedProject) -> Vec<PathBuf> {
    let mut variables = project.config().agent.env.iter();
    match variables.find(|(name, _)| name.as_str() == "PATH").map(|(_, it)| &it.value) {
        Some(EnvValue::Text(text)) => {
            let added = extended("PATH", text, None, project.bases());
            std::env::split_paths(&added).filter(|path| path.is_absolute()).collect()
        }
        _ => Vec::new(),
    }
}

/// `text`, with the `inherited` value in place of `$NAME`. In a list of paths, the other entries may
/// start from the home directory or the project's root.
fn extended(name: &str, text: &str, inherited: Option<&OsStr>, bases: &PathBases) -> OsString {
    let text = text.replace(&format!("${{{name}}}"), &format!("${name}"));
    let own = format!("${name}");
    let is_list = name.ends_with("PATH") && (name == "PATH" || text.split(':').any(|it| it == own));
    let separator = if is_list { ":" } else { " " };

    let mut entries: Vec<OsString> = Vec::new();
    for entry in text.split(separator) {
        let in_home = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|it| entry.strip_prefix(it));
        match in_home {
            _ if entry == own => entries.extend(inherited.map(OsStr::to_owned)),
            _ if !is_list || entry.is_empty() => entries.push(entry.into()),
            Some(rest) => entries.push(bases.home.join(rest).into()),
            None => entries.push(bases.root.join(entry.trim_start_matches("./")).into()),
        }
    }
    entries.join(separator.as_ref())
}

#[test]
fn a_value_extends_its_own_variable_and_no_other() {
    let bases = PathBases { home: "/h".into(), root: "/p".into() };
    for (name, text, expected) in [
        ("PATH", "~/go/bin:./bin:${PATH}:/opt/x", "/h/go/bin:/p/bin:old:/opt/x"),
        ("PATH", "/usr/bin", "/usr/bin"),
        ("CFLAGS", "$CFLAGS  -O2", "old  -O2"),
        ("GREETING", "$USER: ~/x $GREETINGS", "$USER: ~/x $GREETINGS"),
    ] {
        assert_eq!(extended(name, text, Some("old".as_ref()), &bases), expected);
    }
}

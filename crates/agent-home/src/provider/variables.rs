//! The variables that an agent has on the host: from the shell, and from the files that it loads.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use config_layers::Profile;
use records::Environment;
use serde_json::Value;

use crate::document::{self, Table};
use crate::host::HostHome;
use crate::settings::HostSettings;

/// A variable or a setting. It displays as its name and its place, never as its value.
#[derive(Clone)]
pub(super) struct Variable {
    pub(super) name: String,
    pub(super) value: String,
    pub(super) source: Source,
    /// The file that it is in, as it is shown to the user.
    file: Option<String>,
}

/// Where a variable is set. Each source outranks those after it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    /// A settings file in the project.
    ProjectSettings,
    /// A settings file in the user's home.
    Settings,
    /// The environment that Airlock was started with.
    Shell,
    /// A `.env` file that the agent loads.
    Dotenv,
}

/// All the variables that the agent would have, if it ran on the host.
pub(super) struct Variables<'a> {
    from_settings: BTreeMap<String, Variable>,
    shell: &'a Environment,
    from_dotenv: BTreeMap<String, Variable>,
    /// The contents of the project's own settings files.
    project_settings: Vec<Table>,
}

impl Source {
    /// Whether the agent reads the very same file in the sandbox.
    pub(super) fn is_seen_inside(self) -> bool {
        self == Self::ProjectSettings
    }
}

impl Variable {
    pub(super) fn in_shell(name: &str, value: String) -> Self {
        Self { name: name.to_owned(), value, source: Source::Shell, file: None }
    }

    pub(super) fn in_settings(name: &str, value: String, settings: &HostSettings) -> Self {
        let file = Some(format!("~/{}", settings.path.display()));
        Self { name: name.to_owned(), value, source: Source::Settings, file }
    }
}

impl fmt::Display for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.file {
            Some(file) => write!(f, "{} in {file}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

impl<'a> Variables<'a> {
    pub(super) fn read(profile: &Profile, host: &'a HostHome, settings: &[HostSettings]) -> Self {
        let provider = &profile.provider;
        let mut variables = Self {
            from_settings: BTreeMap::new(),
            shell: &host.env,
            from_dotenv: BTreeMap::new(),
            project_settings: Vec::new(),
        };
        let key = provider.variables_key.as_deref();
        // The first of a profile's files is its main one, and outranks the others.
        for file in settings.iter().rev() {
            let shown = format!("~/{}", file.path.display());
            variables.add_settings(&file.whole, key, Source::Settings, &shown);
        }
        for path in &provider.project_settings {
            let Some(file) = host.read(&host.project_root.join(path)) else { continue };
            let Some(table) = document::parse(path, file.bytes()) else { continue };
            variables.add_settings(&table, key, Source::ProjectSettings, &path.to_string_lossy());
            variables.project_settings.push(table);
        }
        // Which `.env` files an agent loads depends on its settings, so all count. The first
        // outranks the others.
        for path in provider.dotenv.iter().rev() {
            let (place, shown) = match path.strip_prefix(".") {
                Ok(in_project) => (host.project_root.join(in_project), in_project.to_owned()),
                Err(_) => (host.locate(path), Path::new("~").join(path)),
            };
            if let Some(file) = host.read(&place) {
                let text = String::from_utf8_lossy(file.bytes());
                variables.add_dotenv(&text, &shown.to_string_lossy());
            }
        }
        variables
    }

    /// The value that counts, unless it is empty.
    pub(super) fn get(&self, name: &str) -> Option<Variable> {
        let in_shell = self.shell.get(name);
        let in_shell =
            in_shell.map(|value| Variable::in_shell(name, value.to_string_lossy().into_owned()));
        let variable = match (self.from_settings.get(name), in_shell) {
            // The shell's copy can come along, where that of the user's settings cannot.
            (Some(in_settings), Some(in_shell))
                if in_settings.value == in_shell.value && !in_settings.source.is_seen_inside() =>
            {
                in_shell
            }
            (Some(in_settings), _) => in_settings.clone(),
            (None, Some(in_shell)) => in_shell,
            (None, None) => self.from_dotenv.get(name)?.clone(),
        };
        if variable.value.is_empty() { None } else { Some(variable) }
    }

    pub(super) fn names(&self) -> BTreeSet<String> {
        let in_shell = self.shell.iter().filter_map(|(name, _)| name.to_str().map(str::to_owned));
        let in_files = self.from_settings.keys().chain(self.from_dotenv.keys()).cloned();
        in_shell.chain(in_files).collect()
    }

    pub(super) fn project_has_setting(&self, key: &str) -> bool {
        self.project_settings.iter().any(|table| table.contains_key(key))
    }

    /// Adds the variables that the settings in `table` have under `key`.
    fn add_settings(&mut self, table: &Table, key: Option<&str>, source: Source, file: &str) {
        let Some(Value::Object(variables)) = key.and_then(|key| table.get(key)) else { return };
        for (name, value) in variables {
            let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            let variable = Variable { name: name.clone(), value, source, file: Some(file.into()) };
            self.from_settings.insert(name.clone(), variable);
        }
    }

    fn add_dotenv(&mut self, text: &str, file: &str) {
        for line in text.trim_start_matches('\u{feff}').lines() {
            let line = line.trim().trim_start_matches("export ");
            let Some((name, value)) = line.split_once('=') else { continue };
            let name = name.trim().to_owned();
            let before_comment = value.split(" #").next().unwrap_or_default();
            let value = before_comment.trim().trim_matches(['"', '\'']);
            let file = Some(file.to_owned());
            let variable =
                Variable { name: name.clone(), value: value.into(), source: Source::Dotenv, file };
            self.from_dotenv.insert(name, variable);
        }
    }
}

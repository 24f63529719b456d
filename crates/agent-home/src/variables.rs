//! The variables that an agent has on the host: from the shell, and from the files that it loads.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use config_layers::Profile;
use records::Environment;
use serde_json::Value;

use crate::document::{self, Table};
use crate::host::{Author, HostHome};
use crate::settings::HostSettings;

/// A variable or a setting. It displays as its name and its place, never as its value.
#[derive(Clone)]
pub(crate) struct Variable {
    pub(crate) name: String,
    pub(crate) value: String,
    pub(crate) source: Source,
    /// The file that it is in, as it is shown to the user.
    file: Option<String>,
}

/// Where a variable is set, which decides how far it is believed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    /// A file that only the user writes.
    User,
    /// The environment that Airlock was started with, which a project's `.envrc` may have changed.
    Shell,
    /// A file that a sandbox or the project's team can write.
    Project,
    /// Such a file, which the agent reads inside too.
    ProjectSettings,
}

/// All the variables that the agent would have, if it ran on the host.
pub(crate) struct Variables<'a> {
    /// Those that outrank the shell's.
    overrides: BTreeMap<String, Variable>,
    shell: &'a Environment,
    /// Those that the shell's outrank.
    defaults: BTreeMap<String, Variable>,
    /// The contents of the project's own settings files.
    project_settings: Vec<Table>,
}

impl Source {
    pub(crate) fn of(author: &Author) -> Self {
        if *author == Author::User { Self::User } else { Self::Project }
    }

    pub(crate) fn is_projects(self) -> bool {
        matches!(self, Self::Project | Self::ProjectSettings)
    }
}

impl Variable {
    /// One that is in no file of the agent's.
    pub(crate) fn new(name: &str, value: String, source: Source) -> Self {
        Self { name: name.to_owned(), value, source, file: None }
    }

    /// One in the file whose usual place in the home is `path`.
    pub(crate) fn in_file(name: &str, value: String, path: &Path, author: &Author) -> Self {
        let file = Some(format!("~/{}", path.display()));
        Self { name: name.to_owned(), value, source: Source::of(author), file }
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
    pub(crate) fn read(profile: &Profile, host: &'a HostHome, settings: &[HostSettings]) -> Self {
        let provider = &profile.provider;
        let mut overrides = BTreeMap::new();
        let mut defaults = BTreeMap::new();
        let mut project_settings = Vec::new();

        // Which `.env` files an agent loads depends on its settings, so all count.
        let from_dotenv = if provider.dotenv_outranks { &mut overrides } else { &mut defaults };
        for path in provider.dotenv.iter().rev() {
            let place = match path.strip_prefix(".") {
                Ok(in_project) => host.project_root.join(in_project),
                Err(_) => host.locate(path),
            };
            let Some(text) = host.read_text(&place) else { continue };
            let source = Source::of(&host.author_of(&place));
            add(from_dotenv, parse_dotenv(&place, &text), source, &host.display(&place));
        }

        let key = provider.variables_key.as_deref();
        // The first of a profile's files is its main one, and outranks the others.
        for file in settings.iter().rev().filter(|file| file.is_in_use) {
            let shown = format!("~/{}", file.path.display());
            add(&mut overrides, set_by(&file.whole, key), Source::of(&file.author), &shown);
        }
        for path in &provider.project_settings {
            let Some(file) = host.read(&host.project_root.join(path)) else { continue };
            let Some(table) = document::parse(path, file.bytes()) else { continue };
            let shown = path.to_string_lossy();
            add(&mut overrides, set_by(&table, key), Source::ProjectSettings, &shown);
            project_settings.push(table);
        }
        Self { overrides, shell: &host.env, defaults, project_settings }
    }

    /// The value that counts, unless it is empty.
    pub(crate) fn get(&self, name: &str) -> Option<Variable> {
        let variable = match self.overrides.get(name) {
            Some(in_file) => in_file.clone(),
            None => self.in_shell(name).or(self.defaults.get(name).cloned())?,
        };
        if variable.value.is_empty() { None } else { Some(variable) }
    }

    /// The value that the user's own shell or files give, whatever the project says.
    pub(crate) fn users(&self, name: &str) -> Option<String> {
        let in_order = [
            self.overrides.get(name).cloned(),
            self.in_shell(name),
            self.defaults.get(name).cloned(),
        ];
        let mut variables = in_order.into_iter().flatten();
        Some(variables.find(|variable| !variable.source.is_projects())?.value)
    }

    pub(crate) fn in_shell(&self, name: &str) -> Option<Variable> {
        let value = self.shell.get(name)?.to_string_lossy().into_owned();
        Some(Variable::new(name, value, Source::Shell))
    }

    pub(crate) fn names(&self) -> BTreeSet<String> {
        let in_shell = self.shell.iter().filter_map(|(name, _)| name.to_str().map(str::to_owned));
        let in_files = self.overrides.keys().chain(self.defaults.keys()).cloned();
        in_shell.chain(in_files).collect()
    }

    pub(crate) fn project_has_setting(&self, key: &str) -> bool {
        self.project_settings.iter().any(|table| table.contains_key(key))
    }
}

fn add(
    all: &mut BTreeMap<String, Variable>,
    new: Vec<(String, String)>,
    source: Source,
    file: &str,
) {
    for (name, value) in new {
        all.insert(name.clone(), Variable { name, value, source, file: Some(file.to_owned()) });
    }
}

/// The variables that the settings in `table` have under `key`.
fn set_by(table: &Table, key: Option<&str>) -> Vec<(String, String)> {
    let variables = key.and_then(|key| table.get(key)).and_then(Value::as_object);
    variables.map(as_variables).unwrap_or_default()
}

/// Each entry of `table` as a name and a value.
pub(crate) fn as_variables(table: &Table) -> Vec<(String, String)> {
    let text_of = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    table.iter().map(|(name, value)| (name.clone(), text_of(value))).collect()
}

/// The variables in a `.env` file, or in a YAML file that serves as one.
pub(crate) fn parse_dotenv(path: &Path, text: &str) -> Vec<(String, String)> {
    if document::is_yaml(path) {
        return as_variables(&document::parse_text(path, text).unwrap_or_default());
    }
    let mut variables = Vec::new();
    for line in text.lines() {
        let line = line.trim().trim_start_matches("export ");
        let Some((name, value)) = line.split_once('=') else { continue };
        let before_comment = value.split(" #").next().unwrap_or_default();
        let value = before_comment.trim().trim_matches(['"', '\'']);
        variables.push((name.trim().to_owned(), value.to_owned()));
    }
    variables
}

//! The keys and headers of a provider that a settings file defines.

use std::path::{Path, PathBuf};

use config_layers::{VarName, stand_in_for};
use records::Refusal;
use serde_json::{Value, json};

use super::Defined;
use crate::expansion::{Reference, command_in, expand, sole_variable};
use crate::provider::headers::HeaderSecret;
use crate::provider::keys::{Destination, Header, is_placeholder, label_for, routed};
use crate::provider::planner::Planner;
use crate::provider::refusals::unsupported;
use crate::settings::{KeyMatcher, KeyPath, command_of, strings_in};
use crate::variables::{Source, Variable};

/// One value in a provider's definition.
struct Setting {
    /// Which of the settings files has it.
    file: usize,
    key: KeyPath,
    value: Value,
    /// How it is shown to the user, and who wrote it.
    named_by: Variable,
}

impl Planner<'_> {
    /// Has the proxy attach each key and header of the provider, and gives the agent stand-ins.
    pub(super) fn bring_credentials(&mut self, defined: Defined<'_>) -> Result<(), Refusal> {
        for setting in self.settings_of(defined, &defined.table.variables) {
            for name in strings_in(&setting.value) {
                self.bring_named_variable(name, &setting, defined)?;
            }
        }
        for setting in self.settings_of(defined, &defined.table.secrets) {
            let Some(text) = setting.value.as_str() else { continue };
            let kinds = &self.profile.expansions;
            if let Some(name) = sole_variable(text, kinds) {
                self.bring_named_variable(name, &setting, defined)?;
            } else if let Some(command) = command_in(text, kinds) {
                let stand_in = self.bring_command(command, &setting, defined)?;
                self.replace(&setting, stand_in.into());
            } else {
                self.bring_text(text, &setting, defined)?;
            }
        }
        for setting in self.settings_of(defined, defined.table.helper.as_slice()) {
            let stand_in = self.bring_command(&command_of(&setting.value), &setting, defined)?;
            self.replace(&setting, json!({ "command": "echo", "args": [stand_in] }));
        }
        Ok(())
    }

    /// The provider's values at the keys that `patterns` match, unless the user has said what becomes
    /// of them.
    fn settings_of(&self, defined: Defined<'_>, patterns: &[String]) -> Vec<Setting> {
        let matcher = KeyMatcher(&self.host.project);
        let mut found = Vec::new();
        for (index, file) in self.settings.iter().enumerate().filter(|(_, file)| file.is_in_use) {
            let providers = file.whole.get(&defined.table.key);
            let Some(Value::Object(provider)) = providers.and_then(|all| all.get(defined.name))
            else {
                continue;
            };
            for (within, value) in patterns.iter().flat_map(|it| matcher.select(provider, it)) {
                let key =
                    [vec![defined.table.key.clone(), defined.name.to_owned()], within].concat();
                if matcher.covers(&self.profile.skip, &key)
                    || matcher.covers(&self.profile.bring, &key)
                {
                    continue;
                }
                let named_by =
                    Variable::in_file(&key.join("."), String::new(), &file.path, &file.author);
                found.push(Setting { file: index, key, value: value.clone(), named_by });
            }
        }
        found
    }

    /// Routes the key in the variable `name`, which `setting` refers to.
    fn bring_named_variable(
        &mut self,
        name: &str,
        setting: &Setting,
        defined: Defined<'_>,
    ) -> Result<(), Refusal> {
        let Ok(label) = VarName::try_from(name.to_owned()) else { return Ok(()) };
        let found = self.variables.get(name);
        // A sandbox could name any variable of the user's, and have it sent to an allowed host.
        if setting.named_by.source != Source::User
            && !self.config().decides_variable(name)
            && found.is_some()
        {
            let cause =
                format!("{} is in a file that a sandbox has been able to write", setting.named_by);
            return Err(unsupported(cause, defined.endpoint.how_to_supply(name)));
        }
        let to = Destination::Servers(std::slice::from_ref(defined.endpoint));
        self.bring_variable(found, routed(&label, header_for(setting), to), to)?;
        Ok(())
    }

    /// Routes a key or a header that is written in the settings, or in a file that they name.
    fn bring_text(
        &mut self,
        text: &str,
        setting: &Setting,
        defined: Defined<'_>,
    ) -> Result<(), Refusal> {
        let value =
            expand(text, &self.profile.expansions, |reference| self.look_up(reference, setting));
        let header = header_for(setting);
        let label = label_of(setting)?;
        let secret = if is_placeholder(&value) {
            None
        } else {
            HeaderSecret::find(&label, &header.name, &value)
        };
        let Some(HeaderSecret { mut route, inside }) = secret else {
            self.replace(setting, value.into());
            return Ok(());
        };
        route.hosts = vec![defined.endpoint.pattern()];
        if !is_header(setting) {
            route.template = header.template;
        }
        let to = Destination::Servers(std::slice::from_ref(defined.endpoint));
        self.route(route, &setting.named_by, to)?;
        self.replace(setting, inside.into());
        Ok(())
    }

    /// Routes the output of `command`, and returns the stand-in for it.
    fn bring_command(
        &mut self,
        command: &str,
        setting: &Setting,
        defined: Defined<'_>,
    ) -> Result<String, Refusal> {
        let label = label_of(setting)?;
        if self.has_users_route(defined.endpoint) {
            return Ok(stand_in_for(&label));
        }
        let to = Destination::Servers(std::slice::from_ref(defined.endpoint));
        let route = routed(&label, header_for(setting), to);
        if let Err(reason) = self.bring_helper(&setting.named_by, command, route, to)? {
            let remedy = format!("Add a route for {} that injects the key.", defined.endpoint);
            return Err(unsupported(format!("{} {reason}", setting.named_by), remedy));
        }
        Ok(stand_in_for(&label))
    }

    /// What a reference in `setting` stands for. A sandbox's own setting gets nothing of the user's.
    fn look_up(&self, reference: Reference<'_>, setting: &Setting) -> Option<String> {
        if setting.named_by.source != Source::User {
            return None;
        }
        match reference {
            Reference::Variable(name) => self.variables.users(name),
            Reference::File(path) => {
                let file = self.host.locate(&self.settings.get(setting.file)?.path);
                let beside = || -> Option<PathBuf> { Some(file.parent()?.join(Path::new(path))) };
                let text = self.host.read_text(&self.host.absolute(path).or_else(beside)?)?;
                Some(text.trim().to_owned())
            }
        }
    }

    fn replace(&mut self, setting: &Setting, value: Value) {
        if let Some(file) = self.settings.get_mut(setting.file) {
            file.replace(&setting.key, value);
        }
    }
}

/// Whether `setting` is an entry of a table of headers.
fn is_header(setting: &Setting) -> bool {
    matches!(setting.key.as_slice(), [.., table, _] if table.to_ascii_lowercase().ends_with("headers"))
}

/// How the value of `setting` is sent. A provider's key is also found in the other usual headers.
fn header_for(setting: &Setting) -> Header {
    match setting.key.last() {
        Some(name) if is_header(setting) => {
            let is_bearer = setting.value.as_str().is_some_and(|text| text.starts_with("Bearer "));
            let template = if is_bearer { "Bearer {secret}" } else { "{secret}" };
            Header { name: name.clone(), template: template.into() }
        }
        _ => Header::bearer(),
    }
}

fn label_of(setting: &Setting) -> Result<VarName, Refusal> {
    label_for(&setting.key.iter().map(String::as_str).collect::<Vec<_>>())
}

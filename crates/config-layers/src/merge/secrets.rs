//! Merges the `[secrets]` tables, and binds each use of a label to one secret.

use std::collections::BTreeMap;

use package_settings::LoginId;
use records::Refusal;

use super::labels::binds_to_global;
use super::reader::{LayerReader, is_on, seconds};
use crate::config::{DEFAULT_COMMAND_TIMEOUT, DEFAULT_MAX_BACKOFF};
use crate::schema::{self, Located, SourceKind};
use crate::values::JsonPointer;
use crate::{
    Config, Layer, Name, Scope, Secret, SecretId, SecretRef, SecretSource, VarName, suggest,
};

impl LayerReader<'_> {
    pub(super) fn merge_secrets(&self, config: &mut Config) -> Result<(), Refusal> {
        let scope = if self.layer() == Layer::Global { Scope::Global } else { Scope::Project };
        for (label, table) in self.document.file.secrets.iter().flatten() {
            self.check_keys_fit_source(table)?;
            let max_backoff = table.refresh_max_backoff.as_ref();
            let secret = Secret {
                description: table.description.as_ref().map(ToString::to_string),
                source: self.source(label, table)?,
                refresh: table.refresh.as_ref().map(|refresh| seconds(refresh.value)),
                refresh_max_backoff: max_backoff
                    .map_or(DEFAULT_MAX_BACKOFF, |max| seconds(max.value)),
            };
            let id = SecretId { scope, label: label.value.clone() };
            config.secrets.insert(id, self.sourced(label, secret));
        }
        Ok(())
    }

    /// Binds a use of `label` in this layer to the secret that it means.
    pub(super) fn secret_ref(
        &self,
        label: &Located<Name>,
        field: &Option<JsonPointer>,
    ) -> Result<SecretRef, Refusal> {
        let name = &label.value;
        let Some(scope) = self.labels.scope(self.layer(), name) else {
            let declared = self.labels.declared_by(self.layer());
            let remedy = match suggest::nearest(name.as_str(), &declared) {
                Some(near) => format!("Did you mean `{near}`?"),
                None => format!("Declare it in this file, under [secrets.{name}]."),
            };
            let cause = format!("the {} layer declares no secret `{name}`", self.layer());
            return Err(self.invalid(label, cause, remedy));
        };
        let field = field.as_ref().map(|pointer| pointer.as_str().to_owned());
        Ok(SecretRef { id: SecretId { scope, label: name.clone() }, field })
    }

    /// Refuses a key that the secret's source has no use for, which would otherwise be ignored.
    fn check_keys_fit_source(&self, table: &schema::Secret) -> Result<(), Refusal> {
        let kind = table.source.as_ref().map(|source| source.value);

        let kind_for_from = if binds_to_global(table) { None } else { Some(SourceKind::Env) };
        if kind != kind_for_from {
            let needs = "`source = \"env\"`, or \"global\" with no source";
            self.refuse_key("from", &table.from, needs)?;
        }
        if kind != Some(SourceKind::Command) {
            let needs = "`source = \"command\"`";
            self.refuse_key("command", &table.command, needs)?;
            self.refuse_key("timeout", &table.timeout, needs)?;
            self.refuse_key("env", &table.env, needs)?;
            self.refuse_key("env_clear", &table.env_clear, needs)?;
        }
        if kind != Some(SourceKind::File) {
            self.refuse_key("path", &table.path, "`source = \"file\"`")?;
        }
        if kind != Some(SourceKind::Keyring) {
            let needs = "`source = \"keyring\"`";
            self.refuse_key("service", &table.service, needs)?;
            self.refuse_key("account", &table.account, needs)?;
        }
        if kind != Some(SourceKind::PackageManager) {
            let needs = "`source = \"package-manager\"`";
            self.refuse_key("manager", &table.manager, needs)?;
            self.refuse_key("registry", &table.registry, needs)?;
        }
        if matches!(kind, None | Some(SourceKind::Env | SourceKind::PackageManager)) {
            self.refuse_key("refresh", &table.refresh, "a command, file or keyring source")?;
        }
        if table.refresh.is_none() {
            self.refuse_key("refresh_max_backoff", &table.refresh_max_backoff, "`refresh`")?;
        }
        Ok(())
    }

    /// Refuses if `key` has a value, and says what the key `needs`.
    fn refuse_key<T>(
        &self,
        key: &str,
        value: &Option<Located<T>>,
        needs: &str,
    ) -> Result<(), Refusal> {
        let Some(value) = value else { return Ok(()) };
        Err(self.invalid(value, format!("`{key}` needs {needs}"), "Add that, or remove the key."))
    }

    fn source(
        &self,
        label: &Located<Name>,
        table: &schema::Secret,
    ) -> Result<SecretSource, Refusal> {
        let Some(kind) = &table.source else { return self.implicit_source(label, table) };
        match kind.value {
            SourceKind::Env => match &table.from {
                Some(from) => Ok(SecretSource::Env(from.value.clone())),
                // The variable defaults to the label, but not every label is a variable's name.
                None => match VarName::try_from(label.value.to_string()) {
                    Ok(variable) => Ok(SecretSource::Env(variable)),
                    Err(_) => Err(self.missing(label, "from")),
                },
            },
            SourceKind::Command => self.command_source(label, table),
            SourceKind::File => {
                let path = table.path.as_ref().ok_or_else(|| self.missing(label, "path"))?;
                Ok(SecretSource::File(self.path(path)?.value))
            }
            SourceKind::PackageManager => {
                let name = table.manager.as_ref().ok_or_else(|| self.missing(label, "manager"))?;
                let registry =
                    table.registry.as_ref().ok_or_else(|| self.missing(label, "registry"))?;
                let manager = name.value.as_str().parse().map_err(|names: String| {
                    self.invalid(
                        name,
                        format!("that is no package manager: {names}"),
                        "Correct it.",
                    )
                })?;
                let registry = registry.value.to_string();
                Ok(SecretSource::PackageManager(LoginId { manager, registry }))
            }
            SourceKind::Keyring => {
                let service =
                    table.service.as_ref().ok_or_else(|| self.missing(label, "service"))?;
                let account =
                    table.account.as_ref().ok_or_else(|| self.missing(label, "account"))?;
                Ok(SecretSource::Keyring {
                    service: service.value.to_string(),
                    account: account.value.to_string(),
                })
            }
        }
    }

    /// The source of a secret that has no `source` key. Its `from`, if any, is "global".
    fn implicit_source(
        &self,
        label: &Located<Name>,
        table: &schema::Secret,
    ) -> Result<SecretSource, Refusal> {
        let Some(from) = &table.from else {
            return match self.layer() {
                Layer::Repo => Ok(SecretSource::Unbound),
                _ => Err(self.missing(label, "source")),
            };
        };
        if self.layer() != Layer::Local {
            let cause = "only the local layer can bind a label to a global secret";
            let remedy = "Move `from = \"global\"` to airlock.local.toml.";
            return Err(self.invalid(from, cause, remedy));
        }
        if self.labels.scope(Layer::Global, &label.value).is_none() {
            let cause = format!("the global layer declares no secret `{}`", label.value);
            return Err(self.invalid(from, cause, "Declare it there, or give it a source here."));
        }
        Ok(SecretSource::Global)
    }

    fn command_source(
        &self,
        label: &Located<Name>,
        table: &schema::Secret,
    ) -> Result<SecretSource, Refusal> {
        let command = table.command.as_ref().ok_or_else(|| self.missing(label, "command"))?;
        let timeout = match &table.timeout {
            Some(timeout) => seconds(timeout.value),
            None => DEFAULT_COMMAND_TIMEOUT,
        };
        let mut env = BTreeMap::new();
        for (name, value) in table.env.iter().flat_map(|env| &env.value) {
            env.insert(name.clone(), value.to_string());
        }
        Ok(SecretSource::Command {
            command: self.command(command)?,
            timeout,
            env,
            env_clear: is_on(&table.env_clear),
        })
    }

    fn missing(&self, label: &Located<Name>, key: &str) -> Refusal {
        self.invalid(label, format!("the secret `{}` has no `{key}`", label.value), "Add it.")
    }
}

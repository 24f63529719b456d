//! Finds the credentials in a manager's settings, each as the header that the manager would send.

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use records::HostPattern;
use serde_json::Value;

use crate::address::{Address, Secrets};
use crate::catalog::Manager;
use crate::expansion::whole_variable;
use crate::formats::{Table, items_of, text_of};
use crate::keys::is_same_name;

/// How Gradle's properties end that hold a password, and those that hold its user's name.
const PASSWORD_ENDINGS: [&str; 6] = ["password", "pass", "pwd", "token", "key", "secret"];
const USER_ENDINGS: [&str; 2] = ["username", "user"];

/// Says which of the user's logins is meant.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LoginId {
    /// Whose settings have it.
    pub manager: Manager,
    /// What they call the registry: its name, or its address as `//host/path/`.
    pub registry: String,
}

impl LoginId {
    /// Whether `other` means the same login, however each spells it.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let is_same_registry = match (self.address(), other.address()) {
            (Some(own), Some(others)) => own.login_name() == others.login_name(),
            _ => is_same_name(&self.registry, &other.registry),
        };
        self.manager == other.manager && is_same_registry
    }

    /// The registry's host, unless it goes by a name.
    pub fn host(&self) -> Option<HostPattern> {
        self.address()?.host()
    }

    /// The registry's address, unless it goes by a name. With no scheme it is taken for `https`.
    pub(crate) fn address(&self) -> Option<Address> {
        let scheme = if self.registry.starts_with("//") { "https:" } else { "" };
        Some(Address::parse(&format!("{scheme}{}", self.registry))?.0)
    }
}

/// A credential for one registry.
#[derive(Clone)]
pub struct Login {
    /// Which one it is.
    pub id: LoginId,
    /// The header that carries it.
    pub header: String,
    /// What comes before the secret in that header, such as `Bearer `.
    pub scheme: &'static str,
    secret: String,
    /// Where Yarn keeps it, as the names of its tables and its key.
    pub(crate) key: Vec<String>,
}

impl Login {
    fn new(manager: Manager, registry: &str, scheme: &'static str, secret: &str) -> Self {
        let mut id = LoginId { manager, registry: registry.into() };
        if let Some(address) = id.address() {
            id.registry = address.login_name();
        }
        Self { id, header: "Authorization".into(), scheme, secret: secret.into(), key: Vec::new() }
    }

    pub(crate) fn basic(manager: Manager, registry: &str, user: &str, password: &str) -> Self {
        Self::new(
            manager,
            registry,
            "Basic ",
            &BASE64_STANDARD.encode(format!("{user}:{password}")),
        )
    }

    pub(crate) fn in_header(manager: Manager, registry: &str, header: &str, value: &str) -> Self {
        let scheme = ["Bearer ", "Basic "].into_iter().find(|scheme| value.starts_with(scheme));
        let scheme = scheme.unwrap_or_default();
        let secret = value.strip_prefix(scheme).unwrap_or(value);
        Self { header: header.into(), ..Self::new(manager, registry, scheme, secret) }
    }

    /// The part of the header's value that follows [`scheme`](Self::scheme).
    pub fn expose(&self) -> &str {
        &self.secret
    }

    /// The variable that was to hold the secret, if nothing has replaced its name.
    pub(crate) fn variable(&self) -> Option<&str> {
        whole_variable(&self.secret)
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Login({:?})", self.id)
    }
}

pub(crate) fn in_address(manager: Manager, address: &Address, secrets: Secrets) -> Option<Login> {
    let registry = address.login_name();
    if let Some(token) = secrets.channel_token {
        return Some(Login::new(manager, &registry, "token ", &token));
    }
    let (user, password) = secrets.account?;
    if manager == Manager::Bun && user.is_empty() {
        return Some(Login::new(manager, &registry, "Bearer ", &password));
    }
    // Only the web's addresses take a password, so `ssh://git@…` is no login.
    address.host()?;
    Some(Login::basic(manager, &registry, &user, &password))
}

/// The logins that a file has under keys of their own.
pub(crate) fn in_table(manager: Manager, table: &Table) -> Vec<Login> {
    let mut logins = Vec::new();
    match manager {
        Manager::Gradle => logins.extend(in_properties(table)),
        Manager::Pip | Manager::Go | Manager::Conda | Manager::Netrc => {}
        _ => {
            logins.extend(in_npm_keys(manager, table));
            let default_registry = field(table, "npmRegistryServer");
            let search = Search { manager, default_registry: default_registry.as_deref() };
            search.in_nested_tables(table, &[], &mut logins);
        }
    }
    logins.retain(|login| !login.secret.is_empty());
    logins
}

/// The logins that a manager's variables hold. `table` has them without their prefix.
pub(crate) fn in_variables(manager: Manager, table: &Table) -> Vec<Login> {
    let mut logins = in_table(manager, table);
    for (name, value) in table {
        let between = |start, end| name.strip_prefix(start)?.strip_suffix(end);
        if let Some(registry) = between("REGISTRIES_", "_TOKEN") {
            logins.push(Login::in_header(manager, registry, "Authorization", &text_of(value)));
        } else if let Some(index) = between("INDEX_", "_PASSWORD") {
            let user = field(table, &format!("INDEX_{index}_USERNAME")).unwrap_or_default();
            logins.push(Login::basic(manager, index, &user, &text_of(value)));
        }
    }
    logins
}

/// The value of a key that is no table, however it is spelled.
fn field(table: &Table, name: &str) -> Option<String> {
    let (_, value) = table.iter().find(|(key, _)| is_same_name(key, name))?;
    (!value.is_object()).then(|| text_of(value))
}

/// Keys such as `//host/path/:_authToken`. One with no address is for the file's `registry`.
fn in_npm_keys(manager: Manager, table: &Table) -> Vec<Login> {
    let mut logins = Vec::new();
    for (key, value) in table {
        let (registry, name) = match key.rsplit_once(':') {
            Some((registry, name)) if registry.starts_with("//") => (Some(registry.into()), name),
            _ => (field(table, "registry"), key.as_str()),
        };
        let Some(registry) = registry else { continue };
        let value = text_of(value);
        match name.to_ascii_lowercase().as_str() {
            "_authtoken" => logins.push(Login::new(manager, &registry, "Bearer ", &value)),
            "_auth" => logins.push(Login::new(manager, &registry, "Basic ", &value)),
            "_password" => {
                let user = field(table, &key.replace(name, "username")).unwrap_or_default();
                if let Ok(password) = BASE64_STANDARD.decode(&value) {
                    let password = String::from_utf8_lossy(&password);
                    logins.push(Login::basic(manager, &registry, &user, &password));
                }
            }
            _ => {}
        }
    }
    logins
}

/// Properties such as `corpPassword` with `corpUsername`. The password's property names the login.
fn in_properties(table: &Table) -> Vec<Login> {
    let mut logins = Vec::new();
    for (key, password) in table {
        let lower_case = key.to_ascii_lowercase();
        if let Some(stem) = PASSWORD_ENDINGS.iter().find_map(|end| lower_case.strip_suffix(end))
            && let Some(user) =
                USER_ENDINGS.iter().find_map(|end| field(table, &format!("{stem}{end}")))
        {
            logins.push(Login::basic(Manager::Gradle, key, &user, &text_of(password)));
        }
    }
    logins
}

/// Looks for tables that each describe one registry.
struct Search<'a> {
    manager: Manager,
    /// The registry of a table that names none.
    default_registry: Option<&'a str>,
}

impl Search<'_> {
    fn in_nested_tables(&self, table: &Table, key: &[String], logins: &mut Vec<Login>) {
        logins.extend(self.login_of(table, key));
        for (name, value) in table {
            for inner in items_of(value).iter().filter_map(Value::as_object) {
                self.in_nested_tables(inner, &[key, std::slice::from_ref(name)].concat(), logins);
            }
        }
    }

    fn login_of(&self, table: &Table, key: &[String]) -> Option<Login> {
        let manager = self.manager;
        let own_name = ["npmRegistryServer", "url", "service", "id", "registry"];
        let registry = match (own_name.iter().find_map(|name| field(table, name)), key) {
            (Some(registry), _) => registry,
            (None, [list, name]) if list == "registries" || list == "npmRegistries" => name.clone(),
            (None, _) => self.default_registry?.to_owned(),
        };
        let at = |name: &str, login| Login { key: [key, &[name.into()]].concat(), ..login };

        if let Some(token) = field(table, "npmAuthToken") {
            return Some(at("npmAuthToken", Login::new(manager, &registry, "Bearer ", &token)));
        }
        if let Some(account) = field(table, "npmAuthIdent") {
            let login = match account.split_once(':') {
                Some((user, password)) => Login::basic(manager, &registry, user, password),
                None => Login::new(manager, &registry, "Basic ", &account),
            };
            return Some(at("npmAuthIdent", login));
        }
        if let Some(token) = field(table, "token") {
            // Cargo sends its token as it is.
            if manager == Manager::Cargo {
                return Some(Login::in_header(manager, &registry, "Authorization", &token));
            }
            return Some(Login::new(manager, &registry, "Bearer ", &token));
        }
        if let Some(headers) =
            table.get("configuration").and_then(|it| it.pointer("/httpHeaders/property"))
        {
            let header = items_of(headers).first()?.as_object()?;
            let name = field(header, "name")?;
            return Some(Login::in_header(manager, &registry, &name, &field(header, "value")?));
        }

        let password = field(table, "password")?;
        // Maven's encrypted passwords are in braces. Only Maven can read them.
        let is_unusable = password.ends_with('}') && password.starts_with(['{', '$']);
        let user = field(table, "username")?;
        (!is_unusable).then(|| Login::basic(manager, &registry, &user, &password))
    }
}

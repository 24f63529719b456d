//! Carries an agent's login from one project's private home to the next, and nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::SystemTime;

use config_layers::LoginFile;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use store::{HostileDir, Versioned};

use super::document::{self, Table};
use super::sharing::{Fields, Login, Moment, Outcome, Situation};

/// Far above any real token, so that one project cannot fill the others' homes.
const MAX_LOGIN_SIZE: usize = 256 << 10;

/// The fields of each file, by pointer.
pub(super) type Files = BTreeMap<PathBuf, Table>;

/// Airlock's own copy of one agent's login.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Logins {
    files: Files,
}

impl Versioned for Logins {
    const VERSION: u32 = 1;
}

/// What one session knows of the logins in its home.
#[derive(Default)]
pub(super) struct SessionLogins {
    agent: &'static str,
    /// The command with which the user signs in for all projects.
    sign_in_command: String,
    /// Whether the user started this session to sign in or out.
    is_for_signing_in: bool,
    /// Each login as the command found it, by name.
    at_start: BTreeMap<String, Fields>,
    /// The logins that this session was the first to make.
    made_first: BTreeSet<String>,
    /// Sentences for the user.
    pub(super) notices: BTreeSet<String>,
}

impl std::fmt::Debug for SessionLogins {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.agent.fmt(f)
    }
}

/// The three copies of an agent's logins.
pub(super) struct Copies<'a> {
    pub(super) home: &'a HostileDir,
    pub(super) shared: &'a mut Logins,
    /// What those two last both were.
    pub(super) agreed: &'a mut Files,
}

impl SessionLogins {
    /// `args` are the user's own arguments to the agent.
    pub(super) fn new(profile: &config_layers::Profile, args: &[std::ffi::OsString]) -> Self {
        let starts_args = |words: &Vec<String>| {
            words.len() <= args.len() && words.iter().zip(args).all(|(word, arg)| **word == *arg)
        };
        let words = profile.sign_in.first().map(|words| words.join(" ")).unwrap_or_default();
        Self {
            agent: profile.name,
            sign_in_command: format!("airlock run -- {} {words}", profile.name),
            is_for_signing_in: profile.sign_in.iter().any(starts_args),
            ..Self::default()
        }
    }

    pub(super) fn is_for_signing_in(&self) -> bool {
        self.is_for_signing_in
    }

    /// Brings each login in the home and the shared one together, as far as the home may. Returns
    /// what went wrong.
    pub(super) fn settle(
        &mut self,
        files: &[&LoginFile],
        copies: &mut Copies<'_>,
        moment: Moment,
    ) -> Vec<String> {
        let names: BTreeSet<&str> = files.iter().map(|file| &*file.name).collect();
        let all = Login { files: files.to_vec() };
        let has_shared_login = all.is_signed_in(&fields_in(&all, &copies.shared.files));
        let mut problems = Vec::new();
        for name in names {
            let login =
                Login { files: files.iter().copied().filter(|it| it.name == name).collect() };
            problems.extend(self.settle_one(name, &login, copies, moment, has_shared_login).err());
        }
        problems
    }

    fn settle_one(
        &mut self,
        name: &str,
        login: &Login<'_>,
        copies: &mut Copies<'_>,
        moment: Moment,
        has_shared_login: bool,
    ) -> Result<(), String> {
        let ours = read(login, copies.home)?;
        let at_start = self.at_start.get(name);
        let has_changed = at_start.is_some_and(|it| !login.has_same_credentials(it, &ours));
        let situation = Situation {
            ours: &ours,
            agreed: &fields_in(login, copies.agreed),
            shared: &fields_in(login, &copies.shared.files),
            moment,
            now: SystemTime::now(),
            has_shared_login,
            is_users_sign_in: self.is_for_signing_in && has_changed,
            made_the_shared_one: self.made_first.contains(name),
        };
        let common = match login.decide(&situation) {
            Outcome::Agree(common) => common,
            Outcome::FirstSignIn => {
                self.made_first.insert(name.to_owned());
                self.notices.insert(self.first_sign_in_notice(login, &ours));
                ours.clone()
            }
            Outcome::KeepApart => {
                if moment == Moment::End && has_changed {
                    self.notices.insert(self.kept_apart_notice(login, &ours));
                }
                self.at_start.entry(name.to_owned()).or_insert(ours);
                return Ok(());
            }
        };
        write(login, copies.home, &ours, &common)?;
        store(login, &common, &mut copies.shared.files);
        store(login, &common, copies.agreed);
        // What another project has refreshed is no sign-in of the user's.
        if moment == Moment::Start || common != ours {
            self.at_start.insert(name.to_owned(), common);
        }
        Ok(())
    }

    fn first_sign_in_notice(&self, login: &Login<'_>, fields: &Fields) -> String {
        let account =
            login.email(fields).map(|email| format!(" as {email:.80}")).unwrap_or_default();
        format!(
            "{} was signed in{account}, and every project now has that login. If that was not you, \
             run `{}`.",
            self.agent, self.sign_in_command
        )
    }

    fn kept_apart_notice(&self, login: &Login<'_>, fields: &Fields) -> String {
        let Self { agent, sign_in_command, .. } = self;
        if login.is_signed_in(fields) {
            format!(
                "{agent}'s login was changed, for this project alone. To change it for every \
                 project, run `{sign_in_command}`."
            )
        } else {
            let command = sign_in_command.replace("login", "logout");
            format!("{agent} was signed out for this session alone. To stay so, run `{command}`.")
        }
    }
}

/// Whether `home` has a credential of any of these files.
pub(super) fn is_signed_in(files: &[LoginFile], home: &HostileDir) -> bool {
    let login = Login { files: files.iter().collect() };
    read(&login, home).is_ok_and(|fields| login.is_signed_in(&fields))
}

fn read(login: &Login<'_>, home: &HostileDir) -> Result<Fields, String> {
    let mut fields = Fields::new();
    for file in &login.files {
        let whole = Value::Object(document::load(home, &file.path)?.unwrap_or_default());
        for pointer in &file.fields {
            let Some(value) = whole.pointer(pointer) else { continue };
            if value.to_string().len() > MAX_LOGIN_SIZE {
                return Err(format!("the login in ~/{} is too large to keep", file.path.display()));
            }
            fields.insert((file.path.clone(), pointer.clone()), value.clone());
        }
    }
    Ok(fields)
}

/// Changes the login in `home` from `old` to `new`.
fn write(login: &Login<'_>, home: &HostileDir, old: &Fields, new: &Fields) -> Result<(), String> {
    for file in &login.files {
        let keys: Vec<_> = file.fields.iter().map(|it| (file.path.clone(), it.clone())).collect();
        if keys.iter().all(|key| old.get(key) == new.get(key)) {
            continue;
        }
        let mut whole = document::load(home, &file.path)?.unwrap_or_default();
        for key in &keys {
            set(&mut whole, key.1.trim_start_matches('/'), new.get(key));
        }
        document::save(home, &file.path, &whole)?;
    }
    Ok(())
}

fn fields_in(login: &Login<'_>, files: &Files) -> Fields {
    let mut fields = Fields::new();
    for file in &login.files {
        for pointer in &file.fields {
            if let Some(value) = files.get(&file.path).and_then(|table| table.get(pointer)) {
                fields.insert((file.path.clone(), pointer.clone()), value.clone());
            }
        }
    }
    fields
}

fn store(login: &Login<'_>, fields: &Fields, files: &mut Files) {
    for file in &login.files {
        if let Some(table) = files.get_mut(&file.path) {
            table.retain(|pointer, _| !file.fields.contains(pointer));
        }
    }
    for ((path, pointer), value) in fields {
        files.entry(path.clone()).or_default().insert(pointer.clone(), value.clone());
    }
}

/// Sets or removes the value at `path`, whose parts have slashes between them.
fn set(table: &mut Table, path: &str, value: Option<&Value>) {
    match (path.split_once('/'), value) {
        (None, None) => _ = table.remove(path),
        (None, Some(value)) => _ = table.insert(path.to_owned(), value.clone()),
        (Some((first, rest)), _) => {
            let mut inner = match table.remove(first) {
                Some(Value::Object(inner)) => inner,
                _ => Table::new(),
            };
            set(&mut inner, rest, value);
            if !inner.is_empty() {
                table.insert(first.to_owned(), Value::Object(inner));
            }
        }
    }
}

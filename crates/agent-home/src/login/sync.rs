//! Carries an agent's login from one project's private home to the next, and nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::time::SystemTime;

use config_layers::{LoginFile, LoginPlace, Profile};
use records::Refusal;
use serde_json::Value;
use store::HostileDir;

use super::policy::{Fields, Login, LoginState, Outcome, SessionPhase};
use super::shared::{LoginFiles, SharedLogins};
use super::translator::Translator;
use crate::document::{self, Table};

/// Far above any real token, so that one project cannot fill the others' homes.
const MAX_LOGIN_SIZE: usize = 256 << 10;

/// Keeps the logins in one session's home in step with the shared ones.
#[derive(Default)]
pub(crate) struct LoginSync {
    agent: String,
    /// The command with which the user signs in for all projects.
    sign_in_command: String,
    /// Whether the user started this session to sign in or out.
    is_for_signing_in: bool,
    /// Each login as the command found it, by name.
    at_start: BTreeMap<String, Fields>,
    /// The logins that this session was the first to make.
    made_first: BTreeSet<String>,
    /// Sentences for the user, which wait until the agent no longer has the terminal.
    notices: BTreeSet<String>,
}

// This shows only the agent's name, because the logins hold tokens.
impl std::fmt::Debug for LoginSync {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.agent.fmt(f)
    }
}

/// The three copies of an agent's logins.
pub(super) struct LoginCopies<'a> {
    pub(crate) home: &'a HostileDir,
    pub(crate) shared: &'a mut SharedLogins,
    /// The logins as they were when those two last agreed.
    pub(crate) agreed: &'a mut LoginFiles,
    pub(super) translator: Translator<'a>,
    /// Whether a real secret has been found in the home, so that its backups may have one too.
    pub(super) had_real_secret: bool,
}

/// What one login's copies are to become, with its real secrets.
enum Settlement {
    /// All of them become this.
    Common(Fields),
    /// Each keeps its own login.
    Apart,
}

/// What is the same for each login in one call of [`LoginSync::sync`].
#[derive(Clone, Copy)]
struct SyncContext {
    phase: SessionPhase,
    /// Whether the projects shared any login of this agent's when the call began.
    has_shared_login: bool,
}

impl LoginSync {
    /// `args` are the user's own arguments to the agent.
    pub(crate) fn new(profile: &Profile, args: &[OsString]) -> Self {
        let starts_args = |words: &Vec<String>| {
            words.len() <= args.len() && words.iter().zip(args).all(|(word, arg)| **word == *arg)
        };
        let words = profile.sign_in.first().map(|words| words.join(" ")).unwrap_or_default();
        Self {
            agent: profile.name.clone(),
            sign_in_command: sign_in_command(profile, &words),
            is_for_signing_in: profile.sign_in.iter().any(starts_args),
            ..Self::default()
        }
    }

    pub(crate) fn is_for_signing_in(&self) -> bool {
        self.is_for_signing_in
    }

    /// The sentences for the user that have gathered since the last call.
    pub(crate) fn take_notices(&mut self) -> BTreeSet<String> {
        std::mem::take(&mut self.notices)
    }

    /// Brings each login in the home and the shared one together, as far as the policy allows.
    /// Returns a warning for each that could not be read or written.
    pub(super) fn sync(
        &mut self,
        files: &[&LoginFile],
        copies: &mut LoginCopies<'_>,
        phase: SessionPhase,
    ) -> Result<Vec<String>, Refusal> {
        let names: BTreeSet<&str> = files.iter().map(|file| &*file.name).collect();
        let all = Login { files: files.to_vec() };
        let has_shared_login = all.is_signed_in(&fields_in(&all, &copies.shared.files));
        let context = SyncContext { phase, has_shared_login };

        let mut problems = Vec::new();
        for name in names {
            let files = files.iter().copied().filter(|file| file.name == name).collect();
            problems.extend(self.sync_one(name, &Login { files }, copies, context)?);
        }
        Ok(problems)
    }

    /// Returns a warning if the home's login could not be read or written.
    fn sync_one(
        &mut self,
        name: &str,
        login: &Login<'_>,
        copies: &mut LoginCopies<'_>,
        context: SyncContext,
    ) -> Result<Option<String>, Refusal> {
        let mut shared = fields_in(login, &copies.shared.files);
        let mut agreed = fields_in(login, copies.agreed);
        let problem = match read(login, copies.home) {
            Ok(written) => {
                let mut wanted = copies.translator.reveal(login, &written);
                let settlement = self.settle(name, login, &wanted, copies, context);
                if let Settlement::Common(common) = &settlement {
                    wanted.clone_from(common);
                }
                let problem = update_home(login, copies, &written, &wanted, context.phase)?;
                if let (Settlement::Common(common), None) = (settlement, &problem) {
                    shared.clone_from(&common);
                    agreed = common;
                }
                problem
            }
            Err(unreadable) => {
                update_readable_files(login, copies, context.phase)?;
                Some(unreadable)
            }
        };

        let translator = &mut copies.translator;
        let shared = translator.conceal(login, &shared)?;
        let agreed = translator.for_home(login, &translator.reveal(login, &agreed))?;
        translator.save()?;
        store(login, &shared, &mut copies.shared.files);
        store(login, &agreed, copies.agreed);
        Ok(problem)
    }

    /// Asks the policy what becomes of the login `in_home`, and notes what follows from that.
    fn settle(
        &mut self,
        name: &str,
        login: &Login<'_>,
        in_home: &Fields,
        copies: &mut LoginCopies<'_>,
        context: SyncContext,
    ) -> Settlement {
        let SyncContext { phase, has_shared_login } = context;
        let translator = &mut copies.translator;
        let agreed = fields_in(login, copies.agreed);
        let shared = translator.reveal(login, &fields_in(login, &copies.shared.files));
        let at_start = self.at_start.get(name).map(|fields| translator.reveal(login, fields));
        let has_changed =
            at_start.is_some_and(|at_start| !login.has_same_credentials(&at_start, in_home));
        let state = LoginState {
            in_home,
            agreed: &translator.reveal(login, &agreed),
            shared: &shared,
            phase,
            now: SystemTime::now(),
            has_shared_login,
            is_users_sign_in: self.is_for_signing_in && has_changed,
            made_the_shared_one: self.made_first.contains(name),
            // What was agreed is in the form that the home's last session had.
            held_real_tokens: translator.place == LoginPlace::Inside
                || translator.has_real_secret(login, &agreed),
        };
        let common = match login.decide(&state) {
            Outcome::Agree(common) => common,
            Outcome::Refreshed(common) => {
                translator.renew(login, &shared, &common);
                common
            }
            Outcome::FirstSignIn => {
                tracing::debug!(login = name, ?phase, "sharing a first login with every project");
                self.made_first.insert(name.to_owned());
                self.notices.insert(self.first_sign_in_notice(login, in_home));
                in_home.clone()
            }
            Outcome::KeepApart => {
                tracing::debug!(login = name, ?phase, "keeping a changed login to this project");
                if phase == SessionPhase::End && has_changed {
                    self.notices.insert(self.kept_apart_notice(login, in_home));
                }
                self.at_start.entry(name.to_owned()).or_insert_with(|| in_home.clone());
                return Settlement::Apart;
            }
        };
        tracing::debug!(
            login = name,
            ?phase,
            changes_home = common != *in_home,
            changes_shared = common != shared,
            "synced a login"
        );
        if state.is_users_sign_in {
            translator.forget(login, &shared, &common);
        }
        // What another project has refreshed is no sign-in of the user's.
        if phase == SessionPhase::Start || common != *in_home {
            self.at_start.insert(name.to_owned(), common.clone());
        }
        Settlement::Common(common)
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

/// The command that starts the agent of `profile` with the arguments `words`.
fn sign_in_command(profile: &Profile, words: &str) -> String {
    let Profile { name, .. } = profile;
    let flag =
        if profile.is_for_program(name) { String::new() } else { format!("--profile {name} ") };
    format!("airlock run {flag}-- {} {words}", profile.program())
}

/// Whether `home` has a credential of any of these files.
pub(crate) fn is_signed_in(files: &[LoginFile], home: &HostileDir) -> bool {
    let login = Login { files: files.iter().collect() };
    read(&login, home).is_ok_and(|fields| login.is_signed_in(&fields))
}

/// The login that `home` has now. An error is a warning for the user.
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

/// Gives the home the login `wanted` in place of the one that is `written` there, with stand-ins if it
/// stays outside. Returns a warning if the home cannot be written.
fn update_home(
    login: &Login<'_>,
    copies: &mut LoginCopies<'_>,
    written: &Fields,
    wanted: &Fields,
    phase: SessionPhase,
) -> Result<Option<String>, Refusal> {
    let translator = &mut copies.translator;
    let has_real_secret = translator.has_real_secret(login, written);
    copies.had_real_secret |= has_real_secret;
    // A stand-in outlasts a refresh, so there is no need to write a file that the agent is using.
    if translator.place == LoginPlace::Outside
        && phase != SessionPhase::Start
        && !has_real_secret
        && translator.reveal(login, written) == *wanted
    {
        return Ok(None);
    }
    let new = translator.for_home(login, wanted)?;
    translator.save()?;
    Ok(write(login, copies.home, written, &new).err())
}

/// Puts the secrets of each file that can be read in the form that this session has them. So another
/// file of the same login, which cannot, neither leaves them inside nor has them lost.
fn update_readable_files(
    login: &Login<'_>,
    copies: &mut LoginCopies<'_>,
    phase: SessionPhase,
) -> Result<(), Refusal> {
    for &file in &login.files {
        let part = Login { files: vec![file] };
        let Ok(written) = read(&part, copies.home) else { continue };
        let wanted = copies.translator.reveal(&part, &written);
        if let Some(problem) = update_home(&part, copies, &written, &wanted, phase)? {
            tracing::debug!(problem, "could not write the rest of a login either");
        }
    }
    Ok(())
}

/// Changes the login in `home` from `old` to `new`.
fn write(login: &Login<'_>, home: &HostileDir, old: &Fields, new: &Fields) -> Result<(), String> {
    for file in &login.files {
        let keys: Vec<_> =
            file.fields.iter().map(|pointer| (file.path.clone(), pointer.clone())).collect();
        if keys.iter().all(|key| old.get(key) == new.get(key)) {
            continue;
        }
        let mut whole = document::load(home, &file.path)?.unwrap_or_default();
        for key @ (_, pointer) in &keys {
            set(&mut whole, pointer.trim_start_matches('/'), new.get(key));
        }
        document::save(home, &file.path, &whole)?;
    }
    Ok(())
}

/// The fields of `login` among the stored `files`.
fn fields_in(login: &Login<'_>, files: &LoginFiles) -> Fields {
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

/// Replaces the fields of `login` among the stored `files`.
fn store(login: &Login<'_>, fields: &Fields, files: &mut LoginFiles) {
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
    let Some((first, rest)) = path.split_once('/') else {
        match value {
            Some(value) => table.insert(path.to_owned(), value.clone()),
            None => table.remove(path),
        };
        return;
    };
    let mut inner = match table.remove(first) {
        Some(Value::Object(inner)) => inner,
        _ => Table::new(),
    };
    set(&mut inner, rest, value);
    if !inner.is_empty() {
        table.insert(first.to_owned(), Value::Object(inner));
    }
}

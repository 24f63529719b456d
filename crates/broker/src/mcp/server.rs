//! One server's sandbox, and one run of it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use config_layers::{EnvValue, McpServer, SecretRef, Sourced, VarName};
use confine::Policy;
use host_context::{DEFAULT_PATH, find_on_path};
use mcp_guard::{Ended, Ends, Relay, Reporter};
use pins_tofu::ServerId;
use records::{Code, EgressPolicy, Environment, Refusal};
use secrets::Value;
use session_shim::{Launch, Shim, Stream};
use store::{PrivateDir, real_path};

use crate::assembly::{Guarding, Workload};
use crate::guard;
use crate::network::{self, Door, Trust, Wiring};
use crate::sandbox::{Grants, Toolchains, environment, etc};
use crate::tools::sources;
use project::ApprovedProject;
use project::code_in;

const COPIES: &str = "/.airlock/programs";
/// How long a server has to exit by itself, and then after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Server {
    id: ServerId,
    pins: PathBuf,
    pub(super) policy: Policy,
    egress: EgressPolicy,
    words: Vec<OsString>,
    env: Environment,
    directory: PathBuf,
    secrets: BTreeMap<VarName, SecretRef>,
    /// The variables that it inherits, where they are named as secrets are.
    inherited: Vec<(String, Value)>,
}

impl Server {
    /// With no `command`, it runs the one that is declared. `common` holds in every sandbox.
    pub(super) fn decide(
        project: &ApprovedProject,
        (common, toolchains, trust): (&Policy, &Toolchains<'_>, &Trust),
        id: ServerId,
        declared: Option<&Sourced<McpServer>>,
        command: Option<&[OsString]>,
    ) -> Result<Self, Refusal> {
        let caller = project.host();
        let config = project.config();
        let (mut grants, mut toolchains) =
            (Grants::new(project, common.clone()), toolchains.clone());
        if let Some(Sourced { value: server, origin }) = declared {
            server.read.iter().try_for_each(|path| grants.read(path, origin))?;
            server.write.iter().try_for_each(|path| grants.write(path, origin))?;
        }
        let (home, sees_directory) = (grants.home(), grants.covers(&caller.directory));
        let (mut policy, mut env) = (grants.finish(), environment::base(&caller.env, &home));
        let (secrets, inherited) = add_variables(&mut env, project, declared)?;
        let is_trusted_with_secrets = !secrets.is_empty();
        let words =
            match (command, declared.and_then(|it| Some((it.value.command.as_ref()?, &it.origin))))
            {
                (Some(words), _) => {
                    add_program_files(project, &mut toolchains, words, is_trusted_with_secrets)?;
                    words.to_vec()
                }
                (None, Some((command, origin))) => {
                    let vetted = project.programs().vet(command, origin)?;
                    vetted.installed_code().for_each(|path| toolchains.add_script(path));
                    vetted.copies().into_iter().for_each(|(name, bytes)| {
                        _ = policy.program(Path::new(COPIES).join(name), bytes)
                    });
                    vetted.words(Path::new(COPIES))
                }
                (None, None) => return Err(super::run::nothing_to_run(&id.name)),
            };
        if is_trusted_with_secrets || command.is_none() {
            environment::drop_writable_paths(&mut env, project.writable());
            env.set("PATH", project.programs().search_path());
        } else if env.get("PATH").is_none() {
            env.set("PATH", caller.env.non_empty("PATH").unwrap_or(DEFAULT_PATH.as_ref()));
        }
        toolchains.add_to(&mut policy);
        toolchains.add_variables(&mut env);
        // Relative arguments work if the working directory is there, if only as the way to them.
        let is_on_the_way = policy.places().any(|place| place.starts_with(&caller.directory));
        let directory =
            if sees_directory || is_on_the_way { &caller.directory } else { &home }.clone();

        let layer = declared.map_or(config_layers::Layer::Global, |it| it.origin.layer());
        let homes = PrivateDir::create(&caller.app_dirs.data)?.create_child("mcp")?;
        policy
            .substitute(&home, homes.hostile_child(format!("{}-{layer}", id.key()))?.path())
            .temporary("/tmp");
        etc::add(&mut policy, &home);
        let egress = declared.map(|it| config.server_egress(it)).unwrap_or_default();
        network::add_addresses(&mut policy, &egress);
        trust.add_to(&mut policy, &mut env, false);
        env.set("PWD", &directory);
        env.set("AIRLOCK_SANDBOX", "1");
        let pins = mcp_manage::pins_directory(&caller.app_dirs);
        Ok(Self { id, pins, policy, egress, words, env, directory, secrets, inherited })
    }

    pub(super) fn secrets(&self) -> impl Iterator<Item = &SecretRef> {
        self.secrets.values()
    }

    /// Relays between the server and `client` until either has gone, or `stop` can be read. By then
    /// all its processes are dead. Returns the status to exit with.
    pub(super) fn serve(
        &self,
        (mut shim, wiring): (Shim, &Arc<Wiring>),
        guarding: &Guarding,
        client: Ends,
        reporter: &Reporter,
        stop: BorrowedFd<'_>,
    ) -> Result<u8, Refusal> {
        let ((input, to), (from, output), (diagnostics, errors)) = (pipe()?, pipe()?, pipe()?);
        let mut launch = self.launch(wiring)?;
        let guard = guarding.guard(Workload::Server, &mut launch.policy, &mut shim)?;
        guard::tell(&guard.at_start, &**reporter);
        let door = Door::open(&mut launch)?;
        let sandbox = shim.prepare(launch, [input, output, errors].map(Stream::Pipe), false)?;
        let _proxy = wiring.proxy(self.egress.clone(), &[], (door, sandbox.control()))?;
        let mask = super::mask_for(
            Some(&wiring.vault).filter(|_| !self.secrets.is_empty()),
            &self.inherited,
        );
        let settings = super::settings(&self.pins, self.id.clone(), mask.clone(), reporter.clone());
        let relay = Relay::start(settings, client, Ends { from, to })?;
        std::thread::scope(|scope| {
            let tell = || {
                mcp_guard::relay_diagnostics(
                    std::fs::File::from(diagnostics),
                    mask.as_ref(),
                    reporter,
                )
            };
            let started = std::thread::Builder::new()
                .spawn_scoped(scope, tell)
                .map_err(Refusal::io("start a thread"));
            let started = started.and_then(|_| sandbox.control().start());
            let ended = if started.is_ok() { relay.wait(stop) } else { Ended::OnRequest };
            let status = (ended == Ended::ByServer).then(|| sandbox.wait(Some(GRACE))).flatten();
            if status.is_none() && started.is_ok() {
                sandbox.control().terminate();
                sandbox.wait(Some(GRACE));
            }
            drop(sandbox);
            guard::tell(&guard.finish(), &**reporter);
            relay.finish(
                ended,
                &status.map_or("it was stopped".into(), |it| format!("it exited with status {it}")),
            );
            started.map(|()| status.unwrap_or(0))
        })
    }

    fn launch(&self, wiring: &Wiring) -> Result<Launch, Refusal> {
        let (mut env, mut words) = (self.env.clone(), self.words.iter().cloned());
        for (variable, secret) in &self.secrets {
            env.set(variable.as_str(), sources::expose(&wiring.vault, secret)?);
        }
        Ok(Launch {
            policy: self.policy.clone(),
            program: words.next().unwrap_or_default(),
            args: words.collect(),
            env,
            directory: self.directory.clone(),
            holds_secrets: !(self.secrets.is_empty() && self.inherited.is_empty()),
        })
    }
}

/// The end to read, then the end to write.
pub(super) fn pipe() -> Result<(OwnedFd, OwnedFd), Refusal> {
    std::io::pipe()
        .map(|(reader, writer)| (reader.into(), writer.into()))
        .map_err(Refusal::io("open a pipe"))
}

type Variables = (BTreeMap<VarName, SecretRef>, Vec<(String, Value)>);

/// Sets those that are text. Returns those that are secrets, and the inherited ones that look so.
fn add_variables(
    env: &mut Environment,
    project: &ApprovedProject,
    declared: Option<&Sourced<McpServer>>,
) -> Result<Variables, Refusal> {
    let (mut secrets, mut inherited) = Variables::default();
    let Some(Sourced { value: server, origin }) = declared else { return Ok((secrets, inherited)) };
    for name in server.passthrough_env.iter().map(VarName::as_str) {
        if project.is_secret_source(name) {
            let cause = format!("{name} is the source of a secret, so it cannot pass through");
            let remedy = "To give the server the secret, use `env.NAME = { secret = \"LABEL\" }`.";
            return Err(origin.refuse(Code::ConfigInvalid, cause, remedy));
        }
        let Some(value) = project.host().env.get(name) else { continue };
        env.set(name, value);
        let secret = match records::names_a_secret(name) {
            true => Some(value.as_bytes()),
            false => value.to_str().and_then(password_in).map(str::as_bytes),
        };
        inherited.extend(secret.map(|secret| (name.into(), Value::new(secret.into()))));
    }
    for (name, value) in &server.env {
        match value {
            EnvValue::Text(text) => env.set(name.as_str(), text),
            EnvValue::Secret(secret) => _ = secrets.insert(name.clone(), secret.clone()),
        }
    }
    Ok((secrets, inherited))
}

/// Of a URL. A short one would match too much else.
fn password_in(url: &str) -> Option<&str> {
    let (account, _) = url.split_once("://")?.1.split('/').next()?.rsplit_once('@')?;
    Some(account.split_once(':')?.1).filter(|password| password.len() >= 8)
}

/// Shows the program and the scripts that a command line names.
fn add_program_files(
    project: &ApprovedProject,
    toolchains: &mut Toolchains<'_>,
    words: &[OsString],
    is_trusted_with_secrets: bool,
) -> Result<(), Refusal> {
    let caller = project.host();
    let by_name = words.first().and_then(|name| find_on_path(name, &caller.search_path()));
    for path in by_name.into_iter().chain(code_in(words).map(|word| caller.directory.join(word))) {
        let place = confine::resolve(&path).ok();
        if let Some(holder) = place
            .as_ref()
            .and_then(|it| project.writable().influence(it))
            .filter(|_| is_trusted_with_secrets)
        {
            let cause = format!(
                "{:?} would be given a secret, and a sandbox can write it, in {holder:?}",
                real_path(&path)
            );
            return Err(Refusal::new(
                Code::ProgramUntrusted,
                cause,
                "Install the server outside every project.",
            ));
        }
        toolchains.add_script(&path);
    }
    Ok(())
}

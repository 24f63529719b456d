//! One run of a command: its sandbox, its proxy, its tools and its private home.

mod agent;
mod ports;
mod remote_access;

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use config_layers::Flags;
use confine::{Facts, Plan};
use git_guard::{GuardPlan, Report};
use host_context::HostContext;
use proxy_core::{Denials, Proxy};
use records::{Code, Refusal};
use session_shim::{Console, Interrupts, Outcome, SHIM_NAME, Shim, TerminalFilter, refusal_for};

use self::agent::Agent;
use self::remote_access::RemoteAccess;
use crate::assembly::{Assembly, Guarding, SessionGuard, SessionSandboxes, env_file_rules};
use crate::guard::{self, AskAbout};
use crate::log::Log;
use crate::mcp::Servers;
use crate::network::{Announce, Door, Trust, Wiring};
use crate::service::control::Kind;
use crate::service::{self, Offer, Seat};
use crate::snapshots::{Configured, ShowProgress};
use crate::tools::{Tools, sources};
use crate::why::Explainer;
use project::Fingerprint;
use project::{ApprovedProject, Project, Selection};
use stray_work::StrayWork;

type Prepare<'a> = &'a dyn Fn(&ApprovedProject) -> Result<(), Refusal>;

/// What the user asked `run` for.
#[derive(Debug, Clone)]
pub struct Request {
    /// Which config files count.
    pub selection: Selection,
    /// The grants from the command line.
    pub flags: Flags,
    /// The profile, if it is not to be chosen by the program's name.
    pub profile: Option<String>,
    /// The program.
    pub program: OsString,
    /// Its arguments.
    pub args: Vec<OsString>,
}

/// How a session ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Ending {
    /// The hosts that were refused.
    pub denials: Denials,
    /// What was set aside, and what became of git's config.
    pub report: Report,
    outcome: Outcome,
    drift: Option<Refusal>,
    fingerprint: Fingerprint,
}

impl Ending {
    /// Whether the user ended it with Ctrl-C, and so wants no questions.
    pub fn was_interrupted(&self) -> bool {
        matches!(self.outcome, Outcome::Interrupted(_))
    }

    /// Whether the config was changed meanwhile, to bytes that nobody has approved.
    pub fn left_config_unapproved(&self, caller: &HostContext, selection: &Selection) -> bool {
        self.fingerprint.configs_have_changed()
            && Project::read(caller.clone(), selection)
                .and_then(Project::approved)
                .is_err_and(|refusal| refusal.code() == Code::TrustUnapproved)
    }

    /// The status to exit with. If the user's Ctrl-C killed the command, it kills this process too.
    /// A snapshot that has changed fails the run, however the command ended.
    pub fn status(self) -> Result<u8, Refusal> {
        self.drift.map_or_else(|| self.outcome.into_status(), Err)
    }
}

/// The agent's side of a session that has started.
pub(crate) struct Running {
    pub(crate) proxy: Proxy,
    pub(crate) explainer: Explainer,
}

impl std::fmt::Debug for Running {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.explainer.fmt(f)
    }
}

/// A session that is fully decided and has not started.
#[derive(Debug)]
pub struct Session {
    project: ApprovedProject,
    agent: Agent,
    tools: Tools,
    servers: Servers,
    trust: Trust,
    guard: GuardPlan,
    snapshots: Configured,
    stray: StrayWork,
    seat: Seat,
    /// In a session that is only described, what would stop it once it had looked at the project.
    would_refuse: Option<Refusal>,
}

impl Session {
    /// Describes the session that [`run`](Self::run) would start. It fetches no secret, and names
    /// variables without their values.
    pub fn dry_run(caller: HostContext, request: Request) -> Result<String, Refusal> {
        let session = Self::sketch(caller, request)?;
        let (launch, egress) = (&session.agent.launch, session.project.config().egress());
        let plan =
            Facts::gather(&launch.policy).and_then(|facts| Plan::new(&launch.policy, &facts));
        let words: Vec<_> = [&launch.program].into_iter().chain(&launch.args).collect();
        let mut lines =
            vec![format!("command    {words:?}"), format!("directory  {:?}", launch.directory)];
        lines.extend(plan.map_err(refusal_for)?.to_string().lines().map(str::to_owned));
        lines.extend(egress.allow.iter().map(|host| format!("allow      {host}")));
        lines.extend(egress.deny.iter().map(|host| format!("deny       {host}")));
        lines.extend(egress.hosts.iter().map(|(host, to)| format!("map        {host} to {to}")));
        let network = &session.project.config().network;
        lines.extend(network.routes.iter().map(|route| format!("route      {}", route.value.host)));
        lines.extend(network.host_ports.iter().map(|port| format!("host port  {}", port.value)));
        lines.extend(network.publish.iter().map(|port| format!("publish    {}", port.value)));
        lines.push(format!("unlisted   {:?}", egress.unlisted).to_lowercase());
        lines.extend(session.tools.listed().map(|tool| format!("tool       {}", tool.name)));
        lines.extend(session.servers.names().map(|name| format!("server     {name}")));
        lines.extend(launch.env.iter().map(|(name, _)| format!("variable   {}", name.display())));
        lines.extend(session.would_refuse.iter().map(|it| format!("refused    {}", it.cause())));
        Ok(lines.iter().map(|line| records::escape(line) + "\n").collect())
    }

    /// Runs the command to its end. This process becomes the session, and stands in for it.
    /// `warn` is given whatever goes wrong around the command without stopping it, escaped. `ask`
    /// is given the changes that are about to be set aside, if there is somebody to ask.
    pub fn run(
        caller: HostContext,
        request: Request,
        warn: impl Fn(&str) + Clone + Send + Sync + 'static,
        show: ShowProgress<'_>,
        ask: Option<AskAbout<'_>>,
    ) -> Result<Ending, Refusal> {
        let (asker, selection) = (caller.clone(), request.selection.clone());
        Self::start(caller, request, warn, show, ask)
            .inspect_err(|refusal| Log::launch_refused(&asker, &selection, refusal))
    }

    /// What a session of this project would do, with no flags and no profile.
    pub(crate) fn explain(
        caller: HostContext,
        selection: Selection,
        question: &session_shim::Question,
    ) -> Result<Vec<String>, Refusal> {
        let request = Request {
            selection,
            flags: Flags::default(),
            profile: None,
            program: "sh".into(),
            args: vec![],
        };
        // The plan names files of the seat and of /tmp, so those stay until it has been asked.
        let Self { project, agent, seat: _seat, stray: _stray, snapshots: _snapshots, .. } =
            Self::sketch(caller, request)?;
        let egress = project.config().egress();
        Explainer { project, policy: agent.launch.policy }.answer(question, &egress)
    }

    /// A session that is only to be described.
    fn sketch(caller: HostContext, request: Request) -> Result<Self, Refusal> {
        let mut session = Self::decide(caller, request, None)?;
        session.agent.add_git_ignore(&[]);
        let policy = &mut session.agent.launch.policy;
        let env_files = env_file_rules(&session.project);
        session.guard.sketch_copies(policy);
        let hidden = session.guard.sketch_env_files(policy, &|path| env_files.is_revealed(path));
        session.would_refuse = hidden.err();
        Ok(session)
    }

    fn start(
        caller: HostContext,
        request: Request,
        warn: impl Fn(&str) + Clone + Send + Sync + 'static,
        show: ShowProgress<'_>,
        ask: Option<AskAbout<'_>>,
    ) -> Result<Ending, Refusal> {
        // Dropped last, so that an interrupt takes effect once everything has been cleared away.
        let interrupts;
        service::shield_process()?;
        // It starts up while we decide, and before this process has fetched any secret.
        let mut shim = Shim::spawn(&caller.binary(SHIM_NAME))?;
        service::adjust_limits();
        let Self {
            project,
            mut agent,
            mut tools,
            mut servers,
            trust,
            guard,
            mut snapshots,
            mut stray,
            seat,
            would_refuse: _,
        } = Self::decide(
            caller,
            request,
            Some(&|project| guard::settle_earlier(project, ask, &warn)),
        )?;
        // While the terminal is still the user's, so that a password manager can prompt.
        let vault = sources::open(&project, seat.directory())?;
        agent.receive_secrets(&project, &vault)?;

        let sandboxes = SessionSandboxes {
            agent: (&mut agent.launch.policy, &mut agent.launch.env),
            others: tools.policies().chain(servers.policies()).collect(),
            shim: &mut shim,
        };
        let SessionGuard { mut guard, kill_watch, guarding, hidden_env_files } =
            Guarding::for_session(&project, guard, &seat.id(), sandboxes, &warn)?;
        agent.add_git_ignore(&hidden_env_files);
        let Agent { mut launch, home, ssh, warnings, .. } = agent;
        let remote_access = RemoteAccess::decide(&project, &trust, ssh.as_ref(), seat.directory());

        interrupts = Interrupts::hold()?;
        snapshots.fill(&interrupts, show)?;

        [warnings, vault.warnings(), home.arrive()?].concat().iter().for_each(|text| warn(text));

        let is_filtered = project.config().agent.terminal.is_filtered();
        let filter = if is_filtered { TerminalFilter::On } else { TerminalFilter::Off };
        let (console, streams) = Console::open(filter)?;
        let (policy, callback_ports) = (launch.policy.clone(), home.callback_ports(&launch.args));
        let door = Door::open(&mut launch)?;
        let sandbox = shim.order(launch, streams, console.starts_in_background())?;
        // While the shim builds it.
        let wiring =
            Wiring::start(&project, trust, vault, (seat.id(), Announce::Held), warn.clone())?;
        if let Some(kill_watch) = kill_watch {
            wiring.put_shims_under(kill_watch);
        }
        ssh.map(|ssh| ssh.serve(wiring.clone())).transpose()?;
        let mut sandbox = sandbox.wait()?;
        let config = project.config();
        let bases = project.bases().clone();
        let fingerprint = project.fingerprint().clone();
        let routes: Vec<_> =
            config.network.routes.iter().map(|route| route.value.clone()).collect();
        let mut proxy = wiring.proxy(config.egress(), &routes, (door, sandbox.control()))?;
        wiring.reactor.within(|| {
            ports::open(&mut proxy, &config.network, callback_ports, policy.chosen_backend())
        })?;

        let timeout = config
            .agent
            .timeout
            .as_ref()
            .map(|setting| setting.value)
            .filter(|time| !time.is_zero());
        let root = bases.root.clone();
        let running = Arc::new(Running { proxy, explainer: Explainer { project, policy } });
        let (agent, guide) = (Some(running.clone()), agent::GUIDE_PATH.into());
        let has_helpers = tools.listed().next().is_some() || servers.names().next().is_some();
        let network = remote_access.connect(&wiring, &running.proxy, &routes, has_helpers);
        let serving = seat.serve(Offer {
            kind: Kind::Run,
            root,
            fingerprint: fingerprint.clone(),
            tools,
            servers,
            guarding,
            wiring: wiring.clone(),
            agent,
            guide,
            stop: None,
        })?;
        stray.keep_from_now_on();
        let control = sandbox.control().clone();
        let run = || {
            let outcome = console.run(&mut sandbox, timeout);
            // After an error the command may still be running, and dropping the sandbox ends it.
            let sandbox = outcome.is_ok().then_some(sandbox);
            // No tool may write after the last look.
            serving.end_calls();
            (outcome, sandbox)
        };
        let (ran, warnings) =
            home.while_keeping_login(|| guard.watch(Some(&control), Some(&network), run));
        let (outcome, sandbox) = ran?;
        if let Some(sandbox) = &sandbox {
            // The shim clears it away meanwhile, and then waits in case this process is killed.
            sandbox.hang_up();
        }
        let checking = Interrupts::hold()?;
        let ask = ask.filter(|_| matches!(outcome, Ok(Outcome::Exited(_) | Outcome::TimedOut)));
        let ask = ask.map(|ask| |groups| ask(groups, Some(&checking)));
        let report = guard.finish(Some(&network), ask.as_ref().map(|ask| ask as _));
        drop(serving);
        stray.report(&wiring.vault, &warn);
        let mut drift = snapshots.conclude(show, &warn);
        drift.iter().for_each(|refusal| wiring.log.refusal(refusal));
        let last = drift.pop().inspect(|_| checking.disregard());
        let others = drift.iter().map(ToString::to_string);
        warnings.into_iter().chain(others).for_each(|text| warn(&text));
        let outcome = match (outcome, &last) {
            (Ok(outcome), _) if !checking.have_arrived() => outcome,
            (outcome, _) => {
                guard::tell(&report, &warn);
                last.clone().map_or(outcome, Err)?
            }
        };
        Ok(Ending { outcome, drift: last, report, fingerprint, denials: running.proxy.denials() })
    }

    /// `prepare` is called once the config is known, before anything in the project is looked at.
    fn decide(
        caller: HostContext,
        request: Request,
        prepare: Option<Prepare<'_>>,
    ) -> Result<Self, Refusal> {
        let name = Path::new(&request.program).file_name().unwrap_or_default().to_string_lossy();
        let options = project::RunOptions {
            flags: &request.flags,
            profile: request.profile.as_deref(),
            program_name: &name,
        };
        let project::RunProject { project, profile, warnings } =
            Project::read(caller, &request.selection)?.approved_for_run(options)?;
        let about_ports = ports::check(project.config(), &profile.callback_ports)?;

        if let Some(prepare) = prepare {
            prepare(&project)?;
        }

        let id = format!("run-{}", store::random_name()?);
        let seat = Seat::take(&project.host().app_dirs, &id)?.ok_or(rustix::io::Errno::EXIST);
        let seat = seat.map_err(Refusal::io("create the runtime directory"))?;
        let Assembly { mut common, hidden, toolchains, trust } =
            Assembly::decide(&project, Some(seat.directory()))?;
        let guard = GuardPlan::for_session(guard::spec(&project, &hidden));
        let mut for_tools = common.clone();
        guard.protect_from_agent(&mut common);
        guard.protect_from_tools(&mut for_tools);
        let mut tools = Tools::decide(&project, &for_tools, (&toolchains, &trust))?;
        let servers = Servers::decide(&project, &for_tools, (&toolchains, &trust))?;
        let own_args = profile.args.iter().filter(|_| profile.name == name).map(OsString::from);
        let words = (request.program.clone(), own_args.chain(request.args).collect());
        let mut agent =
            Agent::decide(&project, common, (toolchains.clone(), &trust), profile, words)?;
        toolchains.add_variables(&mut agent.launch.env);
        agent.connect(&project, &seat, &tools)?;
        agent.wrap_cargo(&toolchains, &tools);
        let snapshots = Configured::decide(&project, &hidden, &mut agent.launch)?;
        agent.warnings.extend(warnings.into_iter().chain(about_ports).chain(guard.warnings()));
        let stray = agent.add_temporary_dirs(&project, &mut tools)?;
        drop(toolchains);
        Ok(Self {
            project,
            agent,
            tools,
            servers,
            trust,
            guard,
            snapshots,
            stray,
            seat,
            would_refuse: None,
        })
    }
}

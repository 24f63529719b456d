//! `airlock run`, from its first step to its last.
//!
//! The order of the steps is part of the security model, so they stand in one function, and each says
//! why it comes where it does. On an error, the locals are dropped in reverse order. That kills the
//! sandbox, has the guard check the project, and removes the session's directories.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use checkpoint::History;
use config_layers::Config;
use git_guard::Report;
use host_context::HostContext;
use project::ApprovedProject;
use records::Refusal;
use session_shim::{CommandOutcome, Console, Interrupts, SHIM_NAME, Shim, TerminalFilter};

use super::acp::AcpRelay;
use super::ending::{Ending, describe_ended_jobs};
use super::plan::{ApprovedRequest, Request, SessionPlan, StdioProtocol};
use super::user_interface::UserInterface;
use crate::control::{SessionKind, SocketHandlers, SocketServer};
use crate::egress::{
    Announce, OpenPorts, PortProxy, ProxyTransport, ServicesSpec, SessionServices,
};
use crate::events::EventLog;
use crate::guard::{
    EnvFileRules, SessionGuard, SessionSandboxes, check_abandoned_sessions, show_report,
};
use crate::history::{DraftPaths, SessionRecord, finish_killed_sessions};
use crate::policy::environment::BIN;
use crate::policy::snapshots::ConfiguredSnapshots;
use crate::secrets::{TextMask, adjust_limits, open_vault, shield_process};
use crate::steering::{AgentParts, RunningAgent, offered_paths};
use crate::workloads::{Agent, GUIDE_PATH, RemoteGit, RemoteGitSandbox, notifier};

/// Runs the command to its end. This process becomes the session, and stands in for the command.
pub fn run_session(
    host: HostContext,
    request: Request,
    user: &UserInterface<'_>,
) -> Result<Ending, Refusal> {
    let selection = request.selection.clone();
    let ending = launch(host.clone(), request, user);
    if let Err(refusal) = &ending {
        EventLog::record_refused_launch(&host, &selection, refusal);
    }
    ending
}

#[expect(clippy::too_many_lines, reason = "an auditor reads the whole order in one place")]
fn launch(
    host: HostContext,
    request: Request,
    user: &UserInterface<'_>,
) -> Result<Ending, Refusal> {
    // This is declared first so that it is dropped last. An interrupt then takes effect only after
    // everything else has been cleaned up.
    let interrupts;
    let start_up = tracing::debug_span!("start-up");

    // 1. Shield this process, before it reads anything that may be a secret.
    shield_process()?;

    // 2. Start the shim, which will be the sandbox's parent. It starts before any secret is fetched,
    //    so it has never held one, and before our limits change, so the agent keeps the user's own.
    let mut shim = Shim::spawn(&host.binary(SHIM_NAME))?;
    shim.report_ended_jobs();
    shim.allow_joining(Path::new(BIN).join(SHIM_NAME));
    adjust_limits();

    // 3. Read the config, and refuse it unless it is approved. Every later step uses this one reading.
    //    Then read the user's own set-up of the agent, which adds its provider and its MCP servers.
    let protocol = request.protocol;
    let request = ApprovedRequest::read(host, request)?;

    // 4. Check what killed sessions have left. This comes before the plan, which would otherwise
    //    take a file that an agent had planted for the user's own.
    check_killed_sessions(&request.project, user)?;

    // 5. Plan every sandbox. A mistake in the config refuses here, before any secret is fetched.
    let SessionPlan {
        project,
        config_source,
        mut agent,
        mut tools,
        mut servers,
        ca_bundles,
        upstream_proxies,
        mut guard_plan,
        record_plan,
        draft_plan,
        mut snapshots,
        mut stray_work,
        session_dir,
    } = SessionPlan::new(request)?;
    let project = Arc::new(project);
    let config = project.config();
    let is_on_draft = draft_plan.is_some();

    // 6. Fetch the secrets while the terminal is still the user's, so that a password manager can
    //    prompt, and Ctrl-C still ends the wait.
    let vault = open_vault(&project, session_dir.directory())?;
    agent.add_secrets(&project, &vault)?;

    // 7. Put the session on record, and give it its draft. Its secrets are masked in the record, so
    //    this comes after they are fetched. A draft that is on record cannot be discarded.
    let mask = TextMask::for_log(&project, vault.clone());
    let mut record = SessionRecord::begin(
        &project,
        session_dir.id(),
        record_plan,
        &mask,
        user.show_progress,
        &*user.alert,
    );
    let mut repository = git_repo::repository_outside(&project.bases().root);
    let mut env_files = EnvFileRules::of(&project);
    let mut empty_env_files = Vec::new();
    let mut draft_paths = DraftPaths::default();
    if let Some(plan) = draft_plan {
        let draft = plan.open(&project, record.history()?, user.show_progress)?;
        draft.add_to(&mut agent.launch, tools.policies().chain(servers.policies()));
        draft_paths = draft.paths();
        tools.accept_calls_from_draft(&draft_paths);
        repository = draft.repository().map(Path::to_owned);
        env_files = EnvFileRules::for_draft(&project);
        empty_env_files = draft.env_files;
        agent.warnings.extend(draft.warnings);
    }

    // 8. Take the checkpoint, before the guard has added anything to the project. It looks at each
    //    file, so the guard need not. Ctrl-C still ends the wait.
    guard_plan.trust_link_counts_in(record.take_checkpoint(repository.as_deref())?);

    // 9. Start the guard. It records how the project stands before anything can write there, and it
    //    adds mounts to every policy, so it comes before any sandbox is built.
    let sandboxes = SessionSandboxes {
        agent: &mut agent.launch,
        agent_shim: &mut shim,
        others: tools.policies().chain(servers.policies()).collect(),
        env_files,
    };
    let SessionGuard { mut guard, kill_watch, workload_guards, lease } =
        SessionGuard::start(&project, guard_plan, session_dir.id(), sandboxes, &*user.alert)?;
    empty_env_files.extend_from_slice(guard.hidden_env_files());
    agent.git_ignore.add_to(&mut agent.launch.policy, &empty_env_files);
    let Agent {
        mut launch, mut home, ssh, desktop, mut variables, mut warnings, git_ignore, ..
    } = agent;
    let git_sandbox =
        RemoteGitSandbox::plan(&project, &ca_bundles, ssh.as_ref(), session_dir.directory());

    // 10. Block interrupts. From here on there are copies to remove and a terminal to restore. This
    //     also comes before the threads below, which inherit the signal mask.
    interrupts = Interrupts::hold()?;

    // 11. Copy the snapshots and fill the private home. The sandbox mounts both.
    snapshots.fill(&interrupts, user.show_progress)?;
    warnings.extend(vault.warnings());
    let home_warnings = home.seed()?;
    for warning in &warnings {
        (user.warn)(warning);
    }
    for warning in &home_warnings {
        (user.alert)(warning);
    }

    // 12. Have the shim build the sandbox. The policy is final now. The command does not start yet.
    //     An editor is never joined to the agent's own streams, since it would do what the agent says.
    let (mut console, mut streams) = Console::open(terminal_filter(config))?;
    let acp_relay = match protocol {
        StdioProtocol::Acp => Some(AcpRelay::insert(&mut streams, &launch, &session_dir)?),
        StdioProtocol::None => None,
    };
    let policy = launch.policy.clone();
    let callback_ports = home.callback_ports(&launch.args);
    let transport = ProxyTransport::add_to(&mut launch)?;
    variables.note_final(&launch.env);
    let shim_pid = shim.id();
    let building = shim.start_building(launch, streams, console.job_position())?;

    // 13. Make the certificates and start the services, in parallel with the shim's work.
    let services = SessionServices::start(
        &project,
        ServicesSpec {
            session_id: session_dir.id().into(),
            vault,
            ca_bundles,
            upstream_proxies,
            kill_watch,
            announce: Announce::Held,
            warn: user.alert.clone(),
            notify: notifier(&project, console.notifier()?, user.alert.clone()),
        },
    )?;
    services.add_roots_for_browsers(&home)?;
    if let Some(ssh) = ssh {
        ssh.serve(services.clone())?;
    }

    // 14. Start the proxy. It listens inside the sandbox's network, so it must wait for the sandbox.
    let mut sandbox = building.wait()?;
    let routes: Vec<_> = config.network.routes.iter().map(|route| route.value.clone()).collect();
    let proxy = services.start_proxy(&sandbox, transport, config.egress(), &routes)?;
    services.decisions().add_sharer(proxy.deny_list());
    services.handle_login(&proxy, home.login_keeper())?;
    let on = PortProxy { services: &services, proxy: &proxy };
    let (ports, taken) = OpenPorts::for_agent(on, config, callback_ports, desktop.ide_ports())?;
    for warning in &taken {
        (user.alert)(warning);
    }
    let parts = AgentParts {
        project: project.clone(),
        config_source,
        services: services.clone(),
        control: sandbox.control().clone(),
        proxy,
        policy,
        is_on_draft,
        draft_paths,
        private_home: agent_home::home_location(home.project_data_dir(), home.agent()),
        desktop,
        variables,
        shim_pid,
        offered_to_others: offered_paths(tools.policies().chain(servers.policies())),
    };
    let guarded = guard.roots().map(Path::to_owned).collect();
    let running = Arc::new(RunningAgent::new(parts, ports, guarded, git_ignore));
    if let Some(relay) = acp_relay {
        relay.start(&running, &servers)?;
    }
    let remote_git = RemoteGit {
        sandbox: git_sandbox,
        services: &services,
        agent_proxy: &running.parts.proxy,
        routes: &routes,
        has_tools_or_servers: !tools.is_empty() || !servers.is_empty(),
    };

    // 15. Serve the sockets, so that the command's first call of a tool is answered. From here
    //     on, the user can add grants, and join or stop the session.
    let timeout = agent_timeout(config);
    let fingerprint = project.fingerprint().clone();
    let server_notices = servers.exit_notices.clone();
    let socket_server = SocketServer::start(
        session_dir,
        SocketHandlers {
            kind: SessionKind::Run(running.clone()),
            project: project.clone(),
            tools,
            servers,
            guards: workload_guards,
            services: services.clone(),
            guide_path: GUIDE_PATH.into(),
        },
    )?;

    // 16. Run the command. Meanwhile the guard follows the user's own changes, and the login is kept
    //     in step with other sessions. From now on, `/tmp` may hold work, and is kept.
    record.mark_started(project.writable(), guard.hidden_env_files())?;
    stray_work.mark_command_started();
    drop(start_up);
    let control = sandbox.control().clone();
    let run_command = || {
        let outcome = console.run(&mut sandbox, timeout);
        let mut sandbox = Some(sandbox);
        if outcome.is_err() {
            // The command may still be running. Dropping the sandbox kills it.
            sandbox = None;
        }
        // No tool may write after the guard's last look.
        socket_server.end_calls();
        (outcome, sandbox, running.note_exit())
    };
    let (watched, login_warnings) =
        home.while_syncing_login(|| guard.watch(Some(&control), Some(&remote_git), run_command));
    let (outcome, sandbox, added_guards) = watched?;
    let _exit = tracing::debug_span!("exit");

    // 17. Let the shim take the sandbox down. The shim itself stays until this function returns, so
    //     that the project is still checked if this process is killed during the next step.
    if let Some(sandbox) = &sandbox {
        sandbox.start_teardown();
    }

    // 18. Check the project, now that nothing can write to it. An interrupt stops the questions, but
    //     not the check. The proxy's services still run, because the guard may ask git's remote. The
    //     project is first compared with its checkpoint, since the user may edit it during a question.
    let exit_interrupts = Interrupts::hold()?;
    record.note_end();
    drop(lease);
    let ask = match outcome {
        Ok(CommandOutcome::Exited(_) | CommandOutcome::TimedOut) => user.ask,
        _ => None,
    };
    let ask = ask.map(|ask| {
        let stopping = &running.stopping;
        let interrupts = &exit_interrupts;
        move |groups| {
            stopping.release_clients();
            ask(groups, Some(interrupts));
        }
    });
    let mut report = Report::default();
    for guard in [guard].into_iter().chain(added_guards) {
        report.append(guard.finish(Some(&remote_git), ask.as_ref().map(|ask| ask as _)));
    }
    drop(socket_server);

    // 19. Name the work that lies outside the project, verify the snapshots, and store what the
    //     session has changed. That is the last step that writes to the log.
    for warning in running.take_granted_files().rescue(&stray_work) {
        (user.alert)(&warning);
    }
    stray_work.report(&services.vault, &*user.alert);
    let mut notices = server_notices.take();
    notices.extend(running.parts.desktop.take_wanted());
    for warning in login_warnings.iter().chain(&home.new_at_exit(notices)) {
        (user.alert)(warning);
    }
    let drift = verify_snapshots(snapshots, &services.log, user);
    let status = match (&drift, &outcome) {
        (Some(refusal), _) | (None, Err(refusal)) => refusal.code().exit_status(),
        (None, Ok(outcome)) => outcome.status(),
    };
    let damage = record.finish(status);
    if let Some(failure) = services.log.failure() {
        (user.alert)(&failure);
    }
    if drift.is_some() {
        // A changed snapshot must be reported, so an interrupt may not end the process first.
        exit_interrupts.discard_pending();
    }

    // 20. The caller shows the report, unless an error or a pending interrupt will keep it from that.
    if outcome.is_err() || exit_interrupts.is_pending() {
        show_report(&report, &*user.alert);
        if let Some(refusal) = drift {
            return Err(refusal);
        }
    }
    let mut denials = running.parts.proxy.denials();
    denials.forget_expected(&home.expected_hosts());
    denials.forget_denied(&services.decisions().denied_by_user());
    let ended_jobs = sandbox.as_ref().and_then(|sandbox| describe_ended_jobs(sandbox, &mask));
    if user.ask.is_some() && !denials.is_empty() {
        running.stopping.release_clients();
    }
    Ok(Ending { outcome: outcome?, drift, report, damage, fingerprint, denials, ended_jobs })
}

/// Has the guard check what killed sessions have left, and records what they changed.
fn check_killed_sessions(
    project: &ApprovedProject,
    user: &UserInterface<'_>,
) -> Result<(), Refusal> {
    let history = History::find(&project.host().app_dirs, &project.bases().root);
    let check = || check_abandoned_sessions(project, user.ask, &*user.alert);
    let found = history.as_ref().ok().and_then(Option::as_ref);
    let (checked, finished) = finish_killed_sessions(project.host(), found, check);
    checked?;
    // A history that cannot be opened is reported when this session is put on record.
    if let Err(refusal) = finished {
        (user.alert)(&format!(
            "what a killed session changed is not on record yet: {}",
            refusal.cause()
        ));
    }
    Ok(())
}

fn terminal_filter(config: &Config) -> TerminalFilter {
    if config.agent.terminal.is_filtered() { TerminalFilter::On } else { TerminalFilter::Off }
}

/// How long the command may run. A timeout of zero means no limit.
fn agent_timeout(config: &Config) -> Option<Duration> {
    let timeout = config.agent.timeout.as_ref()?.value;
    if timeout.is_zero() { None } else { Some(timeout) }
}

/// Logs each snapshot that has changed. Returns the refusal for the last, and warns of the others.
fn verify_snapshots(
    snapshots: ConfiguredSnapshots,
    log: &EventLog,
    user: &UserInterface<'_>,
) -> Option<Refusal> {
    let mut changed = snapshots.verify(user.show_progress, user.warn);
    for refusal in &changed {
        log.record_refusal(refusal);
    }
    let last = changed.pop();
    for refusal in changed {
        (user.alert)(&refusal.to_string());
    }
    last
}

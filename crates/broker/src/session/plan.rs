//! Decides everything about a session of `airlock run`. It starts nothing, and fetches no secret.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use agent_home::{AgentSetup, BroughtServer, SessionNeeds};
use checkpoint::DraftName;
use config_layers::{Flags, Profile};
use git_guard::GuardPlan;
use host_context::HostContext;
use project::{ApprovedProject, Project, RunOptions, Selection};
use records::{Code, Refusal};
use rustix::io::Errno;
use stray_work::StrayWork;

use crate::control::{AGENT_SOCKET, SessionDir};
use crate::egress::{CaBundles, UpstreamProxies, ports};
use crate::guard::{EnvFileRules, guard_spec};
use crate::history::{DraftPlan, RecordPlan};
use crate::policy::snapshots::ConfiguredSnapshots;
use crate::steering::ConfigSource;
use crate::workloads::mcp::Servers;
use crate::workloads::{Agent, AgentCommand, AgentSocket, Assembly, Tools};

/// What the user asked `run` for.
#[derive(Debug, Clone)]
pub struct Request {
    /// Which config files count.
    pub selection: Selection,
    /// The grants from the command line.
    pub flags: Flags,
    /// The profile, if it is not to be chosen by the program's name.
    pub profile: Option<String>,
    /// The draft to work on, in place of the project.
    pub draft: Option<DraftName>,
    /// The program. If it is empty, the profile's own command runs.
    pub program: OsString,
    /// Its arguments.
    pub args: Vec<OsString>,
    /// What the program speaks on its standard input and output.
    pub protocol: StdioProtocol,
}

/// What a command speaks on its standard input and output.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StdioProtocol {
    /// Nothing that Airlock looks into.
    None,
    /// The Agent Client Protocol, with an editor at the other end.
    Acp,
}

/// A request whose config has been read and found approved.
#[derive(Debug)]
pub(super) struct ApprovedRequest {
    pub(super) project: ApprovedProject,
    config_source: ConfigSource,
    command: AgentCommand,
    /// The MCP servers in the agent's own settings.
    servers: Vec<BroughtServer>,
    record: RecordPlan,
    /// What the user should know about the config, escaped.
    warnings: Vec<String>,
}

impl ApprovedRequest {
    /// Reads the config, and how the user has set the agent up.
    pub(super) fn read(host: HostContext, request: Request) -> Result<Self, Refusal> {
        let Request { selection, flags, profile, draft, program, args, protocol: _ } = request;
        let program_name = file_name_of(&program);
        let options =
            RunOptions { flags: &flags, profile: profile.as_deref(), program_name: &program_name };
        let (project, profile) = Project::read(host, &selection)?.approved_for_run(options)?;
        let is_option = program.as_encoded_bytes().starts_with(b"-") && !profile.name.is_empty();
        let (program, args) = if program.is_empty() {
            own_command(&profile, Vec::new())?
        } else if is_option {
            own_command(&profile, [vec![program], args].concat())?
        } else {
            (program, args)
        };

        let record = RecordPlan {
            command: [program.clone()].into_iter().chain(args.clone()).collect(),
            has_profile: !profile.name.is_empty(),
            draft,
            read_only: Vec::new(),
        };
        let all_args = with_profile_args(&profile, &program, args.clone());

        let (setup, needs) = AgentSetup::read(project.project(), profile, args)?;
        let SessionNeeds { config, servers, mut warnings } = needs;
        let project = project.with_profile(setup.profile(), config.clone())?;
        let profile = setup.profile().clone();
        let config_source = ConfigSource { selection, flags, profile, needs: config };
        ports::check(project.config(), &setup.profile().callback_ports)?;
        warnings.extend(ports::loopback_warnings(project.config()));

        let command = AgentCommand { program, args: all_args, setup };
        Ok(Self { project, config_source, command, servers, record, warnings })
    }
}

/// A session that is fully decided and has not started. Dropping it removes its directories.
#[derive(Debug)]
pub(crate) struct SessionPlan {
    pub(crate) project: ApprovedProject,
    pub(super) config_source: ConfigSource,
    pub(crate) agent: Agent,
    pub(crate) tools: Tools,
    pub(crate) servers: Servers,
    pub(super) ca_bundles: CaBundles,
    pub(super) upstream_proxies: UpstreamProxies,
    pub(super) guard_plan: GuardPlan,
    pub(super) record_plan: RecordPlan,
    pub(super) draft_plan: Option<DraftPlan>,
    pub(super) snapshots: ConfiguredSnapshots,
    pub(super) stray_work: StrayWork,
    pub(super) session_dir: SessionDir,
}

/// A plan that is only to be described.
#[derive(Debug)]
pub(crate) struct Preview {
    pub(crate) plan: SessionPlan,
    /// What would stop the launch once the guard had looked at the project.
    pub(crate) would_refuse: Option<Refusal>,
}

impl SessionPlan {
    pub(super) fn new(request: ApprovedRequest) -> Result<Self, Refusal> {
        let _phase = tracing::debug_span!("plan the session").entered();
        let ApprovedRequest {
            project,
            config_source,
            command,
            servers: brought,
            record: mut record_plan,
            warnings,
        } = request;

        // The directory comes first, because the policies name its sockets and certificates.
        let id = format!("run-{}", store::random_name()?);
        let Some(session_dir) =
            SessionDir::claim(&project.host().app_dirs, &id, &project.bases().root)?
        else {
            return Err(Refusal::io("create the runtime directory")(Errno::EXIST));
        };
        let assembly = Assembly::plan(&project, Some(session_dir.directory()))?;

        let base = &assembly.base;
        record_plan.read_only = base.hidden.iter().chain(&base.protected).cloned().collect();
        let draft_plan = record_plan.draft.clone().map(|name| DraftPlan::new(&project, name, base));

        // The agent will get private copies of some of git's files. For tools, all are read-only.
        let guard_plan = match &draft_plan {
            Some(draft) => draft.plan_guard_of_other_grants()?,
            None => GuardPlan::for_session(guard_spec(&project, &base.hidden)),
        };
        let mut agent_base = assembly.base.policy.clone();
        guard_plan.protect_from_agent(&mut agent_base);
        let mut tools_base = assembly.base.policy.clone();
        guard_plan.protect_from_tools(&mut tools_base);

        let mut tools = Tools::plan(&assembly, &tools_base)?;
        let mut servers = Servers::plan(&assembly, &tools_base)?;
        let agent_name = &command.setup.profile().name;
        let server_notices = servers.add_brought(&assembly, &tools_base, agent_name, brought)?;
        let mut agent = Agent::plan(&assembly, agent_base, command, &tools)?;
        agent.home.add_notices(server_notices);
        let socket =
            AgentSocket { path: session_dir.path_of(AGENT_SOCKET), token: session_dir.token() };
        agent.add_tools(&project, socket, &tools);
        agent.add_ssh(session_dir.directory())?;
        agent.warnings.extend(warnings);
        agent.warnings.extend(guard_plan.warnings());

        // A snapshot's variable must not be one that the agent has already, so all those come first.
        let snapshots =
            ConfiguredSnapshots::plan(&project, &assembly.base.hidden, &mut agent.launch)?;
        // `/tmp` comes last, because it must reserve the way to each grant that lies under it.
        let stray_work = agent.add_temporary_dirs(&project, &mut tools)?;

        let Assembly { ca_bundles, upstream_proxies, .. } = assembly;
        Ok(Self {
            project,
            config_source,
            agent,
            tools,
            servers,
            ca_bundles,
            upstream_proxies,
            guard_plan,
            record_plan,
            draft_plan,
            snapshots,
            stray_work,
            session_dir,
        })
    }

    /// Plans a session for `--dry-run` or `why`. The guard does not start, so the agent's policy
    /// gets stand-ins for what the guard would add.
    pub(crate) fn preview(host: HostContext, request: Request) -> Result<Preview, Refusal> {
        let mut plan = Self::new(ApprovedRequest::read(host, request)?)?;
        plan.agent.git_ignore.add_to(&mut plan.agent.launch.policy, &[]);
        plan.agent.variables.note_final(&plan.agent.launch.env);

        let policy = &mut plan.agent.launch.policy;
        plan.guard_plan.add_copies_for_dry_run(policy);
        if let Some(draft) = &plan.draft_plan {
            draft.add_for_dry_run(policy);
            return Ok(Preview { plan, would_refuse: None });
        }
        let env_files = EnvFileRules::of(&plan.project);
        let hidden =
            plan.guard_plan.hide_env_files_for_dry_run(policy, &|path| env_files.is_revealed(path));
        Ok(Preview { plan, would_refuse: hidden.err() })
    }
}

/// The program and the arguments that a profile starts when it is given no command, with `more`.
fn own_command(
    profile: &Profile,
    more: Vec<OsString>,
) -> Result<(OsString, Vec<OsString>), Refusal> {
    let Some((program, args)) = profile.command.split_first() else {
        let remedy = "Give a command after `--`, or set `command` in the profile.";
        return Err(Refusal::new(Code::Usage, "that profile has no command of its own", remedy));
    };
    Ok((program.into(), args.iter().map(OsString::from).chain(more).collect()))
}

/// A profile's own arguments are for its agent, and not for another program that runs under it.
fn with_profile_args(profile: &Profile, program: &OsStr, args: Vec<OsString>) -> Vec<OsString> {
    if !profile.is_for_program(&file_name_of(program)) {
        return args;
    }
    profile.args.iter().map(OsString::from).chain(args).collect()
}

fn file_name_of(program: &OsStr) -> String {
    Path::new(program).file_name().unwrap_or_default().to_string_lossy().into_owned()
}

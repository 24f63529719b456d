//! The tools of one session, and one call from start to end.

use std::collections::BTreeMap;
use std::sync::Arc;

use confine::Policy;
use proxy_core::Denials;
use records::{Code, Event, Refusal};
use secrets::Redactor;
use session_shim::{Connection, ListedTool, Sandbox, ToolCall, ToolLaunch};

use super::hold::hold_until_approved;
use super::tool::{Consent, Tool};
use crate::egress::{ProxyTransport, SessionServices};
use crate::guard::{Workload, WorkloadGuards};
use crate::history::DraftPaths;
use crate::secrets::MaskingFilter;
use crate::workloads::assembly::Assembly;

/// How much of an unknown tool's name a refusal repeats.
const MAX_NAME_SHOWN: usize = 128;
/// The log has at most this many of a call's arguments, each of at most this length.
const LOGGED_WORDS: usize = 2;
const MAX_LOGGED_WORD_LENGTH: usize = 20;

/// The tools of one session.
#[derive(Debug)]
pub(crate) struct Tools {
    pub(super) by_name: BTreeMap<String, Tool>,
}

impl Tools {
    /// `base` is the assembly's base policy, with anything that the guard protects from tools.
    pub(crate) fn plan(assembly: &Assembly<'_>, base: &Policy) -> Result<Self, Refusal> {
        let mut by_name = BTreeMap::new();
        for (name, declared) in &assembly.project.config().tools {
            by_name.insert(name.to_string(), Tool::plan(assembly, base, name, declared)?);
        }
        Ok(Self { by_name })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    pub(crate) fn policies(&mut self) -> impl Iterator<Item = &mut Policy> {
        self.by_name.values_mut().map(|tool| &mut tool.policy)
    }

    /// Lets each tool be called from within the session's draft.
    pub(crate) fn accept_calls_from_draft(&mut self, paths: &DraftPaths) {
        for tool in self.by_name.values_mut() {
            tool.draft_paths = paths.clone();
        }
    }

    /// What the agent is told of each tool.
    pub(crate) fn listed(&self) -> impl Iterator<Item = &ListedTool> {
        self.by_name.values().map(|tool| &tool.listed)
    }

    /// Serves one call to its end. An error means that the client has not been answered.
    pub(crate) fn call(
        &self,
        call: &ToolCall,
        client: &Connection,
        services: &Arc<SessionServices>,
        guards: &WorkloadGuards,
    ) -> Result<(), Refusal> {
        let tool = self.find(call)?;
        let name = &tool.listed.name;
        let _phase = tracing::debug_span!("call a tool", tool = name).entered();

        let held = match tool.check(call)? {
            Consent::Needed => Some(hold_until_approved(tool, call, client, &services.requests)?),
            Consent::NotNeeded => None,
        };
        let mut launch = tool.launch(call, &services.vault)?;
        // The shim is freshly executed, so the sandbox's parent has never held another secret.
        let mut shim = services.spawn_shim()?;
        let guard = guards.start(Workload::Call, &mut launch.policy, &mut shim)?;
        let transport = ProxyTransport::add_to(&mut launch)?;

        let before_start = |sandbox: &Sandbox| {
            let mut egress = tool.egress.clone();
            if tool.shares_allowlist {
                egress = services.decisions().shared_egress(tool.layer);
            }
            let proxy = services.start_proxy(sandbox, transport, egress, &tool.routes)?;
            if tool.shares_allowlist {
                services.decisions().add_sharer(proxy.deny_list());
            }
            let after_exit =
                move || guard.finish_for_caller() + &describe_denials(&proxy.denials(), tool);
            Ok(after_exit)
        };
        let output_filter = || {
            let vault = &services.vault;
            let own_secrets = tool.secrets.values().filter_map(|secret| vault.index_of(&secret.id));
            MaskingFilter::new(vault, Redactor::for_holder_of(own_secrets))
        };
        let tool_launch = ToolLaunch { shim, launch, timeout: tool.timeout(), held };
        let served = client.run_tool(call, tool_launch, output_filter, before_start);

        let status = match served {
            Ok(status) => status,
            Err(refusal) => {
                services.log.record_refusal(&refusal);
                refusal.code().exit_status()
            }
        };
        tracing::debug!(tool = name, status, "a call ended");
        let subcommand = subcommand(call);
        services.log.record(Event::Tool { name: name.clone(), subcommand, status });
        Ok(())
    }

    fn find(&self, call: &ToolCall) -> Result<&Tool, Refusal> {
        call.tool.to_str().and_then(|name| self.by_name.get(name)).ok_or_else(|| {
            let name: String = call.tool.to_string_lossy().chars().take(MAX_NAME_SHOWN).collect();
            let cause = format!("this session has no tool {name:?}");
            Refusal::new(Code::ToolUnknown, cause, "`airlock list` shows those that it has.")
        })
    }
}

/// What the caller is told of the hosts that the tool was denied.
fn describe_denials(denials: &Denials, tool: &Tool) -> String {
    if denials.is_empty() {
        String::new()
    } else if tool.shares_allowlist {
        format!("{denials}\n")
    } else {
        format!("{denials}\n  This tool has hosts of its own, so only its config can add one.\n")
    }
}

/// The first arguments, for the log, while they look like words of a command and not like data.
fn subcommand(call: &ToolCall) -> String {
    let mut words = Vec::new();
    for arg in call.args.iter().take(LOGGED_WORDS) {
        let Some(word) = arg.to_str() else { break };
        let is_plain = word.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-');
        if !is_plain || word.len() > MAX_LOGGED_WORD_LENGTH {
            break;
        }
        words.push(word);
    }
    words.join(" ")
}

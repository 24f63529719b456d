//! The broker: runs each call of a tool in a sandbox of its own, with that tool's secrets alone.

mod arguments;
mod shared_tmp;
pub(crate) mod sources;
mod tool;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use confine::Policy;
use proxy_core::Denials;
use records::{Code, Event, Refusal};
use secrets::Redactor;
use session_shim::{Call, Connection, ListedTool, SHIM_NAME, Sandbox};

pub(crate) use self::shared_tmp::SharedTmp;
use self::tool::Tool;
use crate::assembly::{Guarding, Workload};
use crate::network::{Door, Masking, Trust, Wiring};
use crate::sandbox::Toolchains;
use project::ApprovedProject;

/// The tools of one session.
#[derive(Debug)]
pub(crate) struct Tools {
    by_name: BTreeMap<String, Tool>,
    shim: PathBuf,
}

impl Tools {
    pub(crate) fn decide(
        project: &ApprovedProject,
        common: &Policy,
        surroundings: (&Toolchains<'_>, &Trust),
    ) -> Result<Self, Refusal> {
        let tools = project.config().tools.iter().map(|(name, tool)| {
            Ok((name.to_string(), Tool::decide(project, common, surroundings, name, tool)?))
        });
        let by_name = tools.collect::<Result<_, Refusal>>()?;
        Ok(Self { by_name, shim: project.host().binary(SHIM_NAME) })
    }

    pub(crate) fn policies(&mut self) -> impl Iterator<Item = &mut Policy> {
        self.by_name.values_mut().map(|tool| &mut tool.policy)
    }

    pub(crate) fn listed(&self) -> impl Iterator<Item = &ListedTool> {
        self.by_name.values().map(|tool| &tool.listed)
    }

    /// Serves one call to its end. An error means that the client has not been answered.
    pub(crate) fn call(
        &self,
        call: &Call,
        client: &Connection,
        wiring: &Arc<Wiring>,
        guarding: &Guarding,
    ) -> Result<(), Refusal> {
        let Some(tool) = call.tool.to_str().and_then(|name| self.by_name.get(name)) else {
            let name: String = call.tool.to_string_lossy().chars().take(128).collect();
            let cause = format!("this session has no tool {name:?}");
            return Err(Refusal::new(
                Code::ToolUnknown,
                cause,
                "`airlock list` shows those that it has.",
            ));
        };
        let mut launch = tool.launch(call, &wiring.vault)?;
        let mut shim = wiring.spawn_shim(&self.shim)?;
        let guard = guarding.guard(Workload::Call, &mut launch.policy, &mut shim)?;
        let door = Door::open(&mut launch)?;
        let attach = |sandbox: &Sandbox| {
            let mut egress = tool.egress.clone();
            egress
                .allow
                .extend(wiring.allowed_since().into_iter().filter(|_| tool.shares_allowlist));
            let proxy = wiring.proxy(egress, &tool.routes, (door, sandbox.control()))?;
            Ok(move || guard.finish_for_caller() + &describe_denials(&proxy.denials(), tool))
        };
        let masking = || {
            let own = tool.secrets.values().filter_map(|secret| wiring.vault.owner(&secret.id));
            Masking::new(&wiring.vault, Redactor::for_holder_of(own))
        };
        let ended = client.serve(call, (shim, launch, tool.timeout()), masking, attach);
        let status = ended
            .inspect_err(|refusal| wiring.log.refusal(refusal))
            .unwrap_or_else(|r| r.code().exit_status());
        wiring.log.record(Event::Tool {
            name: tool.listed.name.clone(),
            subcommand: subcommand(call),
            status,
        });
        Ok(())
    }
}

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
fn subcommand(call: &Call) -> String {
    let is_word = |word: &&str| {
        word.len() <= 20 && word.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-')
    };
    let words = call.args.iter().map_while(|arg| arg.to_str().filter(is_word));
    words.take(2).collect::<Vec<_>>().join(" ")
}

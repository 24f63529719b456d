//! A server at a URL: its headers, and the relay in front of it.

use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use config_layers::{EnvValue, VarName};
use mcp_guard::{Ends, Relay, Remote, Reporter};
use pins_tofu::ServerId;
use records::{Code, Refusal};
use secrets::Value;
use session_shim::Interrupts;

use super::ServerRequest;
use super::run::{own_streams, scratch};
use super::server::pipe;
use crate::network::Trust;
use crate::tools::sources::{self, Vault};
use mcp_manage::Subject;
use project::ApprovedProject;
use records::names_a_secret;

pub(super) fn relay(
    mut project: ApprovedProject,
    request: &ServerRequest,
    id: ServerId,
    reporter: &Reporter,
) -> Result<u8, Refusal> {
    let variables = project.config().mcp.values().flat_map(|server| server.value.env.values());
    let used: Vec<_> = variables
        .filter_map(|it| if let EnvValue::Secret(it) = it { Some(it.id.clone()) } else { None })
        .collect();
    project.retain_secrets(|id| used.contains(id));
    let vault = sources::open(&project, scratch(project.host())?.directory())?;
    let (remote, sensitive) = connect(&project, request, Some(&vault))?;

    let interrupts = Interrupts::watch()?;
    let ((input, to), (from, output)) = (pipe()?, pipe()?);
    remote.serve(Ends { from: input, to: output }, reporter.clone())?;
    let mask = super::mask_for(Some(&vault).filter(|_| !used.is_empty()), &sensitive);
    let settings = super::settings(
        &mcp_manage::pins_directory(&project.host().app_dirs),
        id,
        mask,
        reporter.clone(),
    );
    let relay = Relay::start(settings, own_streams()?, Ends { from, to })?;
    let ended = relay.wait(interrupts.as_fd());
    relay.finish(ended, "the connection was closed");
    Ok(0)
}

/// The server, and what of its headers is to be masked.
pub(super) fn connect(
    project: &ApprovedProject,
    request: &ServerRequest,
    vault: Option<&Arc<Vault>>,
) -> Result<(Remote, Vec<(String, Value)>), Refusal> {
    let Subject::Url { url, headers } = &request.subject else {
        return Err(super::run::nothing_to_run(request.name.as_str()));
    };
    let declared = project.config().mcp.get(&request.name);
    let variable = |name: &VarName| match (declared.and_then(|it| it.value.env.get(name)), vault) {
        (Some(EnvValue::Text(text)), _) => Ok(text.into()),
        (Some(EnvValue::Secret(secret)), Some(vault)) => sources::expose(vault, secret),
        _ => project.host().env.get(name.as_str()).map(Into::into).ok_or_else(|| {
            Refusal::new(
                Code::ConfigInvalid,
                format!("a header needs {name}, which is not set"),
                "Set it, or give it under the server's `env`.",
            )
        }),
    };
    let (mut filled, mut sensitive) = (Vec::new(), Vec::new());
    for header in headers {
        let (name, template) = header.split_once(':').unwrap_or(("", header));
        let mut pieces = template.trim().split('{');
        let mut value = pieces.next().unwrap_or_default().as_bytes().to_vec();
        for piece in pieces {
            match piece
                .split_once('}')
                .and_then(|(name, rest)| Some((VarName::try_from(name.to_owned()).ok()?, rest)))
            {
                Some((name, rest)) => {
                    value.extend([variable(&name)?.as_bytes(), rest.as_bytes()].concat())
                }
                None => value.extend(format!("{{{piece}").bytes()),
            }
        }
        // The token, without a `Bearer` before it.
        let token = value.rsplit(|&byte| byte == b' ').next().filter(|_| names_a_secret(name));
        sensitive.extend(token.map(|token| (name.to_owned(), Value::new(token.into()))));
        filled.push((name.trim().to_owned(), value));
    }
    let egress =
        declared.map_or_else(|| project.config().egress(), |it| project.config().server_egress(it));
    Ok((Remote::new(url, &filled, egress, Trust::way_out(project)?)?, sensitive))
}

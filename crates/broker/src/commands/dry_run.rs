//! `airlock run --dry-run`.

use confine::{Facts, Plan};
use host_context::HostContext;
use records::Refusal;
use session_shim::refusal_for;

use crate::session::{Request, SessionPlan};

/// Describes the session that `request` would start, escaped. It fetches no secret, and names
/// variables without their values.
pub fn dry_run(host: HostContext, request: Request) -> Result<String, Refusal> {
    let preview = SessionPlan::preview(host, request)?;
    let session = &preview.plan;
    let launch = &session.agent.launch;
    let facts = Facts::gather(&launch.policy).map_err(refusal_for)?;
    let sandbox = Plan::new(&launch.policy, &facts).map_err(refusal_for)?;

    let mut command = vec![&launch.program];
    command.extend(&launch.args);
    let mut lines =
        vec![format!("command    {command:?}"), format!("directory  {:?}", launch.directory)];
    lines.extend(sandbox.to_string().lines().map(str::to_owned));

    let config = session.project.config();
    let egress = config.egress();
    lines.extend(egress.allow.iter().map(|host| format!("allow      {host}")));
    lines.extend(egress.deny.iter().map(|host| format!("deny       {host}")));
    lines.extend(egress.hosts.iter().map(|(host, to)| format!("map        {host} to {to}")));
    let network = &config.network;
    for route in network.routes.iter().map(|route| &route.value) {
        if !route.is_for_login {
            lines.push(format!("route      {}", route.host));
        } else if egress.allow.iter().any(|allowed| allowed.overlaps(&route.host)) {
            lines.push(format!("login      {}", route.host));
        }
    }
    lines.extend(network.host_ports.iter().map(|port| format!("host port  {}", port.value)));
    lines.extend(network.publish.iter().map(|port| format!("publish    {}", port.value)));
    lines.push(format!("unlisted   {:?}", egress.unlisted).to_lowercase());

    lines.extend(session.tools.listed().map(|tool| format!("tool       {}", tool.name)));
    lines.extend(session.servers.names().map(|name| format!("server     {name}")));
    lines.extend(launch.env.iter().map(|(name, _)| format!("variable   {}", name.display())));
    if let Some(refusal) = &preview.would_refuse {
        lines.push(format!("refused    {}", refusal.cause()));
    }
    Ok(lines.iter().map(|line| records::escape(line) + "\n").collect())
}

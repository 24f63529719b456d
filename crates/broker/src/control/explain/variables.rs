//! Says whether a variable comes along, and what would bring it. It never shows a value.

use config_layers::{EnvValue, VarName};
use records::{Code, Refusal, is_secret_name};

use super::rules::describe_rule;
use super::sandbox::Sandbox;
use crate::policy::{environment, tool_variables};

pub(super) fn explain(name: &str, sandbox: &Sandbox<'_>) -> Result<Vec<String>, Refusal> {
    let variable = VarName::try_from(name.to_owned())
        .map_err(|cause| Refusal::new(Code::Usage, cause, "Give it as env:NAME."))?;
    let config = sandbox.project.config();
    let bases = sandbox.project.bases();
    let verdict = |text: &str| vec![format!("env:{name}: {text}")];

    let mut routes = config.network.routes.iter();
    if let Some(route) = routes.find(|it| it.value.placeholder_env.as_ref() == Some(&variable)) {
        let rule = describe_rule(bases, "route", &route.value.host, &route.origin);
        return Ok(verdict(&format!("holds a stand-in; the real value is attached by {rule}")));
    }
    if let Some(set) = config.agent.env.get(&variable) {
        let rule = describe_rule(bases, "[agent.env]", name, &set.origin);
        let kind = if matches!(set.value, EnvValue::Secret(_)) { " to a secret" } else { "" };
        return Ok(verdict(&format!("is set{kind}, by {rule}")));
    }
    if sandbox.project.is_secret_source(name) {
        return Ok(verdict("stays outside: it is the source of a secret"));
    }
    if let Some(passed) = config.agent.passthrough_env.iter().find(|it| it.value == variable) {
        return Ok(verdict(&format!(
            "comes along, by {}",
            describe_rule(bases, "passthrough_env", name, &passed.origin)
        )));
    }

    let is_inside = sandbox.variables.inside.contains(std::ffi::OsStr::new(name));
    if let Some(reason) = sandbox.variables.withheld.get(name) {
        let mut lines = verdict(if is_inside { "comes along in part" } else { "stays outside" });
        lines.push(format!("  {}", reason.describe(name, bases)));
        return Ok(lines);
    }
    if sandbox.variables.for_packages.contains(name) {
        return Ok(verdict(
            "comes along, without any credential: it is a package manager's setting",
        ));
    }
    if tool_variables::is_known(name) {
        return Ok(verdict("comes along, as long as the sandbox can see what it names"));
    }
    if environment::is_inherited(name) || name == "PATH" {
        return Ok(verdict("comes along: the sandbox inherits it"));
    }
    if is_inside {
        return Ok(verdict("is set by Airlock, and the host's value stays outside"));
    }

    let mut lines = verdict("stays outside: it is not among the variables that a sandbox inherits");
    lines.push(match name {
        "SSH_AUTH_SOCK" => "  No grant opens what it names. To use your keys: under [ssh], set `keys` and `hosts`.".into(),
        "DISPLAY" | "WAYLAND_DISPLAY" | "DBUS_SESSION_BUS_ADDRESS" => "  No grant opens what it names.".into(),
        _ => format!("  To bring it: `--passthrough-env {name}`, or under [agent], passthrough_env = [{name:?}]"),
    });
    if is_secret_name(name) {
        lines.push(
            "  The agent could then read it. A route lets it use a secret without that.".into(),
        );
    }
    Ok(lines)
}

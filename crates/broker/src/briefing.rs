//! The few lines that tell an agent's model where it is, and what it has there.

use std::path::Path;

use records::{EgressPolicy, HostPattern, Unlisted, escape};
use session_shim::ListedTool;

/// How many tools and hosts are named. The text is in the model's context for a whole session.
const MAX_TOOLS: usize = 16;
const MAX_HOSTS: usize = 24;
/// How many characters of a tool's description are repeated.
const MAX_DESCRIPTION: usize = 80;

const ON_A_REFUSAL: &str = "If something is refused, do not work round it: run `airlock why` \
    (or `airlock why HOST`, `airlock why PATH`), and tell the user the line that would allow it.";

const HOW_TO_ASK: &str = "If the task needs a host or a path that you lack, ask for it and wait: \
    `airlock ask HOST --reason TEXT`, or `--read PATH` or `--write PATH` in place of HOST. Status 0 \
    means that you have it.";

/// What to tell an agent that runs in a sandbox. `hosts` are those that it may connect to.
/// The text is escaped, and ends with a line break.
pub(crate) fn for_sandbox(
    tools: &[ListedTool],
    hosts: &[HostPattern],
    unlisted: Unlisted,
    guide: Option<&Path>,
) -> String {
    let guide = match guide {
        Some(path) => format!("The guide is at {}", path.display()),
        None => "`airlock list` says where the guide is.".into(),
    };
    to_text(&[
        "You are in an Airlock sandbox. You can write this project, a private home and /tmp. The \
         user's home and credentials are out of reach, on purpose.",
        &describe_tools(tools, "Run them by name"),
        &describe_hosts(hosts, unlisted),
        ON_A_REFUSAL,
        HOW_TO_ASK,
        &guide,
    ])
}

/// The hosts that `policy` allows, and does not deny.
pub(crate) fn reachable(policy: &EgressPolicy) -> Vec<HostPattern> {
    let mut hosts = policy.allow.clone();
    hosts.retain(|host| !policy.deny.iter().any(|rule| project::denies_all_of(rule, host)));
    hosts
}

/// What to tell an agent that a daemon serves. Airlock confines only its tools.
pub(crate) fn for_daemon(tools: &[ListedTool], guide: &Path) -> String {
    to_text(&[
        "Airlock holds this project's credentials, and runs the tools that need them in a sandbox. \
         Do not look for the credentials yourself.",
        &describe_tools(tools, "Run them with `airlock exec TOOL ARGS...`"),
        "If a tool is refused something, do not work round it: run `airlock why`, and tell the user.",
        &format!("The guide is at {}", guide.display()),
    ])
}

fn describe_tools(tools: &[ListedTool], how_to_run: &str) -> String {
    if tools.is_empty() {
        return "No tools with credentials are declared.".into();
    }
    let names: Vec<String> = tools.iter().map(describe_tool).collect();
    format!(
        "Tools that are given their credentials for you: {}. {how_to_run}; `airlock list` says more.",
        bounded_list(&names, MAX_TOOLS)
    )
}

fn describe_tool(tool: &ListedTool) -> String {
    let first_line = tool.description.as_deref().and_then(|text| text.lines().next());
    match first_line {
        Some(line) if !line.is_empty() => {
            let start: String = line.chars().take(MAX_DESCRIPTION).collect();
            format!("{} ({start})", tool.name)
        }
        _ => tool.name.clone(),
    }
}

fn describe_hosts(hosts: &[HostPattern], unlisted: Unlisted) -> String {
    let others = match unlisted {
        Unlisted::Allow => return "You can reach any public host that is not denied.".into(),
        Unlisted::Ask => "A connection to any other waits for the user to allow it.",
        Unlisted::Deny => "Any other is refused.",
    };
    let mut names = Vec::new();
    for host in hosts {
        let name = host.to_string();
        if !names.contains(&name) {
            names.push(name);
        }
    }
    if names.is_empty() {
        names.push("none".into());
    }
    format!("Hosts that you can reach: {}. {others}", bounded_list(&names, MAX_HOSTS))
}

/// The first `limit` items, and a count of the rest.
fn bounded_list(items: &[String], limit: usize) -> String {
    match items.split_at_checked(limit) {
        Some((shown, rest)) if !rest.is_empty() => {
            format!("{}, and {} more", shown.join(", "), rest.len())
        }
        _ => items.join(", "),
    }
}

fn to_text(lines: &[&str]) -> String {
    lines.iter().map(|line| escape(line) + "\n").collect()
}

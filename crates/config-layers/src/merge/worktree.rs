//! Carries a main checkout's local layer into its linked worktrees, which do not have that untracked
//! file: all of it where the worktree shares its approval, and its restrictions alone elsewhere.

use std::cmp::Reverse;
use std::convert::identity;
use std::time::Duration;

use records::Refusal;

use super::labels::Labels;
use super::reader::{LayerReader, items, seconds, texts, values};
use crate::config::List;
use crate::pattern::Purpose;
use crate::{
    Agent, Checkpoint, Config, Document, Layer, LoginPlace, Name, PathBases, PathPattern,
    ProjectAccess, Route, Sourced, Tool, Unlisted, schema,
};

impl Config {
    /// Adapts the paths of `local` to a worktree. That is the local layer of the project at `main`,
    /// and has been merged as one of the layers of the project at `worktree`.
    pub fn adapt_shared_layer(
        &mut self,
        local: &Document,
        main: &PathBases,
        worktree: &PathBases,
    ) -> Result<(), Refusal> {
        self.notes.push(format!(
            "the local layer of the main checkout, {}, holds here as it was last approved there",
            worktree.display_path(&main.root)
        ));
        // These are read again, for both checkouts, and so that what they name need not exist here.
        for patterns in [&mut self.agent.hide, &mut self.agent.protect, &mut self.agent.watch] {
            patterns.retain(|pattern| {
                let file = pattern.origin.file_and_line();
                file.is_none_or(|(path, _)| path.parent() != Some(&main.root))
            });
        }
        let labels = Labels::default();
        Restrictions::new(local, main, worktree, &labels).restrict_paths(&mut self.agent)
    }

    /// Adds the restrictions in `local`, which is the local layer of the project at `main`.
    /// `worktree` is the same directory in a worktree.
    pub fn add_restrictions(
        &mut self,
        local: &Document,
        main: &PathBases,
        worktree: &PathBases,
    ) -> Result<(), Refusal> {
        let labels = Labels::default();
        let restrictions = Restrictions::new(local, main, worktree, &labels);
        self.notes.push(format!(
            "the restrictions of the local layer in the main checkout, {}, hold here too",
            worktree.display_path(&main.root)
        ));

        restrictions.restrict_paths(&mut self.agent)?;
        restrictions.restrict_scalars(self);
        restrictions.restrict_network(self);
        restrictions.restrict_tools(self)?;
        restrictions.restrict_servers(self)
    }
}

/// The main checkout's local layer, with a reader for each root that its paths can start from.
struct Restrictions<'a> {
    file: &'a schema::File,
    main: LayerReader<'a>,
    worktree: LayerReader<'a>,
}

impl<'a> Restrictions<'a> {
    fn new(
        local: &'a Document,
        main: &'a PathBases,
        worktree: &'a PathBases,
        labels: &'a Labels,
    ) -> Self {
        Self {
            file: &local.file,
            main: LayerReader { document: local, bases: main, labels },
            worktree: LayerReader { document: local, bases: worktree, labels },
        }
    }

    fn restrict_paths(&self, agent: &mut Agent) -> Result<(), Refusal> {
        if let Some(table) = &self.file.agent
            && let Some(filesystem) = &table.filesystem
        {
            for (list, purpose, merged) in [
                (&filesystem.hide, Purpose::Hide, &mut agent.hide),
                (&filesystem.protect, Purpose::Protect, &mut agent.protect),
            ] {
                let in_worktree = self.worktree.patterns(list, purpose)?;
                let in_main = self.main.patterns(list, purpose)?;
                merged.extend(in_both_checkouts(in_worktree, in_main));
            }
            agent.watch.extend(self.worktree.patterns(&filesystem.watch, Purpose::Watch)?);
        }

        // In the main checkout, a secret's file is hidden because the secret is declared. Here
        // the declaration names another file or does not come along, so both are hidden by name.
        for (_, secret) in self.file.secrets.iter().flatten() {
            let Some(path) = &secret.path else { continue };
            for reader in [&self.worktree, &self.main] {
                let file = PathPattern::of_file(reader.path(path)?.value);
                agent.hide.push(reader.sourced(path, file));
            }
        }
        Ok(())
    }

    fn restrict_scalars(&self, config: &mut Config) {
        if let Some(agent) = &self.file.agent {
            if let Some(timeout) = &agent.timeout {
                let timeout = self.worktree.sourced(timeout, seconds(timeout.value));
                // Zero is no limit.
                let laxity = |limit: Duration| if limit.is_zero() { Duration::MAX } else { limit };
                tighten(&mut config.agent.timeout, timeout, Duration::ZERO, laxity);
            }
            if let Some(checkpoint) = &agent.checkpoint {
                let checkpoint = self.worktree.sourced(checkpoint, checkpoint.value);
                tighten(&mut config.agent.checkpoint, checkpoint, Checkpoint::Auto, Reverse);
            }
            if let Some(login) = &agent.login {
                let login = self.worktree.sourced(login, login.value);
                tighten(&mut config.agent.login, login, LoginPlace::Inside, identity);
            }
            if let Some(terminal) = &agent.terminal
                && let Some(filter) = &terminal.filter
            {
                let filter = self.worktree.sourced(filter, filter.value);
                tighten(&mut config.agent.terminal.filter, filter, true, std::ops::Not::not);
            }
        }
        if let Some(ssh) = &self.file.ssh
            && let Some(sign) = &ssh.sign
        {
            let sign = self.worktree.sourced(sign, sign.value);
            tighten(&mut config.ssh.sign, sign, false, std::convert::identity);
        }
        if let Some(network) = &self.file.network
            && let Some(unlisted) = &network.unlisted
        {
            let unlisted = self.worktree.sourced(unlisted, unlisted.value);
            let laxity = |mode| match mode {
                Unlisted::Deny => 0,
                Unlisted::Ask => 1,
                Unlisted::Allow => 2,
            };
            tighten(&mut config.network.unlisted, unlisted, Unlisted::Deny, laxity);
        }
    }

    fn restrict_network(&self, config: &mut Config) {
        let Some(network) = &self.file.network else { return };
        config.network.deny.extend(self.worktree.hosts(&network.deny));

        let mut hosts_with_rules = Vec::new();
        for table in items(&network.routes) {
            let lists = [&table.value.allow, &table.value.deny, &table.value.ask];
            if lists.into_iter().flat_map(items).next().is_some() {
                hosts_with_rules.push(&table.value.host.0);
            }
        }
        for table in items(&network.routes) {
            // A route with no rules still matters where it overrides a wildcard's `allow`.
            let host = &table.value.host.0;
            if !hosts_with_rules.iter().any(|other| other.overlaps(host)) {
                continue;
            }
            let route = Route {
                allow: texts(&table.value.allow),
                deny: texts(&table.value.deny),
                ask: texts(&table.value.ask),
                only_restricts: true,
                ..Route::new(host.clone(), None)
            };
            config.network.routes.push(self.worktree.sourced(table, route));
        }
    }

    /// Narrows each tool that the main checkout overrides. One that would still be wider than the
    /// main checkout's is left out.
    fn restrict_tools(&self, config: &mut Config) -> Result<(), Refusal> {
        for (name, in_main) in self.file.tools.iter().flatten() {
            let name = &name.value;
            let Some(Sourced { value: tool, origin }) = config.tools.get_mut(name) else {
                continue;
            };
            if origin.layer() == Layer::Local {
                continue;
            }

            let command = &tool.command;
            tool.deny_args.extend(self.worktree.wide_rules(&in_main.deny_args, name, command)?);
            let asked_in_main = self.worktree.wide_rules(&in_main.ask_args, name, command)?;
            // What `ask_args` matches needs no allow rule.
            let asks_for_more = !texts(&in_main.allow_args).is_empty()
                && !is_subset(&tool.ask_args, &asked_in_main);
            tool.ask_args.extend(asked_in_main);
            if tool.allow_args.is_empty() {
                tool.allow_args = texts(&in_main.allow_args);
            }
            if let Some(access) = in_main.project
                && (tool.project == ProjectAccess::Write || access == ProjectAccess::None)
            {
                tool.project = access;
            }

            if asks_for_more || !self.is_no_wider(tool, in_main)? {
                config.tools.remove(name);
                config.notes.push(left_out_note("tool", name));
            }
        }
        Ok(())
    }

    /// Whether `tool` is granted nothing that the main checkout's tool is not.
    fn is_no_wider(&self, tool: &Tool, in_main: &schema::Tool) -> Result<bool, Refusal> {
        let allow_args = texts(&in_main.allow_args);
        if !allow_args.is_empty() && !is_subset(&tool.allow_args, &allow_args) {
            return Ok(false);
        }
        if in_main.network.is_some() {
            let hosts = values(self.worktree.hosts(&in_main.network));
            if !tool.network.as_ref().is_some_and(|own| is_subset(own, &hosts)) {
                return Ok(false);
            }
        }
        let read = values(self.worktree.paths(&in_main.extra_read)?);
        if !is_subset(&tool.extra_read, &read) {
            return Ok(false);
        }
        let write = values(self.worktree.paths(&in_main.extra_write)?);
        if !is_subset(&tool.extra_write, &write) {
            return Ok(false);
        }
        // Routes are not compared, so a tool that has any on either side counts as wider.
        Ok(tool.routes.is_empty() && in_main.routes.is_none())
    }

    /// Leaves out each server that is wider than the one with which the main checkout replaces it.
    fn restrict_servers(&self, config: &mut Config) -> Result<(), Refusal> {
        for (name, in_main) in self.file.mcp.iter().flatten() {
            let name = &name.value;
            let Some(Sourced { value: server, origin }) = config.mcp.get(name) else { continue };
            let is_no_wider = is_subset(&server.read, &values(self.worktree.paths(&in_main.read)?))
                && is_subset(&server.write, &values(self.worktree.paths(&in_main.write)?))
                && is_subset(&server.network, &values(self.worktree.hosts(&in_main.network)))
                && server
                    .host_ports
                    .iter()
                    .flat_map(|range| range.ports())
                    .all(|port| items(&in_main.host_ports).any(|it| it.value.contains(port)));
            if origin.layer() != Layer::Local && !is_no_wider {
                config.mcp.remove(name);
                config.notes.push(left_out_note("MCP server", name));
            }
        }
        Ok(())
    }
}

/// Joins two readings of the same patterns: from the worktree's root, and from the main checkout's,
/// which a grant may make visible. A worktree lacks the other's untracked files, so nothing that
/// they name has to exist.
fn in_both_checkouts(
    in_worktree: List<PathPattern>,
    in_main: List<PathPattern>,
) -> List<PathPattern> {
    let mut patterns = Vec::new();
    for (own, main) in in_worktree.into_iter().zip(in_main) {
        let is_same = main.value.base() == own.value.base();
        patterns.push(Sourced { value: own.value.optional(), origin: own.origin });
        if is_same {
            continue;
        }

        // Searching all of the main checkout would double the time to start.
        let leaves_checkout = main.value.base().iter().any(|part| part == "..");
        let kept = if leaves_checkout { Some(main.value) } else { main.value.at_fixed_depth() };
        if let Some(pattern) = kept {
            patterns.push(Sourced { value: pattern.optional(), origin: main.origin });
        }
    }
    patterns
}

/// Replaces `merged` with the main checkout's value if that permits less, unless the worktree's own
/// local layer has set the key. `laxity` is greater for a value that permits more.
fn tighten<T: Copy, L: Ord>(
    merged: &mut Option<Sourced<T>>,
    in_main: Sourced<T>,
    default: T,
    laxity: impl Fn(T) -> L,
) {
    let is_set_locally =
        merged.as_ref().is_some_and(|merged| merged.origin.layer() == Layer::Local);
    let current = merged.as_ref().map_or(default, |merged| merged.value);
    if !is_set_locally && laxity(in_main.value) < laxity(current) {
        *merged = Some(in_main);
    }
}

fn is_subset<T: PartialEq>(items: &[T], of: &[T]) -> bool {
    items.iter().all(|item| of.contains(item))
}

fn left_out_note(kind: &str, name: &Name) -> String {
    format!(
        "the {kind} `{name}` is left out, because the main checkout's local layer replaces it with \
         a narrower one; to use that one, copy airlock.local.toml here"
    )
}

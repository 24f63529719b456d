//! Merges the `[agent]` table.

use records::Refusal;

use super::reader::{LayerReader, items, seconds};
use crate::pattern::Purpose;
use crate::schema::{self, Located};
use crate::{Agent, Terminal};

impl LayerReader<'_> {
    pub(super) fn merge_agent(
        &self,
        agent: &schema::Agent,
        merged: &mut Agent,
    ) -> Result<(), Refusal> {
        if let Some(timeout) = &agent.timeout {
            merged.timeout = Some(self.sourced(timeout, seconds(timeout.value)));
        }
        self.merge_scalar(&mut merged.checkpoint, &agent.checkpoint);
        self.merge_scalar(&mut merged.login, &agent.login);
        self.merge_scalar(&mut merged.paste_images, &agent.paste_images);
        self.merge_scalar(&mut merged.open_browser, &agent.open_browser);
        self.merge_scalar(&mut merged.ide, &agent.ide);
        self.merge_scalar(&mut merged.perf, &agent.perf);
        for name in items(&agent.passthrough_env) {
            merged.passthrough_env.push(self.document.sourced(name));
        }
        for (name, value) in agent.env.iter().flatten() {
            let value = self.env_value(name, value)?;
            merged.env.insert(name.value.clone(), self.sourced(name, value));
        }
        if let Some(terminal) = &agent.terminal {
            self.merge_terminal(terminal, &mut merged.terminal)?;
        }

        let Some(filesystem) = &agent.filesystem else { return Ok(()) };
        merged.read.extend(self.paths(&filesystem.read)?);
        merged.write.extend(self.paths(&filesystem.write)?);
        merged.hide.extend(self.patterns(&filesystem.hide, Purpose::Hide)?);
        merged.reveal.extend(self.patterns(&filesystem.reveal, Purpose::Loosen)?);
        merged.protect.extend(self.patterns(&filesystem.protect, Purpose::Protect)?);
        merged.watch.extend(self.patterns(&filesystem.watch, Purpose::Watch)?);
        merged.unwatch.extend(self.patterns(&filesystem.unwatch, Purpose::Loosen)?);
        Ok(())
    }

    fn merge_terminal(
        &self,
        terminal: &schema::AgentTerminal,
        merged: &mut Terminal,
    ) -> Result<(), Refusal> {
        self.refuse_in_repo_layer("filter", terminal.filter.as_ref())?;
        self.refuse_in_repo_layer("relay", terminal.relay.as_ref())?;
        self.refuse_in_repo_layer("pty", terminal.pty.as_ref())?;

        if let Some(relay @ Located { value: false, .. }) = &terminal.relay {
            let cause = "`relay = false` would let the agent type into your terminal";
            let remedy = "Remove it. To pass all output through as it is, set `filter = false`.";
            return Err(self.invalid(relay, cause, remedy));
        }
        if let Some(pty @ Located { value: false, .. }) = &terminal.pty {
            let cause = "`pty = false` cannot be enforced";
            let remedy = "Remove it. The terminals that the agent opens are its own, not yours.";
            return Err(self.invalid(pty, cause, remedy));
        }

        self.merge_scalar(&mut merged.filter, &terminal.filter);
        self.merge_scalar(&mut merged.relay, &terminal.relay);
        self.merge_scalar(&mut merged.pty, &terminal.pty);
        Ok(())
    }
}

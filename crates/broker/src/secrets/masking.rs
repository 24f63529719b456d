//! The redactor, as a filter for streams.

use std::sync::Arc;
use std::time::Duration;

use records::StreamFilter;
use secrets::{Masks, Redactor};

use super::vault::Vault;

/// Masks the vault's secrets in a stream. It asks the vault for them each time, so a secret that
/// is refreshed meanwhile is masked too.
pub(crate) struct MaskingFilter {
    vault: Arc<Vault>,
    masks_of: fn(&Vault) -> Arc<Masks>,
    redactor: Redactor,
}

impl MaskingFilter {
    pub(crate) fn new(vault: &Arc<Vault>, redactor: Redactor) -> Self {
        Self { vault: vault.clone(), masks_of: Vault::masks, redactor }
    }

    /// A filter for what servers send. It keeps the length, and masks the agent's login too.
    pub(crate) fn for_responses(vault: &Arc<Vault>) -> Self {
        Self { masks_of: Vault::masks_with_caught, ..Self::new(vault, Redactor::keeping_length()) }
    }
}

impl StreamFilter for MaskingFilter {
    fn push(&mut self, input: &[u8], output: &mut Vec<u8>) {
        self.redactor.push(&(self.masks_of)(&self.vault), input, output);
    }

    fn idle_timeout(&self) -> Option<Duration> {
        self.redactor.idle_timeout()
    }

    fn release(&mut self, output: &mut Vec<u8>) {
        self.redactor.release(&(self.masks_of)(&self.vault), output);
    }

    fn finish(&mut self, output: &mut Vec<u8>) {
        self.redactor.finish(&(self.masks_of)(&self.vault), output);
    }
}

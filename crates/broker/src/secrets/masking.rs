//! The redactor, as a filter for streams.

use std::sync::Arc;
use std::time::Duration;

use records::StreamFilter;
use secrets::Redactor;

use super::vault::Vault;

/// Masks the vault's secrets in a stream. It asks the vault for them each time, so a secret that
/// is refreshed meanwhile is masked too.
pub(crate) struct MaskingFilter {
    vault: Arc<Vault>,
    redactor: Redactor,
}

impl MaskingFilter {
    pub(crate) fn new(vault: &Arc<Vault>, redactor: Redactor) -> Self {
        Self { vault: vault.clone(), redactor }
    }
}

impl StreamFilter for MaskingFilter {
    fn push(&mut self, input: &[u8], output: &mut Vec<u8>) {
        self.redactor.push(&self.vault.masks(), input, output);
    }

    fn idle_timeout(&self) -> Option<Duration> {
        self.redactor.idle_timeout()
    }

    fn release(&mut self, output: &mut Vec<u8>) {
        self.redactor.release(&self.vault.masks(), output);
    }

    fn finish(&mut self, output: &mut Vec<u8>) {
        self.redactor.finish(&self.vault.masks(), output);
    }
}

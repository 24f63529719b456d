//! Plans `disable`: each wrapped entry goes back to how it was.

use config_layers::Name;
use host_context::HostContext;
use mcp_guard::ServerEntry;
use records::Refusal;

use super::plan::{EntryChange, WrapPlan};
use crate::client_files::{ClientFile, ClientFiles, ClientSelection};

impl WrapPlan {
    /// Plans to unwrap each wrapped entry. Grants and pins stay, for a later `enable`.
    pub fn disable(host: HostContext, selection: &ClientSelection) -> Result<Self, Refusal> {
        let ClientFiles { files, problems } = ClientFiles::read(&host, selection)?;
        let mut plan = Self::new(host, problems);
        for file in &files {
            for entry in &file.entries {
                plan.unwrap_entry(file, entry);
            }
        }
        Ok(plan)
    }

    fn unwrap_entry(&mut self, file: &ClientFile, entry: &ServerEntry) {
        let Ok(launch) = &entry.command else { return };
        let Some(wrapping) = &launch.wrapping else { return };

        // An entry that the user wrapped by hand has no record.
        let mut had_list = false;
        if let Ok(name) = Name::try_from(wrapping.name.clone())
            && let Some(mut record) = self.record(&name)
        {
            had_list =
                record.entry(&file.path, &entry.key_path).is_some_and(|known| known.had_list);
            record.remove_entry(&file.path, &entry.key_path);
            self.records.insert(name, record);
        }

        self.changes.push(EntryChange {
            client: file.client,
            file: file.path.clone(),
            place: entry.key_path.clone(),
            before: launch.clone(),
            wrapping: None,
            had_list,
            details: Vec::new(),
        });
    }
}

//! Landlock rules that repeat what the mounts allow, as a second line of defence.
//!
//! They still hold if the mounts are bypassed, as through an inherited descriptor. From ABI 9 they
//! are also what refuses a connection to a host's socket inside a grant.

use std::ffi::CString;

use landlock::{
    Access as _, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, RulesetStatus, Scope,
};
use rustix::io::{Errno, Result as SysResult};

use super::paths::{c_path, open_no_links};
use crate::landlock_abi::{LandlockAbi, summarize_rights};
use crate::layout::{Entry, FileKind, Layout};
use crate::policy::Access;
use crate::process::sys::errno::last_errno;
use crate::{Error, Policy};

#[derive(Debug, Clone)]
pub(super) struct LandlockRules {
    pub(super) abi: LandlockAbi,
    rules: Vec<Rule>,
}

/// Allows `rights` on a path of the new root, and on all that is beneath it.
#[derive(Debug, Clone)]
struct Rule {
    path: CString,
    rights: BitFlags<AccessFs>,
}

impl LandlockRules {
    pub(super) fn new(abi: LandlockAbi, layout: &Layout, policy: &Policy) -> Result<Self, Error> {
        // A rule on a directory holds for whatever is mounted beneath it later.
        let root_rights =
            if policy.allows_widening { abi.write_rights() } else { AccessFs::ReadDir.into() };
        let mut rules = vec![
            Rule { path: c"/".into(), rights: root_rights },
            Rule { path: c"/dev".into(), rights: abi.write_rights() },
            Rule { path: c"/proc".into(), rights: abi.write_rights() },
        ];
        for (path, entry) in &layout.entries {
            if let Some(rights) = rights_for(entry, abi) {
                rules.push(Rule { path: c_path(path)?, rights });
            }
        }
        Ok(Self { abi, rules })
    }

    /// Runs in the caller.
    pub(super) fn log(&self) {
        for Rule { path, rights } in &self.rules {
            tracing::debug!(?path, access = summarize_rights(*rights), "Landlock rule");
        }
    }

    /// Runs in init, inside the new root. Anything short of full enforcement is an error.
    pub(super) fn enforce(&self) -> SysResult<()> {
        // Only an errno can be sent to the caller.
        let to_errno = |_: RulesetError| last_errno();

        let mut ruleset = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(self.abi.all_rights())
            .map_err(to_errno)?;
        let scopes = Scope::from_all(self.abi.for_library());
        if !scopes.is_empty() {
            ruleset = ruleset.scope(scopes).map_err(to_errno)?;
        }

        let mut ruleset = ruleset.create().map_err(to_errno)?;
        for rule in &self.rules {
            let file = open_no_links(&rule.path)?;
            ruleset = ruleset.add_rule(PathBeneath::new(file, rule.rights)).map_err(to_errno)?;
        }

        match ruleset.restrict_self().map_err(to_errno)?.ruleset {
            RulesetStatus::FullyEnforced => Ok(()),
            _ => Err(Errno::OPNOTSUPP),
        }
    }
}

/// The rights for one entry, if it needs a rule.
fn rights_for(entry: &Entry, abi: LandlockAbi) -> Option<BitFlags<AccessFs>> {
    let (rights, kind) = match *entry {
        Entry::Host { access, kind } => (abi.rights_of(access), kind),
        Entry::Substitute { access, .. } => (abi.rights_of(access), FileKind::Directory),
        Entry::Temporary => (abi.rights_of(Access::Write), FileKind::Directory),
        Entry::Alias { is_socket: true, .. } => {
            (abi.read_rights() | AccessFs::ResolveUnix, FileKind::File)
        }
        Entry::Alias { .. } | Entry::File { .. } => (abi.read_rights(), FileKind::File),
        Entry::Link(_) | Entry::Hidden(_) => return None,
    };
    Some(match kind {
        FileKind::Directory => rights,
        FileKind::File => rights & abi.file_rights(),
    })
}

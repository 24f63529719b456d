//! Expands `hide` and `protect` patterns into the paths that exist now.

mod case;
mod walk;

use std::path::{Path, PathBuf};

use config_layers::{Config, IfMissing, PathBases, PathPattern, PatternScope};
use records::Refusal;
use store::real_path;

use self::case::Listings;
use self::walk::{Depth, Effect, Match, Rule, Walk};
use project::is_session_tmp;

/// The paths that a config's patterns name.
#[derive(Debug, Default)]
pub(super) struct Expanded {
    pub(super) hidden: Vec<PathBuf>,
    pub(super) protected: Vec<PathBuf>,
}

impl Expanded {
    fn add(&mut self, effect: Effect, path: PathBuf) {
        match effect {
            Effect::Hide => self.hidden.push(path),
            Effect::Protect => self.protected.push(path),
        }
    }
}

/// Searches the project, and the grants of the agent, tools and MCP servers, in one walk.
pub(super) fn expand(config: &Config, bases: &PathBases) -> Result<Expanded, Refusal> {
    let mut rules = Vec::new();
    for rule in &config.agent.hide {
        rules.push(Rule { pattern: &rule.value, effect: Effect::Hide });
    }
    for rule in &config.agent.protect {
        rules.push(Rule { pattern: &rule.value, effect: Effect::Protect });
    }
    if rules.is_empty() {
        return Ok(Expanded::default());
    }
    let mut granted = real_grants(config.all_grants(), bases);
    let writable = real_grants(config.write_grants(), bases);
    let mut matches = search(&rules, &granted, &writable)?;

    granted.extend(config.snapshots.values().map(|snapshot| real_path(&snapshot.value.path)));
    matches.retain(|found| !found.path.is_symlink() || leads_into_grant(&found.path, &granted));
    let mut has_matched = vec![false; rules.len()];
    let mut expanded = Expanded::default();
    for Match { path, effect, rule } in matches {
        if let Some(flag) = rule.and_then(|index| has_matched.get_mut(index)) {
            *flag = true;
        }
        expanded.add(effect, path);
    }

    for (Rule { pattern, effect }, has_matched) in rules.into_iter().zip(has_matched) {
        if pattern.max_depth() > 0 {
            continue;
        }
        // The sandbox refuses to start with a missing path to protect.
        let is_required = !has_matched && must_exist(pattern);
        if effect == Effect::Hide || is_required || pattern.base().exists() {
            expanded.add(effect, pattern.base().to_owned());
        }
    }
    for paths in [&mut expanded.hidden, &mut expanded.protected] {
        paths.sort();
        paths.dedup();
    }
    Ok(expanded)
}

/// The real paths of `grants` and of the project.
fn real_grants(mut grants: Vec<PathBuf>, bases: &PathBases) -> Vec<PathBuf> {
    grants.retain(|grant| !is_session_tmp(grant));
    grants.push(bases.root.clone());
    grants.iter().map(|grant| real_path(grant)).collect()
}

/// The paths that `rules` match. Hides apply in `granted`, and protections in `writable`.
fn search(
    rules: &[Rule<'_>],
    granted: &[PathBuf],
    writable: &[PathBuf],
) -> Result<Vec<Match>, Refusal> {
    let mut walk = Walk::default();
    let mut listings = Listings::default();
    let mut matches = Vec::new();
    for (index, &Rule { pattern, effect }) in rules.iter().enumerate() {
        let found = |path| Match { path, effect, rule: Some(index) };
        match pattern.scope() {
            PatternScope::NameInProject => walk.add(pattern.start(), effect, Depth::OWN_FILES),
            reach @ (PatternScope::NameInEveryGrant | PatternScope::EveryGrant) => {
                let depth = match reach {
                    PatternScope::EveryGrant => Depth::levels(usize::MAX),
                    _ => Depth::OWN_FILES,
                };
                for grant in if effect == Effect::Hide { granted } else { writable } {
                    if pattern.matches_path_or_ancestor(grant) {
                        matches.push(found(grant.clone()));
                    } else {
                        walk.add(grant, effect, depth);
                    }
                }
            }
            PatternScope::AsWritten => {
                for base in listings.spellings(pattern.start(), pattern.base()) {
                    match pattern.max_depth() {
                        0 => matches.push(found(base)),
                        levels => walk.add(&base, effect, Depth::levels(levels)),
                    }
                }
            }
        }
    }
    matches.extend(walk.run(rules)?);
    Ok(matches)
}

/// Whether a link leads into a grant. Only such a link counts as a match. Otherwise a project's
/// `ca.pem` could hide the system's certificates.
fn leads_into_grant(link: &Path, granted: &[PathBuf]) -> bool {
    let Ok(target) = link.canonicalize() else { return false };
    granted.iter().any(|grant| target.starts_with(grant) && target != *grant)
}

/// Whether a `protect` pattern that matches nothing is a mistake, and must refuse the launch.
fn must_exist(pattern: &PathPattern) -> bool {
    match pattern.if_missing() {
        IfMissing::Refuse => true,
        IfMissing::Ignore => false,
        IfMissing::RefuseUnlessAbsolute(absolute) => {
            let top: PathBuf = absolute.components().take(2).collect();
            // `/Volumes/data` may be meant for another machine, and `/.github/workflows` is not.
            let is_dotted =
                top.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            !top.exists() && (is_dotted || pattern.base().parent().is_some_and(Path::is_dir))
        }
    }
}

//! Reads a pattern as its author meant it. Most authors write what they would in `.gitignore`.

use std::path::Path;
use std::sync::OnceLock;

use super::{IfMissing, PathPattern, PatternScope, build_glob, mistakes};
use crate::paths::{PathError, RelativePaths};
use crate::{Layer, PathBases};

/// The remedy for a glob that does not parse.
const GLOB_SYNTAX: &str =
    "`*` and `?` match within a name, `**` any depth; `[ab]` and `{a,b}` give choices.";

/// No program could start with one of these hidden.
const NEEDED_BY_PROGRAMS: &[&str] = &["/bin", "/lib", "/usr"];

/// What a pattern is for. One that restricts is read widely, and one that loosens narrowly.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Hide,
    Protect,
    Watch,
    /// `reveal` and `unwatch`.
    Loosen,
}

/// Each pattern that `text` stands for. A leading `/` gives two: the absolute path, and the same
/// from the top of the project.
pub(crate) fn read(
    text: &str,
    purpose: Purpose,
    layer: Layer,
    bases: &PathBases,
) -> Result<Vec<PathPattern>, PathError> {
    // `/**/name` is read as `**/name`. From the top of the file system, it would search the whole
    // host.
    let text = match text.strip_prefix('/') {
        Some(rest) if rest.starts_with("**/") => rest,
        _ => text,
    };
    let (start, rest) = bases.split(text, RelativePaths::FromRoot)?;
    mistakes::check(text)?;

    let is_relative = !text.starts_with(['/', '~']);
    if is_relative && layer == Layer::Global {
        return Ok(vec![relative_in_global_layer(text, purpose, start)?]);
    }
    if is_relative {
        return Ok(vec![relative(text, purpose, start)?]);
    }

    let absolute = parse(text, start, rest, purpose)?;
    if purpose == Purpose::Hide && absolute.max_depth() == 0 {
        check_hides_nothing_needed(text, &absolute.base, &bases.root)?;
    }
    let is_in_home = bases.home.parent().is_some() && absolute.base.starts_with(&bases.home);
    if text.starts_with('~') || is_in_home || absolute.to_path().parent().is_none() {
        return Ok(vec![absolute]);
    }

    let mut in_project = parse(text, &bases.root, rest, purpose)?;
    if layer == Layer::Global {
        in_project.if_missing = IfMissing::Ignore;
    } else if in_project.if_missing == IfMissing::Refuse {
        in_project.if_missing = IfMissing::RefuseUnlessAbsolute(absolute.base.clone());
    }
    Ok(vec![absolute, in_project])
}

/// Refuses to hide a directory that the sandbox cannot do without. In `.gitignore`, `/lib` and
/// `/var` are the project's, but here the host's directory would be hidden too.
fn check_hides_nothing_needed(text: &str, path: &Path, root: &Path) -> Result<(), PathError> {
    let is_at_top = text.starts_with('/') && path.parent() == Some(Path::new("/"));
    let loss = if NEEDED_BY_PROGRAMS.iter().any(|needed| path == Path::new(needed)) {
        "the system's own, which every program needs"
    } else if is_at_top && root.starts_with(path) && root != path {
        "the host's own, and the whole project with it"
    } else {
        return Ok(());
    };
    Err(PathError::new(
        text,
        &format!("would hide {loss}"),
        format!("For the one at the top of the project, write \".{text}\"."),
    ))
}

/// Refuses what is not a glob at all.
pub(crate) fn check_glob(text: &str, bases: &PathBases) -> Result<(), PathError> {
    let (start, rest) = bases.split(text, RelativePaths::FromRoot)?;
    parse(text, start, rest, Purpose::Loosen)?;
    Ok(())
}

/// Reads a relative pattern of the global layer. That serves every project, so nothing that it
/// names has to exist in this one.
fn relative_in_global_layer(
    text: &str,
    purpose: Purpose,
    root: &Path,
) -> Result<PathPattern, PathError> {
    let name = text.trim_end_matches('/');
    let is_bare = !name.contains('/');
    if name.split('/').any(|part| part == "..") {
        return Err(PathError::new(
            text,
            "leaves the project, and the global layer serves every project",
            "Start it with `/` or `~/`.",
        ));
    }
    // `.ssh/id_rsa` may be meant from the home directory, and `conf/key` from each project.
    if !(is_bare || text.starts_with("./") || text.starts_with("**/")) {
        return Err(PathError::new(
            text,
            "is relative, and the global layer does not say to what",
            format!(
                "Write \"**/{text}\" for any depth, \"./{text}\" for the top of each project, \
                 or \"~/{text}\" for your home."
            ),
        ));
    }

    let mut pattern = relative(text, purpose, root)?.optional();
    if is_bare && matches!(purpose, Purpose::Hide | Purpose::Protect) {
        if pattern.reach == PatternScope::NameInProject {
            pattern.reach = PatternScope::NameInEveryGrant;
        } else if pattern.glob.is_some() {
            pattern = relative(&format!("**/{name}"), purpose, root)?;
        }
    }
    Ok(pattern)
}

/// Reads a pattern that is relative to the project. As in `.gitignore`, one that restricts applies
/// at any depth if it has no slash.
fn relative(text: &str, purpose: Purpose, root: &Path) -> Result<PathPattern, PathError> {
    let mut pattern = parse(text, root, text, purpose)?;
    // `*` and `**/*` already cover all of the project, and are not meant for anything else.
    let names_everything = text.chars().all(|character| matches!(character, '*' | '/'));
    if purpose == Purpose::Loosen || names_everything {
        return Ok(pattern);
    }
    let name = text.trim_end_matches('/');
    let is_bare = !name.contains('/') && !matches!(name, "." | "..");
    if is_bare && pattern.glob.is_some() {
        return parse(text, root, &format!("**/{name}"), purpose);
    }
    if purpose != Purpose::Watch {
        if is_bare {
            pattern.reach = PatternScope::NameInProject;
        } else if text.starts_with("**/") {
            pattern.reach = PatternScope::EveryGrant;
        }
    }
    Ok(pattern)
}

/// The pattern `rest`, beneath `start`. `text` is for messages.
fn parse(text: &str, start: &Path, rest: &str, purpose: Purpose) -> Result<PathPattern, PathError> {
    let unusable = |problem: &str| {
        PathError::new(text, &format!("is not a usable glob: {problem}"), GLOB_SYNTAX)
    };
    let parts: Vec<&str> = rest.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    let fixed_count = parts.iter().take_while(|part| !has_wildcard(part)).count();
    let (fixed, varying) = parts.split_at(fixed_count);
    if varying.contains(&"..") || text.starts_with('!') {
        return Err(unusable("it has a `!` at the start, or a `..` after a wildcard"));
    }

    let mut glob = None;
    if !varying.is_empty() {
        let built = build_glob(&varying.join("/"));
        glob = Some(built.map_err(|error| unusable(&error.kind().to_string()))?);
    }

    // `ci/**` is matched as the directory `ci`. Covering its entries one by one would leave out
    // whatever is put there later.
    let mut wildcards = varying;
    if let [directory @ .., name, "**"] | [directory @ .., name, "**", "*"] = &*parts
        && purpose != Purpose::Loosen
        && !has_wildcard(name)
    {
        wildcards = parts.get(fixed_count..=directory.len()).unwrap_or_default();
    }
    let wildcards = if wildcards.is_empty() { None } else { Some(wildcards.join("/")) };

    let mut base = start.to_owned();
    base.extend(fixed);
    Ok(PathPattern {
        start: start.to_owned(),
        base,
        if_missing: if glob.is_some() { IfMissing::Ignore } else { IfMissing::Refuse },
        glob,
        wildcards,
        reach: PatternScope::AsWritten,
        ignores_case: purpose != Purpose::Loosen,
        matcher: OnceLock::new(),
    })
}

fn has_wildcard(part: &str) -> bool {
    part.contains(['*', '?', '[', '{', '\\'])
}

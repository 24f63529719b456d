//! Tells whether a link stays in its tree, from the manifest alone.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

/// The kernel gives up after this many links, so a longer chain leads nowhere.
const MAX_HOPS: usize = 40;

/// Whether following `link` ever steps outside the tree. `links` has the target of every link in it.
///
/// An absolute link always does, even one into the source: from the copy it would lead to the original.
pub(crate) fn leaves_tree(link: &Path, links: &BTreeMap<&Path, &Path>) -> bool {
    let mut resolved = PathBuf::new();
    // The components that are left to resolve, with the next one last.
    let mut remaining: Vec<_> = link.components().rev().collect();
    let mut hops = 0;
    while hops <= MAX_HOPS
        && let Some(component) = remaining.pop()
    {
        match component {
            Component::CurDir => {}
            Component::RootDir | Component::Prefix(_) => return true,
            Component::ParentDir => {
                let was_at_top = !resolved.pop();
                if was_at_top {
                    return true;
                }
            }
            Component::Normal(name) => {
                resolved.push(name);
                if let Some(target) = links.get(resolved.as_path()) {
                    resolved.pop();
                    remaining.extend(target.components().rev());
                    hops += 1;
                }
            }
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_is_followed_through_the_others() {
        let cases = [
            ("a/sibling", "../b/file", false),
            ("a/dangling", "nothing/here", false),
            ("a/top", "..", false),
            ("loop", "loop", false),
            ("absolute", "/etc", true),
            ("a/up", "../..", true),
            ("back-in", "../tree/file", true),
            ("looks-harmless", "a/top/..", true),
            ("second-hand", "absolute/passwd", true),
        ];
        let links = cases.map(|(link, target, _)| (Path::new(link), Path::new(target))).into();
        for (link, _, expected) in cases {
            assert_eq!(leaves_tree(link.as_ref(), &links), expected, "{link}");
        }
    }
}

//! `FETCH_HEAD`, in which git lists what it last fetched.

use crate::ObjectId;

/// One ref that was fetched.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fetched {
    /// What the remote had there.
    pub id: ObjectId,
    /// Whether `git pull` merges it: it is the current branch's upstream, or was asked for by name.
    pub is_for_merge: bool,
    /// The remote's URL, without its account and its `.git`.
    pub url: String,
    /// The full name of the remote's branch, if it is one.
    pub branch: Option<String>,
}

/// Parses the text of a `FETCH_HEAD`. Lines that are not whole are left out.
pub fn parse_fetch_head(bytes: &[u8]) -> Vec<Fetched> {
    String::from_utf8_lossy(bytes).split_inclusive('\n').filter_map(parse_line).collect()
}

/// A line is `ID<tab>[not-for-merge]<tab>[branch 'NAME' of ]URL`.
fn parse_line(line: &str) -> Option<Fetched> {
    let mut fields = line.strip_suffix('\n')?.splitn(3, '\t');
    let id = ObjectId::parse(fields.next()?)?;
    let is_for_merge = fields.next()?.is_empty();
    let description = fields.next()?;
    let (what, url) = description.split_once("' of ").unwrap_or(("", description));
    let branch = what.strip_prefix("branch '").map(|name| format!("refs/heads/{name}"));
    Some(Fetched { id, is_for_merge, url: url.to_owned(), branch })
}

//! The formats of git's objects and refs. Pure.

use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256};

/// What git would store of a file that it checked out with CRLF, if every line ends so.
pub(super) fn with_unix_line_ends(bytes: &[u8]) -> Option<Vec<u8>> {
    let lines =
        bytes.split_inclusive(|&byte| byte == b'\n').map(|line| match line.strip_suffix(b"\n") {
            Some(line) => Some([line.strip_suffix(b"\r")?, b"\n"].concat()),
            None => Some(line.into()),
        });
    lines.collect::<Option<Vec<_>>>().map(|lines| lines.concat())
}

/// The mode and id of `name` in a tree.
pub(super) fn find(mut tree: &[u8], name: &[u8], id_size: usize) -> Option<(u32, String)> {
    loop {
        let head = tree.split_off(..=tree.iter().position(|&byte| byte == 0)?)?;
        let (id, space) = (tree.split_off(..id_size)?, head.iter().position(|&byte| byte == b' ')?);
        if head.get(space + 1..head.len() - 1)? == name {
            return Some((
                u32::from_str_radix(str::from_utf8(head.get(..space)?).ok()?, 8).ok()?,
                hex::encode(id),
            ));
        }
    }
}

/// The id that `text` starts with.
pub(super) fn object_id(text: &str) -> Option<String> {
    let id = text.split_whitespace().next()?;
    ([40, 64].contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .then(|| id.into())
}

/// What the ref called `name` stands for in the file `packed-refs`.
pub(super) fn packed_ref(file: &[u8], name: &str) -> Option<String> {
    let text = String::from_utf8_lossy(file);
    text.lines().find(|line| line.split(' ').nth(1) == Some(name)).and_then(object_id)
}

/// The ids on those lines of a commit's or a tag's header that start with `name`.
pub(super) fn header_ids(object: &[u8], name: &str) -> Vec<String> {
    let text = String::from_utf8_lossy(object);
    let header = text.lines().take_while(|line| !line.is_empty());
    header.filter_map(|line| object_id(line.strip_prefix(name)?)).collect()
}

pub(super) fn id_of(kind: &str, bytes: &[u8], length: usize) -> String {
    let mut digest = Context::new(if length == 64 { &SHA256 } else { &SHA1_FOR_LEGACY_USE_ONLY });
    digest.update(format!("{kind} {}\0", bytes.len()).as_bytes());
    digest.update(bytes);
    hex::encode(digest.finish())
}

//! Reads the list of refs at the start of the body of a `git push`. See `gitprotocol-pack(5)`.

/// It ends the list. Alone, it is the body with which git tries the connection before a large push.
pub(crate) const FLUSH: &[u8] = b"0000";
/// How many bytes of commands are listed. That is about two thousand refs.
const MAX_LISTED: usize = 256 << 10;

/// The commands at the start of `body`, each as `OLD NEW REF`, and the pack that follows them. It is
/// `None` if the body starts with anything else, or with too many.
pub(super) fn split(body: &[u8]) -> Option<(Vec<&[u8]>, &[u8])> {
    let mut commands = Vec::new();
    let mut rest = body;
    while let Some((length, after)) = rest.split_at_checked(FLUSH.len()) {
        if length == FLUSH {
            rest = after;
            // A second list may follow, with the push's options.
            if rest.is_empty() || rest.starts_with(b"PACK") {
                return (!commands.is_empty()).then_some((commands, rest));
            }
            continue;
        }
        let length = usize::from_str_radix(str::from_utf8(length).ok()?, 16).ok()?;
        let (command, after) = after.split_at_checked(length.checked_sub(FLUSH.len())?)?;
        commands.push(command.strip_suffix(b"\n").unwrap_or(command));
        rest = after;
        if body.len() - rest.len() > MAX_LISTED {
            break;
        }
    }
    None
}

#[test]
fn each_command_is_found_and_nothing_else_is_taken_for_one() {
    let (commands, pack) = split(b"0007a\0b0006c\n00000005o0000PACK\xff").unwrap();
    assert_eq!((commands, pack), (vec![&b"a\0b"[..], b"c", b"o"], &b"PACK\xff"[..]));
    for other in [&b"0000"[..], b"0002", b"0009a", b"0005a0000junk", b"text", b""] {
        assert_eq!(split(other), None);
    }
}

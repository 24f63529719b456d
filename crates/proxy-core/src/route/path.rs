//! Request paths, and patterns for them.

use percent_encoding::percent_decode_str;

/// Bytes that some servers give a meaning in a decoded segment. They would end the segment or the
/// path, `;` starts parameters, and `%` would be decoded a second time.
const AMBIGUOUS_BYTES: &[u8] = b"/\\;%?#";

/// Whether upper and lower case count as different.
#[derive(Debug, Clone, Copy)]
pub enum Case {
    /// They are different.
    Exact,
    /// They are the same.
    Ignored,
}

/// The decoded segments of `path`, or `None` if servers would disagree about what they are. One
/// trailing `/` is ignored.
pub fn path_segments(path: &str) -> Option<Vec<Vec<u8>>> {
    let rest = path.strip_prefix('/')?;
    if rest.is_empty() {
        return Some(Vec::new());
    }
    let rest = rest.strip_suffix('/').unwrap_or(rest);
    rest.split('/').map(decode_segment).collect()
}

/// Each way in which a server may read `path`, or `None` if there are more than these. An encoded
/// slash, as in npm's `@scope%2fname`, either ends its segment or is part of it.
pub(super) fn path_readings(path: &str) -> Option<Vec<Vec<Vec<u8>>>> {
    let with_slashes = |text: &str| text.replace("%2f", "/").replace("%2F", "/");
    let split = path_segments(&with_slashes(path))?;
    if with_slashes(path) == path {
        return Some(vec![split]);
    }
    let segments = path.split('/').filter(|segment| !segment.is_empty());
    let kept = segments.map(|segment| percent_decode_str(segment).collect()).collect();
    Some(vec![split, kept])
}

fn decode_segment(segment: &str) -> Option<Vec<u8>> {
    let decoded: Vec<u8> = percent_decode_str(segment).collect();
    let has_ambiguous_byte =
        decoded.iter().any(|byte| byte.is_ascii_control() || AMBIGUOUS_BYTES.contains(byte));
    // Servers drop empty segments, resolve `.` and `..`, and on Windows trim dots and spaces.
    let may_be_normalised = decoded.last().is_none_or(|last| b". ".contains(last));
    if has_ambiguous_byte || may_be_normalised || str::from_utf8(&decoded).is_err() {
        return None;
    }
    Some(decoded)
}

/// Whether a path's `segments` match `pattern`. In that, `*` is any text within a segment, and `**`
/// is any number of segments.
pub fn path_matches(pattern: &str, segments: &[Vec<u8>], case: Case) -> bool {
    // `can_match[n]` says whether the pattern so far can match exactly the first `n` segments.
    let mut can_match: Vec<bool> = (0..=segments.len()).map(|count| count == 0).collect();

    for part in pattern.split('/').filter(|part| !part.is_empty()) {
        if part == "**" {
            // From the shortest match so far, it can go on to every longer one.
            for longer in can_match.iter_mut().skip_while(|matched| !**matched) {
                *longer = true;
            }
        } else {
            // Any other part takes exactly one more segment.
            let part = percent_decode_str(part).decode_utf8_lossy();
            let mut next = Vec::with_capacity(can_match.len());
            next.push(false);
            for (&matched, segment) in can_match.iter().zip(segments) {
                next.push(matched && segment_matches(&part, segment, case));
            }
            can_match = next;
        }
    }
    can_match.last() == Some(&true)
}

fn segment_matches(part: &str, segment: &[u8], case: Case) -> bool {
    match case {
        Case::Exact => records::wildcard_matches(part, segment),
        Case::Ignored => {
            let lowered = String::from_utf8_lossy(segment).to_lowercase();
            records::wildcard_matches(&part.to_lowercase(), lowered.as_bytes())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_keep_to_their_segments() {
        let fits =
            |pattern, path| path_matches(pattern, &path_segments(path).unwrap(), Case::Exact);
        for (pattern, path) in [
            ("/**", "/"),
            ("/a/*", "/a/b/"),
            ("/a/**", "/a"),
            ("/**/c", "/a/b/c"),
            ("/*.json", "/%61.json"),
        ] {
            assert!(fits(pattern, path), "{pattern} {path}");
        }
        for (pattern, path) in
            [("/", "/a"), ("/a/*", "/a"), ("/a/*", "/a/b/c"), ("/a/**", "/ab"), ("/**/c", "/c/d")]
        {
            assert!(!fits(pattern, path), "{pattern} {path}");
        }
    }

    #[test]
    fn a_path_with_two_readings_has_none() {
        for path in [
            "*",
            "//",
            "/a//b",
            "/a/../b",
            "/./a",
            "/%2e%2E/a",
            "/a%2fb",
            "/a\\b",
            "/a;x/b",
            "/%252f",
            "/a%00",
            "/a.",
            "/%c0%af",
        ] {
            assert_eq!(path_segments(path), None, "{path}");
        }
    }
}

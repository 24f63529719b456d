//! Lays out a request for the user.
//!
//! Airlock's own words start at the margin. Whatever the sandbox has chosen is behind a bar, and is
//! broken into lines here, so that the terminal never wraps any of it to the margin.

use broker::{BodyPreview, PendingRequest, RequestKind};

const BAR: &str = "  | ";
/// Marks a line that goes on from the one above.
const BAR_CONTINUED: &str = "  + ";
/// The widest that a line gets, and the narrowest that it is made for.
const MAX_COLUMNS: usize = 80;
const MIN_COLUMNS: usize = 16;

pub(crate) fn describe(request: &PendingRequest) -> Vec<String> {
    let size = [rustix::stdio::stdout(), rustix::stdio::stderr()]
        .into_iter()
        .find_map(|fd| rustix::termios::tcgetwinsize(fd).ok());
    let columns = size.map(|size| usize::from(size.ws_col)).filter(|columns| *columns > 0);
    lay_out(request, columns.map(|columns| columns.clamp(MIN_COLUMNS, MAX_COLUMNS)))
}

/// With no `columns`, the text is not for a terminal, and its lines are left whole.
fn lay_out(request: &PendingRequest, columns: Option<usize>) -> Vec<String> {
    let PendingRequest { id, root, kind, .. } = request;
    let mut lines = vec![format!("{id}  The agent in {root} asks to {}:", kind.action())];
    for text in [&request.subject].into_iter().chain(&request.details) {
        lines.extend(quote(text, columns));
    }
    if let Some(BodyPreview { size, sha256, lines: start, bytes_not_shown, .. }) = &request.body {
        let name = if *kind == RequestKind::Call { "input" } else { "body" };
        lines.push(format!("Its {name} has {size} bytes, with the SHA-256 {sha256}:"));
        lines.extend(start.iter().flat_map(|line| quote(line, columns)));
        if *bytes_not_shown > 0 {
            lines.push(format!("{bytes_not_shown} more follow: `airlock pending --body {id}`"));
        }
    }
    if let Some(reason) = &request.reason {
        lines.push("Its reason, in its own words:".into());
        lines.extend(quote(reason, columns));
    }
    lines.extend(request.warnings.iter().map(|warning| format!("Note: {warning}")));
    lines
}

fn quote(text: &str, columns: Option<usize>) -> Vec<String> {
    let mut lines = Vec::new();
    let mut line = BAR.to_owned();
    let mut width = BAR.len();
    for character in text.chars() {
        // Any other character may be a wide one.
        let its_width = if character.is_ascii() { 1 } else { 2 };
        if columns.is_some_and(|columns| width + its_width >= columns) {
            lines.push(std::mem::replace(&mut line, BAR_CONTINUED.to_owned()));
            width = BAR_CONTINUED.len();
        }
        line.push(character);
        width += its_width;
    }
    lines.push(line);
    lines
}

#[test]
fn no_quoted_text_reaches_the_margin() {
    assert_eq!(quote("abcdefg語語h", Some(10)), ["  | abcde", "  + fg語", "  + 語h"]);
    assert_eq!(quote("abcdefg", None), ["  | abcdefg"]);
}

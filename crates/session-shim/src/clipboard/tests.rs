//! Each case is tried in pieces of every size.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use records::StreamFilter;

use super::{OutputFilter, ReplyFilter};

fn filtered(input: &[u8], piece: usize) -> Vec<u8> {
    let mut filter = OutputFilter::default();
    let mut output = Vec::new();
    for piece in input.chunks(piece) {
        filter.push(piece, &mut output);
    }
    filter.finish(&mut output);
    output
}

#[track_caller]
fn assert_becomes(input: impl AsRef<[u8]>, expected: impl AsRef<[u8]>) {
    let input = [b"<", input.as_ref(), b">"].concat();
    let expected = [b"<", expected.as_ref(), b">"].concat().escape_ascii().to_string();
    for piece in 1..=input.len() {
        let output = filtered(&input, piece).escape_ascii().to_string();
        assert_eq!(output, expected, "from {}", input.escape_ascii());
    }
}

#[test]
fn a_read_is_dropped_in_every_spelling() {
    let reads: &[&[u8]] = &[
        b"\x1b]52;c;?\x07",
        b"\x1b]52;;?\x1b\\",
        b"\x1b]52;pc;?\x9c",
        b"\x9d52;c;?\x9c",
        b"\xc2\x9d52;c;?\xc2\x9c",
        b"\x1b]0052;c;?\x07",
        b"\x1b\0]5\r\n2;c;\n?\x07",
        b"\x1b]52;c;?;more\x07",
        b"\x1b]52;c;?\x18",
        b"\x1b]5522;type=read;Lg==\x1b\\",
        b"\x1b[?5522h",
        b"\x1bPtmux;\x1b\x1b]52;c;?\x07\x1b\\",
        b"\x1bPtmux;\x1b\x1b]52;c;?\x1b\x1b\\\x1b\\",
        b"\x1bPtmux;\x1b\x1bPtmux;\x1b\x1b\x1b\x1b]52;c;?\x07\x1b\x1b\\\x1b\\",
        b"\x1bP\x1b]52;c;?\x07\x1b\\",
        b"\x1bP\x1b]52;c;\x1b\\\x1bP?\x07\x1b\\",
        b"\x1bP\x1b]52;c;?\x1b\\",
        b"\x1bP1000p%begin 1 1 0\n%end 1 1 0\n\x1b\\",
        b"\x901000p\x9c",
        b"\x1bP@kitty-cmd{}\x1b\\",
        b"\x1b]1337;CopyToClipboard=\x07",
    ];
    for read in reads {
        assert_becomes(read, "");
    }
}

#[test]
fn pieces_do_not_join_into_a_read() {
    assert_becomes("\x1b]5\x1b]52;c;?\x072;c;?\x07", "2;c;?\x07");
    assert_becomes("\x1b\x1b]52;c;?\x07]52;c;?\x07", "]52;c;?\x07");
    assert_becomes(b"\x1b\x9d52;c;?\x07]52;c;?\x07", "]52;c;?\x07");
    assert_becomes("\x1bP\x1b]5\x1b\\\x1bP2;c;?\x07\x1b\\", "\x1bP2;c;?\x07\x1b\\");
    assert_becomes("\x1bP\x1b\x1b\\\x1bP]52;c;?\x07\x1b\\", "\x1bP\x1b\x1b\\");
    assert_becomes("\x1b]52;c;?\x1b[1m", "\x1b[1m");
}

#[test]
fn a_write_loses_line_breaks_and_control_characters() {
    let dirty = STANDARD.encode("ls\r\n\x1b[201~\tcafé\u{9b}\u{2028}\n");
    let clean = STANDARD.encode("ls[201~café");
    for form in [
        "\x1b]52;c;TEXT\x07",
        "\x1b]52;;TEXT\x1b\\",
        "\x1b]1337;Copy=:TEXT\x07",
        "\x1bPtmux;\x1b\x1b]52;c;TEXT\x07\x1b\\",
        "\x1bPtmux;\x1b\x1b]52;c;TEXT\x1b\x1b\\\x1b\\",
        "\x1bP\x1b]52;c;TEXT\x07\x1b\\",
    ] {
        assert_becomes(form.replace("TEXT", &dirty), form.replace("TEXT", &clean));
        assert_becomes(form.replace("TEXT", &clean), form.replace("TEXT", &clean));
    }
    // As `base64` wraps it, and as it is cut up for screen.
    assert_becomes("\x1b]52;c;YQpi\nCmM=\n\x07", "\x1b]52;c;YWJj\x07");
    assert_becomes("\x1bP\x1b]52;c;YQpi\x1b\\\x1bPCmM=\x07\x1b\\", "\x1bP\x1b]52;c;YWJj\x07\x1b\\");
}

#[test]
fn all_else_passes_unchanged() {
    let every_byte: Vec<u8> = (0..=255).collect();
    assert_becomes(&every_byte, &every_byte);
    for text in [
        "\x1b[1;31mred\x1b[0m\x1b[?25l\x1b[?2004h\x1b[6n\x1b7\x1b(B",
        "\x1b]0;title\x07\x1b]11;?\x1b\\\x1b]5;0;?\x07\x1b]104\x07",
        "\x1b]8;;https://example.com/52;c;?\x1b\\link\x1b]8;;\x1b\\",
        "\x1b]1337;File=inline=1:AAAA\x07\x1b_Gf=100;AAAA\x1b\\",
        "\x1bP0;1;0q#0~~\x1b\\\x1bP+q544e\x1b\\\x1bP$qm\x1b\\",
        "\x1bPtmux;\x1b\x1b]9;done\x07\x1b\\\x1bP\x1b]11;?\x07\x1b\\",
        // The last byte of the closing quote is that of a C1 OSC.
        "“quoted”52;c;? 😝52;c;? £ ]52;c;?",
    ] {
        assert_becomes(text, text);
    }
    assert_eq!(filtered(b"cut \x1b[", 1), b"cut \x1b[");
}

#[test]
fn a_prompt_is_not_held_back() {
    for prompt in ["$ ", "\x1b[0m", "\x1b]0;unfinished title", "£", "”", "\x1b[?25h"] {
        let mut output = Vec::new();
        OutputFilter::default().push(prompt.as_bytes(), &mut output);
        assert_eq!(output, prompt.as_bytes());
    }
}

#[test]
fn what_is_too_long_to_hold_is_dropped() {
    let write = format!("\x1b]52;c;{}\x07after", "YWJj".repeat(1 << 20));
    assert_eq!(filtered(write.as_bytes(), 4096), b"after");
    let padded = format!("\x1b]{}52;c;?\x07after", "0".repeat(10_000));
    assert_eq!(filtered(padded.as_bytes(), 4096), b"after");
}

#[test]
fn an_answer_is_emptied_and_keys_are_not_delayed() {
    let mut filter = ReplyFilter::default();
    let mut output = Vec::new();
    filter.push(b"\x1b", &mut output);
    assert_eq!(output, b"\x1b");
    for key in b"]52;c;YWJj\x07ls\x1b]5522;type=read;YWJj\x1b\\\x1b]11;rgb:0/0/0\x07" {
        filter.push(&[*key], &mut output);
    }
    assert_eq!(output, b"\x1b]52;\x07ls\x1b]5522;\x1b\\\x1b]11;rgb:0/0/0\x07");
}

//! The text edits that wrap a server's entry, and those that undo them exactly. It does no I/O.
//!
//! Wrapping moves the literal of the server's program into the arguments, and unwrapping moves it
//! back. So nothing that the user wrote is ever re-encoded.

use super::outline::Outline;
use super::tree::{Format, Node, Span};

/// What unwrapping does with a list of arguments that it leaves empty.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EmptyArgs {
    /// Keep it, because the entry had one before it was wrapped.
    Keep,
    /// Remove it, because wrapping added it.
    Remove,
}

/// Text to put in place of a span.
pub(super) struct Edit {
    span: Span,
    text: String,
}

impl Edit {
    fn insert(offset: usize, text: String) -> Self {
        Self { span: offset..offset, text }
    }
}

/// The nodes of an entry that say which command it starts.
pub(super) struct CommandNodes<'a> {
    /// The table that has the other two.
    pub(super) table: &'a Node,
    /// It is `None` where the program is the first item of `args`.
    program: Option<&'a Node>,
    pub(super) args: Option<&'a Node>,
}

impl<'a> CommandNodes<'a> {
    /// Returns `None` if `entry` has no command.
    pub(super) fn of(entry: &'a Node) -> Option<Self> {
        let command = entry.get("command")?;
        Some(if let Some(path) = command.get("path") {
            // Zed's earlier form is `"command": { "path": ..., "args": [...] }`.
            Self { table: command, program: Some(path), args: command.get("args") }
        } else if command.as_array().is_some() {
            Self { table: entry, program: None, args: Some(command) }
        } else {
            Self { table: entry, program: Some(command), args: entry.get("args") }
        })
    }

    /// The program and its arguments, if they are all strings.
    pub(super) fn argv(&self) -> Option<Vec<String>> {
        let args = match self.args {
            Some(args) => args.as_array()?,
            None => &[],
        };
        self.program.into_iter().chain(args).map(|node| node.as_str().map(str::to_owned)).collect()
    }

    /// The edits to `text` that put `prefix`, a program and its arguments, before the command.
    pub(super) fn wrap(&self, text: &str, format: Format, prefix: &[String]) -> Option<Vec<Edit>> {
        let mut literals: Vec<_> = prefix.iter().map(|word| format.quote(word)).collect();
        let mut edits = Vec::new();
        if let Some(program) = self.program {
            literals.push(text.get(program.span.clone())?.into());
            edits.push(Edit { span: program.span.clone(), text: literals.remove(0) });
        }

        let new_args = literals.join(", ");
        let insertion = match self.args {
            Some(args) => match args.as_array().and_then(<[Node]>::first) {
                Some(first) => Edit::insert(first.span.start, new_args + ", "),
                None => Edit::insert(args.span.start + "[".len(), new_args),
            },
            None => self.add_args_member(text, format, &new_args)?,
        };
        edits.push(insertion);
        Some(edits)
    }

    /// The edits to `text` that take the first `count` words off the command.
    pub(super) fn unwrap(&self, text: &str, count: usize, empty: EmptyArgs) -> Option<Vec<Edit>> {
        let args = self.args?;
        let items = args.as_array()?;
        let mut edits = Vec::new();
        if let Some(program) = self.program {
            // The last of the arguments to remove is the server's own program.
            let original = items.get(count.checked_sub(1)?)?;
            let literal = text.get(original.span.clone())?;
            edits.push(Edit { span: program.span.clone(), text: literal.into() });
        }

        let start = items.first()?.span.start;
        let removed = match items.get(count) {
            Some(first_kept) => start..first_kept.span.start,
            None if empty == EmptyArgs::Remove => self.span_of_member(text, args)?,
            None => {
                let rest = text.get(items.last()?.span.end..)?;
                let after_trailing_comma = rest.trim_start().strip_prefix(',').unwrap_or(rest);
                start..text.len() - after_trailing_comma.len()
            }
        };
        edits.push(Edit { span: removed, text: String::new() });
        Some(edits)
    }

    /// The edit that adds a member `args`, with these `items`, after the program.
    fn add_args_member(&self, text: &str, format: Format, items: &str) -> Option<Edit> {
        let program_end = self.program?.span.end;
        if format == Format::Jsonc {
            return Some(Edit::insert(program_end, format!(", \"args\": [{items}]")));
        }
        if self.is_in_braces(text) {
            return Some(Edit::insert(program_end, format!(", args = [{items}]")));
        }

        // The new line starts as the program's does, with its indent and any dotted keys.
        let members = self.table.members();
        let key_start =
            members.iter().find(|member| member.node.span.end == program_end)?.key_start;
        let line_start = text.get(..key_start)?.rsplit('\n').next()?;
        let rest_of_line = text.get(program_end..)?.split(['\r', '\n']).next()?;
        let line_break = if text.contains("\r\n") { "\r\n" } else { "\n" };
        let new_line = format!("{line_break}{line_start}args = [{items}]");
        Some(Edit::insert(program_end + rest_of_line.len(), new_line))
    }

    /// The span of the member whose value is `node`, with the comma or line break that separates it
    /// from a neighbour.
    fn span_of_member(&self, text: &str, node: &Node) -> Option<Span> {
        let members = self.table.members();
        let index = members.iter().position(|member| member.node.span == node.span)?;
        let key_start = members.get(index)?.key_start;

        if !self.is_in_braces(text) {
            let (earlier_lines, _) = text.get(..key_start)?.rsplit_once('\n')?;
            let earlier_lines = earlier_lines.strip_suffix('\r').unwrap_or(earlier_lines);
            return Some(earlier_lines.len()..node.span.end);
        }
        Some(match index.checked_sub(1) {
            Some(previous) => members.get(previous)?.node.span.end..node.span.end,
            None => key_start..members.get(1)?.key_start,
        })
    }

    /// Whether the table is a JSON object or an inline TOML table, whose members have commas between them.
    fn is_in_braces(&self, text: &str) -> bool {
        text.get(self.table.span.start..).is_some_and(|rest| rest.starts_with('{'))
    }
}

/// Makes the edits in `outline`. Returns `None` if two of them overlap.
pub(super) fn apply(outline: &mut Outline<'_>, mut edits: Vec<Edit>) -> Option<()> {
    edits.sort_by_key(|edit| (edit.span.start, edit.span.end));
    // The last comes first, so that the spans of the others stay right.
    let mut untouched_length = outline.text().len();
    for Edit { span, text } in edits.into_iter().rev() {
        if span.end > untouched_length {
            return None;
        }
        untouched_length = span.start;
        outline.replace(span, &text)?;
    }
    Some(())
}

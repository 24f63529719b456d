//! Formats each event, and each span that closes, as one line:
//!
//! ```text
//! 2026-01-02T03:04:05.678901Z airlock[4242] DEBUG broker::session: message name=value
//! ```

use std::fmt::Debug;
use std::time::Instant;

use tracing::field::{Field, Visit};
use tracing::{Event, Metadata, Subscriber, span};
use tracing_subscriber::Layer;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

use crate::stderr::line_ending;

/// Gives each line, with its line ending, to `write`.
pub(crate) struct LineLayer<W> {
    /// The program's name and its process id.
    process: String,
    write: W,
}

/// What is kept of a span until it closes.
struct OpenSpan {
    opened: Instant,
    fields: Fields,
}

/// The fields of an event or a span, as text that is not yet escaped.
#[derive(Default)]
struct Fields {
    message: String,
    /// A space and `name=value` for each other field.
    pairs: String,
}

impl<W: Fn(&str)> LineLayer<W> {
    pub(crate) fn new(program: &str, write: W) -> Self {
        Self { process: format!("{program}[{}]", std::process::id()), write }
    }

    fn write_line(&self, metadata: &Metadata<'_>, message: &str, pairs: &str) {
        let mut time = String::new();
        if SystemTime.format_time(&mut Writer::new(&mut time)).is_err() {
            time = "unknown-time".into();
        }
        let line = format!(
            "{time} {process} {level} {target}: {message}{pairs}",
            process = self.process,
            level = metadata.level(),
            target = metadata.target(),
        );
        // A field may hold a name that the agent chose. Escaped, it can neither act on the
        // terminal nor forge a line.
        (self.write)(&(records::escape(&line) + line_ending()));
    }
}

impl<S, W> Layer<S> for LineLayer<W>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    W: Fn(&str) + 'static,
{
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        self.write_line(event.metadata(), &fields.message, &fields.pairs);
    }

    fn on_new_span(
        &self,
        attributes: &span::Attributes<'_>,
        id: &span::Id,
        context: Context<'_, S>,
    ) {
        let Some(span) = context.span(id) else { return };
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        span.extensions_mut().insert(OpenSpan { opened: Instant::now(), fields });
    }

    fn on_record(&self, id: &span::Id, values: &span::Record<'_>, context: Context<'_, S>) {
        let Some(span) = context.span(id) else { return };
        if let Some(open) = span.extensions_mut().get_mut::<OpenSpan>() {
            values.record(&mut open.fields);
        }
    }

    fn on_close(&self, id: span::Id, context: Context<'_, S>) {
        let Some(span) = context.span(&id) else { return };
        let Some(open) = span.extensions_mut().remove::<OpenSpan>() else { return };
        let microseconds = open.opened.elapsed().as_micros();
        let message =
            format!("{} took {}.{:03}ms", span.name(), microseconds / 1000, microseconds % 1000);
        self.write_line(span.metadata(), &message, &open.fields.pairs);
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        match field.name() {
            "message" => self.message = format!("{value:?}"),
            name => self.pairs += &format!(" {name}={value:?}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use tracing_subscriber::layer::SubscriberExt;

    use super::*;

    /// The lines that `work` logs, each without its time and its line ending.
    fn lines_of(work: impl FnOnce()) -> Vec<String> {
        let written = Arc::new(Mutex::new(Vec::new()));
        let sink = written.clone();
        let layer = LineLayer::new("test", move |line: &str| {
            let (_time, rest) = line.split_once(' ').unwrap();
            sink.lock().unwrap().push(rest.trim_end().to_owned());
        });
        tracing::subscriber::with_default(tracing_subscriber::registry().with(layer), work);
        written.lock().unwrap().clone()
    }

    #[test]
    fn an_event_is_one_escaped_line() {
        let hostile = "a\n\x1b[2J";
        let lines = lines_of(|| tracing::debug!(host = %hostile, port = 443, "denied {hostile}"));
        let expected = format!(
            r"test[{}] DEBUG diagnostics::lines::tests: denied a\n\u{{1b}}[2J host=a\n\u{{1b}}[2J port=443",
            std::process::id()
        );
        assert_eq!(lines, [expected]);
    }

    #[test]
    fn a_span_gives_its_duration_when_it_closes() {
        let lines = lines_of(|| {
            let span = tracing::debug_span!("survey", files = tracing::field::Empty).entered();
            span.record("files", 3);
        });
        assert_eq!(lines.len(), 1);
        assert!(lines[0].contains(": survey took ") && lines[0].ends_with("ms files=3"));
    }
}

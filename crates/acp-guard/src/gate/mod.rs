//! Decides what becomes of each line from the editor and from the agent. It does no I/O.

use std::collections::{HashMap, HashSet};

use mcp_guard::protocol::{
    Line, MAX_MESSAGE, Message, Object, RequestId, id_at_either_end, id_of_broken_response,
};
use records::{Code, Refusal, escape, escape_bytes};

use crate::message::{Answer, Envelope, Side, is_usable_id, refusal_line, shorten};
use crate::protocol::{self, Method};
use crate::servers::SessionServers;
use crate::shape::{Forbidden, LeftOut, Shape};

#[cfg(test)]
mod tests;

/// How many requests of one side may wait for their responses.
const MAX_PENDING: usize = 10_000;
/// How many reports are remembered, so that they are made only once. Later ones are repeated.
const MAX_REMEMBERED: usize = 256;
/// How many bytes are shown of a line of the agent's that is not JSON-RPC.
const MAX_STRAY_LINE: usize = 4096;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// The state of one conversation between an editor and an agent.
#[derive(Debug)]
pub struct Gate {
    servers: SessionServers,
    editor_requests: HashMap<RequestId, PendingRequest>,
    agent_requests: HashMap<RequestId, PendingRequest>,
    reported: HashSet<String>,
}

/// What becomes of one line.
#[derive(Debug, Default)]
pub struct Verdict {
    /// The line for the other side.
    pub forward: Option<String>,
    /// The line for the sender, which refuses its request.
    pub reply: Option<String>,
    /// What the user is to know.
    pub reports: Vec<Report>,
}

/// Something that the user is to know. It quotes no value that the editor has sent.
#[derive(Debug)]
pub enum Report {
    /// For the session's log.
    Refused(Refusal),
    /// A line for standard error, escaped.
    Notice(String),
}

#[derive(Debug, Clone)]
struct PendingRequest {
    /// The id's JSON text, as the request had it.
    id: String,
    method: &'static str,
    result: &'static Shape,
}

impl Gate {
    /// The gate of a new conversation.
    pub fn new(servers: SessionServers) -> Self {
        Self {
            servers,
            editor_requests: HashMap::new(),
            agent_requests: HashMap::new(),
            reported: HashSet::new(),
        }
    }

    /// Decides on a line from `sender`.
    pub fn on_line(&mut self, sender: Side, line: &[u8]) -> Verdict {
        let mut decision = Decision { gate: self, sender, verdict: Verdict::default() };
        let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii();
        match Line::parse(line) {
            None if line.is_empty() => {}
            None => decision.on_stray_line(line),
            Some(parsed) if parsed.is_batch => {
                decision.refuse_request(None, invalid(sender, "the protocol has no batches"));
            }
            Some(parsed) => {
                for message in &parsed.messages {
                    decision.on_message(message);
                }
            }
        }
        decision.verdict
    }

    /// Decides on a line that is over the size limit, of which only the two ends were kept.
    pub fn on_long_line(&mut self, sender: Side, head: &[u8], tail: &[u8]) -> Verdict {
        let mut decision = Decision { gate: self, sender, verdict: Verdict::default() };
        let cause = format!("a message from the {sender} is larger than {} MiB", MAX_MESSAGE >> 20);
        let refusal = Refusal::new(Code::LimitExceeded, cause, "Send less at a time.");
        match (id_of_broken_response(&[head, tail].concat()), id_at_either_end(head, tail)) {
            (Some(id), _) => decision.refuse_response(&id, refusal),
            (None, Some(id)) if is_usable_id(&id) => decision.refuse_request(Some(&id), refusal),
            (None, _) => decision.refuse_unanswered(refusal),
        }
        decision.verdict
    }

    fn requests_of(&mut self, side: Side) -> &mut HashMap<RequestId, PendingRequest> {
        match side {
            Side::Editor => &mut self.editor_requests,
            Side::Agent => &mut self.agent_requests,
        }
    }
}

/// The work on one line.
struct Decision<'a> {
    gate: &'a mut Gate,
    sender: Side,
    verdict: Verdict,
}

impl Decision<'_> {
    fn on_message(&mut self, message: &Message<'_>) {
        let outcome = match Envelope::read(message) {
            Ok(Envelope::Call { id, method, params }) => self.pass_call(id, method, params),
            Ok(Envelope::Response { id, answer }) => self.pass_response(id, answer),
            Err(problem) => Err(invalid(self.sender, problem)),
        };
        let Err(refusal) = outcome else { return };
        match message.id().filter(|id| is_usable_id(id)) {
            Some(id) if message.members.has("method") => self.refuse_request(Some(id), refusal),
            Some(id) => self.refuse_response(id, refusal),
            None => self.refuse_unanswered(refusal),
        }
    }

    fn pass_call(
        &mut self,
        id: Option<&str>,
        name: &str,
        params: Option<&str>,
    ) -> Result<(), Refusal> {
        let method = find_method(self.sender, name)?;
        if id.is_some() != method.result.is_some() {
            return Err(invalid(self.sender, "a request needs an id, and a notification has none"));
        }
        let mut params = params.map(|it| self.copy(&method.params, it, method.name)).transpose()?;
        if self.sender == Side::Editor {
            params = params.map(|params| self.adapt_editor_params(params));
        }

        if let (Some(id), Some(result)) = (id, &method.result) {
            let pending = self.gate.requests_of(self.sender);
            if pending.len() >= MAX_PENDING {
                let cause = format!("{MAX_PENDING} requests of the {} are waiting", self.sender);
                return Err(Refusal::new(Code::LimitExceeded, cause, "Wait for some to end."));
            }
            let request = PendingRequest { id: id.into(), method: method.name, result };
            pending.insert(RequestId::from_json(id), request);
        }
        let call = Envelope::Call { id, method: method.name, params: params.as_deref() };
        self.verdict.forward = Some(call.to_line());
        Ok(())
    }

    fn pass_response(&mut self, id: &str, answer: Answer<'_>) -> Result<(), Refusal> {
        let key = RequestId::from_json(id);
        let Some(request) = self.gate.requests_of(self.sender.other()).get(&key).cloned() else {
            return Err(invalid(self.sender, "it answers no request"));
        };
        let place = format!("the response to {}", request.method);
        let answer = match answer {
            Answer::Result(result) => Answer::Result(&self.copy(request.result, result, &place)?),
            Answer::Error(error) => Answer::Error(&self.copy(&protocol::ERROR, error, &place)?),
        };
        self.verdict.forward = Some(Envelope::Response { id: &request.id, answer }.to_line());
        self.gate.requests_of(self.sender.other()).remove(&key);
        Ok(())
    }

    /// The listed parts of `json`. `place` names the message in reports.
    fn copy(&mut self, shape: &Shape, json: &str, place: &str) -> Result<String, Refusal> {
        let mut left_out = LeftOut::default();
        let copy = shape.copy(json, &mut left_out);
        let copy = copy.map_err(|forbidden| forbidden_kind(self.sender, place, &forbidden))?;
        for item in &left_out.items {
            self.refuse_unanswered(forbidden_kind(self.sender, place, item));
        }
        // What the editor sends may be one of the user's settings. Its capabilities are not.
        if self.sender == Side::Editor && place != "initialize" {
            for field in &left_out.fields {
                let field = shorten(field);
                self.tell_once(&format!(
                    "the editor's `{field}` in {place} stays outside. If it holds a setting, put \
                     that in the agent's own settings."
                ));
            }
        }
        Ok(copy)
    }

    /// Takes the secrets out of the MCP servers, and asks for the version that the gate knows.
    fn adapt_editor_params(&mut self, params: String) -> String {
        let servers;
        let Some(mut object) = Object::parse(&params) else { return params };
        if let Some((_, value)) = object.members.iter_mut().find(|(key, _)| key == "mcpServers") {
            servers = self.gate.servers.rewrite(value);
            *value = &servers.list;
            for notice in &servers.notices {
                self.tell_once(notice);
            }
        }
        for (key, value) in &mut object.members {
            if key == "protocolVersion" {
                *value = protocol::VERSION;
            }
        }
        object.to_string()
    }

    fn on_stray_line(&mut self, line: &[u8]) {
        let refusal = invalid(self.sender, "it is not JSON-RPC");
        match (id_of_broken_response(line), self.sender) {
            (Some(id), _) => self.refuse_response(&id, refusal),
            // The line is not shown, since it may have a secret in it.
            (None, Side::Editor) => self.refuse_request(None, refusal),
            // This is most often a log line on the wrong stream.
            (None, Side::Agent) => {
                self.refuse_unanswered(refusal);
                let shown = escape_bytes(line.get(..MAX_STRAY_LINE).unwrap_or(line));
                self.verdict.reports.push(Report::Notice(format!("the agent printed: {shown}")));
            }
        }
    }

    /// Answers the sender with an error. Each such refusal is logged.
    fn refuse_request(&mut self, id: Option<&str>, refusal: Refusal) {
        self.verdict.reply = Some(refusal_line(id, &refusal));
        self.tell_once(&as_sentence(&refusal));
        self.verdict.reports.push(Report::Refused(refusal));
    }

    /// Gives the other side an error in place of the response that it waits for, if it waits.
    fn refuse_response(&mut self, id: &str, refusal: Refusal) {
        let pending = self.gate.requests_of(self.sender.other());
        if let Some(request) = pending.remove(&RequestId::from_json(id)) {
            self.verdict.forward = Some(refusal_line(Some(&request.id), &refusal));
        }
        self.refuse_unanswered(refusal);
    }

    /// Tells neither peer. This is logged only once, since an agent may repeat a notification for
    /// each word that it prints.
    fn refuse_unanswered(&mut self, refusal: Refusal) {
        if self.tell_once(&as_sentence(&refusal)) {
            self.verdict.reports.push(Report::Refused(refusal));
        }
    }

    /// Returns whether the user had not been told yet.
    fn tell_once(&mut self, text: &str) -> bool {
        let reported = &mut self.gate.reported;
        if reported.contains(text) {
            return false;
        }
        if reported.len() < MAX_REMEMBERED {
            reported.insert(text.to_owned());
        }
        self.verdict.reports.push(Report::Notice(escape(text)));
        true
    }
}

fn find_method(sender: Side, name: &str) -> Result<&'static Method, Refusal> {
    let (methods, remedy) = match sender {
        Side::Editor => (protocol::FROM_EDITOR, "Use the agent without that feature."),
        Side::Agent => (
            protocol::FROM_AGENT,
            "The editor is outside the sandbox, so the agent must use its own tools.",
        ),
    };
    methods.iter().find(|method| method.name == name).ok_or_else(|| {
        let cause =
            format!("the {sender} may not send `{}` to the {}", shorten(name), sender.other());
        Refusal::new(Code::ToolDenied, cause, remedy)
    })
}

fn forbidden_kind(sender: Side, place: &str, forbidden: &Forbidden) -> Refusal {
    let field = &forbidden.field;
    let kind = match sender {
        Side::Agent => format!("the `{field}` {}", shorten(&forbidden.value)),
        Side::Editor => format!("an unknown `{field}`"),
    };
    let cause = format!("the {sender} may not send {kind} in {place}");
    Refusal::new(Code::ToolDenied, cause, "Use the agent in a terminal for that, or to sign in.")
}

fn invalid(sender: Side, problem: &str) -> Refusal {
    let cause = format!("a message from the {sender} was refused: {problem}");
    Refusal::new(Code::MessageInvalid, cause, format!("Report it to the {sender}'s authors."))
}

fn as_sentence(refusal: &Refusal) -> String {
    let text = refusal.clone().into_text();
    format!("{}: {}. {}", refusal.code(), text.cause, text.remedy)
}

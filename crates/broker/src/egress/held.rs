//! Puts what the proxy holds among the session's requests.

use std::future::{pending, ready};
use std::sync::Arc;

use proxy_core::{Held, HeldRequest, Target, UserAnswer};
use records::HostPattern;

use crate::requests::{Question, RequestKind, Requests, git_push};

pub(super) fn ask_about(held: Held, requests: &Arc<Requests>) -> UserAnswer {
    match held {
        Held::Request(request) => match requests.submit(question_about(request)) {
            Ok(ticket) => Box::pin(ticket.answer()),
            Err(refusal) => Box::pin(ready(Err(refusal))),
        },
        Held::Connection(target) => {
            let question = Question::for_host(RequestKind::Connection, pattern_for(&target));
            let wanted = question.grant.clone();
            match requests.submit(question) {
                // The proxy has its own limit on how long a connection waits.
                Ok(ticket) => Box::pin(ticket.answer_without_limit()),
                Err(refusal) if wanted.is_some_and(|grant| requests.was_refused(&grant)) => {
                    Box::pin(ready(Err(refusal)))
                }
                // There are too many to list. It still waits for `airlock allow HOST`.
                Err(_) => Box::pin(pending()),
            }
        }
    }
}

fn pattern_for(target: &Target) -> HostPattern {
    let host = HostPattern::from(target.host.clone());
    if config_layers::WEB_PORTS.contains(&target.port) { host } else { host.with_port(target.port) }
}

fn question_about(request: HeldRequest) -> Question {
    let subject = format!("{} {}", request.method, request.url);
    let mut question = Question::new(RequestKind::Request, subject);
    for (name, value) in request.headers {
        question.details.push([name.as_bytes(), b": ", &value].concat());
    }
    for name in request.credentials {
        question.warnings.push(format!("It will be sent with your credential, in `{name}`."));
    }
    if request.url.ends_with("/git-receive-pack") && request.body == git_push::FLUSH {
        let note =
            "It changes no ref. Git sends it before a large push, which you are asked about next.";
        question.warnings.push(note.into());
    }
    question.body = Box::new(request.body);
    question
}

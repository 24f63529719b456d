//! Holds a call that a tool's `ask_args` matches, until the user has seen it and said yes.

use std::path::Path;
use std::sync::Arc;

use records::Refusal;
use session_shim::{Connection, HeldCall, HoldEnd, ToolCall};
use store::{FileId, real_path};

use super::tool::Tool;
use crate::requests::{Progress, Question, RequestKind, Requests, refused};

/// Returns the call's streams, with the input that the user was shown.
pub(super) fn hold_until_approved(
    tool: &Tool,
    call: &ToolCall,
    client: &Connection,
    requests: &Arc<Requests>,
) -> Result<HeldCall, Refusal> {
    let mut held = client.hold(call)?;
    let directory = tool.directory_for(call)?;
    let identity = || FileId::at(&real_path(&directory));
    let shown_directory = identity();
    // More input makes it another call, so the request is withdrawn and the user is asked anew.
    'ask: loop {
        let mut question = question_about(tool, call, &real_path(&directory), held.read_input()?);
        if held.is_input_open() {
            question
                .warnings
                .push("It gets no input but what is shown, whatever comes later.".into());
        }
        let ticket = requests.submit(question)?;
        loop {
            let timeout = match ticket.poll() {
                Progress::Over(Ok(())) if identity() != shown_directory => {
                    return Err(refused("the directory has changed since the user was shown it"));
                }
                Progress::Over(answer) => return answer.map(|()| held),
                Progress::Waiting(timeout) => timeout,
            };
            match held.wait(client, ticket.descriptor(), timeout)? {
                HoldEnd::AnswerOrTimeout => {}
                HoldEnd::MoreInput => continue 'ask,
                HoldEnd::Cancelled => return Err(refused("the call was withdrawn")),
            }
        }
    }
}

fn question_about(tool: &Tool, call: &ToolCall, directory: &Path, input: &[u8]) -> Question {
    let words: Vec<_> = tool.words_for(call).map(|word| quoted(word.as_encoded_bytes())).collect();
    let mut question = Question::new(RequestKind::Call, words.join(&b' '));
    question.details.push([b"in ", directory.as_os_str().as_encoded_bytes()].concat());
    question.body = Box::new(input.to_vec());
    question.warnings.push("The agent can still change the files that it would read.".into());
    question
}

/// A word as a shell would need it, so that the user sees where each begins and ends.
fn quoted(word: &[u8]) -> Vec<u8> {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_./:=@+,".contains(byte);
    if !word.is_empty() && word.iter().all(is_plain) {
        return word.to_vec();
    }
    records::shell_quote(word)
}

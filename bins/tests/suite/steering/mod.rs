//! A running session is widened, asked, joined and stopped from another terminal.

mod asking;
mod joining;
mod paths;
mod ports;
mod sessions;
mod single_calls;

use std::process::Command;

use serde_json::Value;

use crate::rig::{Rig, Run, Running};

/// Runs each line of its input as a script, and ends that script's output with a line of its own.
const READ_AND_RUN: &str =
    r#"while read -r line; do bash -c "$line" < /dev/null 2>&1; printf '\n@end\n'; done"#;

/// A session whose agent runs the scripts that a test gives it.
struct Agent(Running);

impl Agent {
    fn start(rig: &Rig) -> Self {
        Self::of(&mut Self::command(rig, &[]))
    }

    fn command(rig: &Rig, flags: &[&str]) -> Command {
        let mut command = rig.airlock(["run"]);
        command.args(flags).args(["--", "bash", "-c", READ_AND_RUN]);
        command
    }

    /// Starts `command`, and waits until the agent runs.
    fn of(command: &mut Command) -> Self {
        let mut agent = Self(command.start());
        agent.run("true");
        agent
    }

    /// The script's output and errors.
    #[track_caller]
    fn run(&mut self, script: &str) -> String {
        self.begin(script);
        self.output()
    }

    fn begin(&mut self, script: &str) {
        self.0.send(&script.replace('\n', "; "));
    }

    /// Waits for the script that was begun.
    #[track_caller]
    fn output(&mut self) -> String {
        let mut output = String::new();
        loop {
            let line = self.0.line();
            if line == "@end" {
                return output.trim_end().to_owned();
            }
            output += &format!("{line}\n");
        }
    }
}

/// `airlock pending --follow --json`, which prints the list whenever that changes.
struct Feed(Running);

impl Feed {
    fn open(rig: &Rig) -> Self {
        Self(rig.airlock(["pending", "--follow", "--json"]).start())
    }

    /// Waits until just `count` requests are waiting.
    #[track_caller]
    fn until(&mut self, count: usize) -> Vec<Value> {
        loop {
            let list: Value = serde_json::from_str(&self.0.line()).unwrap();
            let requests = list["requests"].as_array().unwrap();
            if requests.len() == count {
                return requests.clone();
            }
        }
    }

    /// Waits for a request, answers it with `command`, and returns it.
    #[track_caller]
    fn answer(&mut self, rig: &Rig, command: &str) -> Value {
        let request = self.until(1).remove(0);
        rig.airlock([command, id_of(&request)]).run().ok();
        self.until(0);
        request
    }
}

fn id_of(request: &Value) -> &str {
    request["id"].as_str().unwrap()
}

/// The project's sessions, as `airlock status --json` lists them.
fn sessions(rig: &Rig) -> Vec<Value> {
    let status: Value = serde_json::from_str(rig.airlock(["status", "--json"]).run().ok()).unwrap();
    let mut sessions = status["sessions"].as_array().unwrap().clone();
    sessions.retain(|session| session["root"] == rig.project.to_str().unwrap());
    sessions
}

//! Decides what becomes of each request that a sandbox sends to the ssh-agent. Pure.
//!
//! The messages are those of OpenSSH's `PROTOCOL.agent` and `PROTOCOL.sshsig`.

use crate::signature;
use crate::wire::{self, Reader};

const SSH_AGENTC_REQUEST_IDENTITIES: u8 = 11;
const SSH_AGENT_IDENTITIES_ANSWER: u8 = 12;
const SSH_AGENTC_SIGN_REQUEST: u8 = 13;
const SSH_AGENTC_EXTENSION: u8 = 27;
const SSH_MSG_USERAUTH_REQUEST: u8 = 50;

/// The extension with which `ssh` tells the agent which server it has connected to.
const SESSION_BIND: &[u8] = b"session-bind@openssh.com";
/// What `ssh-keygen -Y sign` puts before the namespace of the data that it signs.
const SSHSIG_MAGIC: &[u8] = b"SSHSIG";

/// What the config allows. Keys are public ones, in SSH's own encoding.
#[derive(Debug)]
pub struct Rules {
    /// The user's keys that the sandbox may use.
    pub keys: Vec<Vec<u8>>,
    /// The keys of the hosts that it may log in to.
    pub host_keys: Vec<Vec<u8>>,
    /// Whether it may sign git's commits and tags.
    pub may_sign_git_objects: bool,
}

/// What to do with one request.
#[derive(Debug, PartialEq, Eq)]
pub enum Decision {
    /// Ask the agent for its keys, and pass its reply through [`Filter::filter_key_list`].
    ListKeys,
    /// A listed host has proved that the connection is its own. Pass that on, and reply with success.
    BindSession,
    /// Have the agent sign. The text says what is signed, such as "a login".
    Sign(&'static str),
    /// Reply with a failure. There is a reason where the user would want to know it.
    Refuse(Option<&'static str>),
}

/// Filters the requests of one connection to the agent.
pub struct Filter<'a> {
    rules: &'a Rules,
    /// The id of the SSH connection that a listed host has proved to be its own.
    bound_session: Option<Vec<u8>>,
}

impl<'a> Filter<'a> {
    /// The filter for a new connection, which no host has vouched for yet.
    pub fn new(rules: &'a Rules) -> Self {
        Self { rules, bound_session: None }
    }

    /// Decides on one request. One that is malformed, or of an unknown kind, is refused.
    pub fn decide(&mut self, request: &[u8]) -> Decision {
        let mut request = Reader(request);
        let message_type = request.byte();
        let decision = match message_type {
            Some(SSH_AGENTC_REQUEST_IDENTITIES) => Some(Decision::ListKeys),
            Some(SSH_AGENTC_EXTENSION) => self.decide_extension(request),
            Some(SSH_AGENTC_SIGN_REQUEST) => self.decide_signing(request),
            _ => None,
        };
        let decision = decision.unwrap_or(Decision::Refuse(None));
        tracing::debug!(message_type, ?decision, "decided on a request to the ssh-agent");
        decision
    }

    /// The agent's `reply` with its list of keys, less those that the sandbox may not use.
    pub fn filter_key_list(&self, reply: &[u8]) -> Vec<u8> {
        let mut count: u32 = 0;
        let mut identities = Vec::new();

        // The agent's own count is skipped, and the list is read for as long as it lasts.
        let mut reply = Reader(reply);
        if reply.byte() == Some(SSH_AGENT_IDENTITIES_ANSWER) && reply.uint32().is_some() {
            while let Some(key) = reply.string()
                && let Some(comment) = reply.string()
            {
                if self.is_listed_key(key) {
                    count += 1;
                    identities.extend(wire::string(key));
                    identities.extend(wire::string(comment));
                }
            }
        }

        let mut filtered = vec![SSH_AGENT_IDENTITIES_ANSWER];
        filtered.extend(count.to_be_bytes());
        filtered.extend(identities);
        filtered
    }

    /// Accepts only [`SESSION_BIND`]. A server signs each connection's id with its host key, and
    /// `ssh` passes that signature on. Returns `None` if the request is malformed.
    fn decide_extension(&mut self, mut request: Reader<'_>) -> Option<Decision> {
        if request.string()? != SESSION_BIND {
            return Some(Decision::Refuse(None));
        }
        let host_key = request.string()?;
        let session_id = request.string()?;
        let host_signature = request.string()?;

        // A binding that fails also ends the one before it.
        self.bound_session = None;
        if !self.rules.host_keys.iter().any(|listed| listed == host_key) {
            tracing::debug!("refused a binding: the host's key is not that of a listed host");
            return Some(Decision::Refuse(None));
        }
        if let Err(error) = signature::verify(host_key, session_id, host_signature) {
            tracing::debug!(?error, "refused a binding: the host's signature is not valid");
            return Some(Decision::Refuse(None));
        }
        self.bound_session = Some(session_id.to_vec());
        Some(Decision::BindSession)
    }

    /// Returns `None` if the request is malformed.
    fn decide_signing(&self, mut request: Reader<'_>) -> Option<Decision> {
        let key = request.string()?;
        let data = request.string()?;
        if !self.is_listed_key(key) {
            return Some(Decision::Refuse(Some("the key is not in `[ssh] keys`")));
        }
        match data.strip_prefix(SSHSIG_MAGIC) {
            Some(after_magic) => Some(self.decide_file_signature(Reader(after_magic))),
            None => self.decide_login(Reader(data)),
        }
    }

    fn decide_file_signature(&self, mut data: Reader<'_>) -> Decision {
        let namespace = data.string();
        if namespace == Some(b"git") && self.rules.may_sign_git_objects {
            Decision::Sign("a git object")
        } else {
            Decision::Refuse(Some("only git objects are signed, and only with `[ssh] sign`"))
        }
    }

    /// What is signed for a login starts with the connection's id (RFC 4252, section 7).
    fn decide_login(&self, mut data: Reader<'_>) -> Option<Decision> {
        let session_id = data.string()?;
        let is_login = data.byte()? == SSH_MSG_USERAUTH_REQUEST;
        if is_login && self.bound_session.as_deref() == Some(session_id) {
            Some(Decision::Sign("a login"))
        } else {
            Some(Decision::Refuse(Some("the server did not prove to be one of `[ssh] hosts`")))
        }
    }

    fn is_listed_key(&self, key: &[u8]) -> bool {
        self.rules.keys.iter().any(|listed| listed == key)
    }
}

#[cfg(test)]
mod tests {
    use ring::signature::{Ed25519KeyPair, KeyPair};

    use super::*;
    use crate::wire::string;

    /// A key or a signature, in SSH's encoding.
    fn ed25519(bytes: impl AsRef<[u8]>) -> Vec<u8> {
        [string(b"ssh-ed25519"), string(bytes.as_ref())].concat()
    }

    /// A request to bind the session `id` to the host `claimed`, with a signature by `signer`.
    fn bind(claimed: &Ed25519KeyPair, signer: &Ed25519KeyPair) -> Vec<u8> {
        let is_forwarding = 0;
        let mut request = vec![SSH_AGENTC_EXTENSION];
        request.extend(string(b"session-bind@openssh.com"));
        request.extend(string(&ed25519(claimed.public_key())));
        request.extend(string(b"id"));
        request.extend(string(&ed25519(signer.sign(b"id"))));
        request.push(is_forwarding);
        request
    }

    fn login(session_id: &[u8]) -> Vec<u8> {
        let data = [string(session_id), vec![SSH_MSG_USERAUTH_REQUEST]].concat();
        [vec![SSH_AGENTC_SIGN_REQUEST], string(b"key"), string(&data)].concat()
    }

    #[test]
    fn a_login_is_signed_only_for_the_connection_that_a_listed_host_vouched_for() {
        let listed = Ed25519KeyPair::from_seed_unchecked(&[1; 32]).unwrap();
        let other = Ed25519KeyPair::from_seed_unchecked(&[2; 32]).unwrap();
        let rules = Rules {
            keys: vec![b"key".into()],
            host_keys: vec![ed25519(listed.public_key())],
            may_sign_git_objects: true,
        };
        let signs = |first_request: &[u8], session_id: &[u8]| {
            let mut filter = Filter::new(&rules);
            filter.decide(first_request);
            filter.decide(&login(session_id)) == Decision::Sign("a login")
        };

        assert!(signs(&bind(&listed, &listed), b"id"));
        assert!(!signs(&bind(&listed, &listed), b"another"));
        assert!(!signs(&bind(&listed, &other), b"id"));
        assert!(!signs(&bind(&other, &other), b"id"));
        assert!(!signs(b"", b"id"));
    }
}

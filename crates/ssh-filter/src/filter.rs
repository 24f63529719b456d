//! Which requests reach the user's ssh-agent. Pure.

use super::wire::{self, Reader};

const LIST: u8 = 11;
const IDENTITIES: u8 = 12;
const SIGN: u8 = 13;
const EXTENSION: u8 = 27;
const USERAUTH_REQUEST: u8 = 50;

/// Keys are in SSH's own encoding.
#[derive(Debug)]
pub struct Rules {
    pub keys: Vec<Vec<u8>>,
    pub host_keys: Vec<Vec<u8>>,
    pub sign: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Decision {
    List,
    Bound,
    /// For this purpose.
    Sign(&'static str),
    /// With a reason, where the user would want to know.
    Refuse(Option<&'static str>),
}

/// The state of one client.
pub struct Filter<'a> {
    rules: &'a Rules,
    /// The id of a connection that a listed host has vouched for.
    session: Option<Vec<u8>>,
}

impl<'a> Filter<'a> {
    pub fn new(rules: &'a Rules) -> Self {
        Self { rules, session: None }
    }

    pub fn decide(&mut self, request: &[u8]) -> Decision {
        let mut request = Reader(request);
        let decided = match request.byte() {
            Some(LIST) => Some(Decision::List),
            Some(EXTENSION) => self.bind(request),
            Some(SIGN) => self.sign(request),
            _ => None,
        };
        decided.unwrap_or(Decision::Refuse(None))
    }

    /// The agent's list of identities, less those that the session may not use.
    pub fn offered(&self, reply: &[u8]) -> Vec<u8> {
        let mut reply = Reader(
            reply.strip_prefix(&[IDENTITIES]).and_then(|rest| rest.get(4..)).unwrap_or_default(),
        );
        let identities = std::iter::from_fn(|| Some((reply.string()?, reply.string()?)));
        let listed =
            identities.filter(|(key, _)| self.rules.keys.iter().any(|listed| listed == key));
        let listed: Vec<_> = listed
            .map(|(key, comment)| [wire::string(key), wire::string(comment)].concat())
            .collect();
        [&[IDENTITIES][..], &(listed.len() as u32).to_be_bytes(), &listed.concat()].concat()
    }

    /// A server signs each connection's id with its host key, and `ssh` passes that on.
    fn bind(&mut self, mut request: Reader<'_>) -> Option<Decision> {
        (request.string()? == b"session-bind@openssh.com").then_some(())?;
        let (host_key, session, signature) =
            (request.string()?, request.string()?, request.string()?);
        let listed = self.rules.host_keys.iter().any(|key| key == host_key);
        self.session = wire::verify(host_key, session, signature)
            .filter(|()| listed)
            .map(|()| session.to_vec());
        self.session.as_ref().map(|_| Decision::Bound)
    }

    fn sign(&self, mut request: Reader<'_>) -> Option<Decision> {
        let (key, mut data) = (request.string()?, Reader(request.string()?));
        if !self.rules.keys.iter().any(|listed| listed == key) {
            return Some(Decision::Refuse(Some("the key is not in `[ssh] keys`")));
        } else if data.0.starts_with(b"SSHSIG") {
            let for_git = data.bytes(6).and_then(|_| data.string()) == Some(b"git");
            return Some(match for_git && self.rules.sign {
                true => Decision::Sign("a git object"),
                false => Decision::Refuse(Some(
                    "only git objects are signed, and only with `[ssh] sign`",
                )),
            });
        }
        let (session, kind) = (data.string()?, data.byte()?);
        Some(match kind == USERAUTH_REQUEST && self.session.as_deref() == Some(session) {
            true => Decision::Sign("a login"),
            false => Decision::Refuse(Some("the server did not prove to be one of `[ssh] hosts`")),
        })
    }
}

#[cfg(test)]
mod tests {
    use ring::signature::{Ed25519KeyPair, KeyPair};

    use super::wire::string;
    use super::*;

    #[test]
    fn a_login_is_signed_only_for_the_connection_that_a_listed_host_vouched_for() {
        let [listed, other] =
            [1, 2].map(|seed| Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap());
        let typed = |bytes: &[u8]| [string(b"ssh-ed25519"), string(bytes)].concat();
        let bind = |claimed: &Ed25519KeyPair, signer: &Ed25519KeyPair| {
            let parts = [
                &b"session-bind@openssh.com"[..],
                &typed(claimed.public_key().as_ref()),
                b"id",
                &typed(signer.sign(b"id").as_ref()),
            ];
            [vec![EXTENSION], parts.map(string).concat(), vec![0]].concat()
        };
        let login = |id: &[u8]| {
            [vec![SIGN], string(b"key"), string(&[string(id), vec![USERAUTH_REQUEST]].concat())]
                .concat()
        };
        let rules = Rules {
            keys: vec![b"key".into()],
            host_keys: vec![typed(listed.public_key().as_ref())],
            sign: true,
        };
        let signs = |bound: &[u8], id: &[u8]| {
            let mut filter = Filter::new(&rules);
            filter.decide(bound);
            filter.decide(&login(id)) == Decision::Sign("a login")
        };
        assert!(signs(&bind(&listed, &listed), b"id"));
        assert!(!signs(&bind(&listed, &listed), b"another"));
        assert!(
            !signs(&bind(&listed, &other), b"id")
                && !signs(&bind(&other, &other), b"id")
                && !signs(b"", b"id")
        );
    }
}

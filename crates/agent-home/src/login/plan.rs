//! Decides whether a session's login stays outside, and which requests the proxy handles for it.

use std::ffi::OsString;

use config_layers::{LoginPlace, OAuth, Profile, UrlPattern};
use project::ApprovedProject;
use records::{Code, HostPattern, Refusal};

use super::shared::read_shared_logins;
use super::stand_in::{SecretKind, StandIn};

/// What becomes of the login in one session.
#[derive(Debug)]
pub(crate) struct LoginPlan {
    pub(super) place: LoginPlace,
    /// It is `None` if the proxy has nothing to do with the login.
    pub(super) requests: Option<LoginRequests>,
}

/// The requests that the proxy handles for a login.
#[derive(Debug, Clone, Default)]
pub struct LoginRequests {
    /// Those that it hands to the session whole.
    pub endpoints: Vec<(UrlPattern, Endpoint)>,
    /// Those on which it replaces a stand-in in a header, for each kind of secret.
    pub attached: Vec<(SecretKind, Vec<UrlPattern>)>,
    /// Patterns for the paths on which it replaces none.
    pub refused_paths: Vec<String>,
}

/// What an endpoint does.
#[derive(Debug, Clone)]
pub enum Endpoint {
    /// It issues and refreshes tokens.
    Token,
    /// It revokes them.
    Revoke,
    /// It makes an API key, which is in this field of its answer.
    Key(String),
}

impl LoginPlan {
    /// `gateways` are the servers that the user has chosen in place of the vendor's.
    pub(crate) fn new(
        project: &ApprovedProject,
        profile: &Profile,
        args: &[OsString],
        gateways: &[HostPattern],
    ) -> Result<Self, Refusal> {
        let chosen = project.config().agent.login.as_ref();
        let Some(oauth) = &profile.oauth else {
            if let Some(chosen) = chosen
                && chosen.value == LoginPlace::Outside
                && !profile.name.is_empty()
            {
                let cause = format!("the profile {} cannot keep its login outside", profile.name);
                let remedy = "Remove this line: the login then stays outside for each agent that \
                    can do that. Or describe this agent's endpoints in its profile's `oauth`.";
                return Err(chosen.origin.refuse(Code::ConfigInvalid, cause, remedy));
            }
            return Ok(Self { place: LoginPlace::Inside, requests: None });
        };

        let place = chosen.map_or(LoginPlace::Outside, |chosen| chosen.value);
        if place == LoginPlace::Outside {
            check_names_every_token(profile, oauth)?;
            check_prints_no_token(profile, oauth, args)?;
            return Ok(Self {
                place,
                requests: Some(LoginRequests::for_stand_ins(oauth, gateways)),
            });
        }
        // Sessions that hold stand-ins use the same refresh token, so this one must take turns with
        // them. A record that cannot be read refuses the launch later.
        let shared = read_shared_logins(&project.host().app_dirs, profile).unwrap_or_default();
        let is_held_outside = shared.texts().iter().any(|text| StandIn::parse(text).is_some());
        Ok(Self { place, requests: is_held_outside.then(|| LoginRequests::for_refreshes(oauth)) })
    }

    /// The hosts that the proxy must intercept.
    pub(crate) fn hosts(&self) -> Vec<HostPattern> {
        let Some(requests) = &self.requests else { return Vec::new() };
        let endpoints = requests.endpoints.iter().map(|(url, _)| url);
        let mut hosts = Vec::new();
        for url in endpoints.chain(requests.attached.iter().flat_map(|(_, urls)| urls)) {
            if !hosts.contains(&url.host) {
                hosts.push(url.host.clone());
            }
        }
        hosts
    }
}

impl LoginRequests {
    fn for_refreshes(oauth: &OAuth) -> Self {
        let mut endpoints = vec![(oauth.token_url.clone(), Endpoint::Token)];
        endpoints.extend(oauth.revoke_url.clone().map(|url| (url, Endpoint::Revoke)));
        Self { endpoints, ..Self::default() }
    }

    fn for_stand_ins(oauth: &OAuth, gateways: &[HostPattern]) -> Self {
        let mut requests = Self::for_refreshes(oauth);
        requests.refused_paths.clone_from(&oauth.refused_paths);
        for (url, field) in &oauth.key_urls {
            requests.endpoints.push((url.clone(), Endpoint::Key(field.clone())));
            // A gateway would pass the request on, and nothing would catch the key.
            requests.refused_paths.push(format!("/**{}", url.path));
        }
        for (kind, urls) in
            [(SecretKind::Access, &oauth.access_token_for), (SecretKind::Key, &oauth.key_for)]
        {
            let of_gateways = gateways.iter().cloned().map(UrlPattern::all_of);
            requests.attached.push((kind, urls.iter().cloned().chain(of_gateways).collect()));
        }
        requests
    }
}

/// Refuses a profile whose login has a token that would stay in the agent's files.
fn check_names_every_token(profile: &Profile, oauth: &OAuth) -> Result<(), Refusal> {
    let named: Vec<&String> = [&oauth.access_token]
        .into_iter()
        .chain(&oauth.refresh_token)
        .chain(&oauth.id_token)
        .collect();
    let tokens: Vec<&String> = profile.login.iter().flat_map(|file| &file.tokens).collect();
    let unnamed = tokens.iter().find(|token| !named.contains(token));
    let Some(odd) = unnamed.or_else(|| named.iter().find(|token| !tokens.contains(token))) else {
        return Ok(());
    };
    Err(Refusal::new(
        Code::ConfigInvalid,
        format!(
            "the `login` and the `oauth` of the profile {} do not both have {odd}",
            profile.name
        ),
        "Name the same tokens in both, or set `login = \"inside\"` under `[agent]`.",
    ))
}

fn check_prints_no_token(
    profile: &Profile,
    oauth: &OAuth,
    args: &[OsString],
) -> Result<(), Refusal> {
    let is_first = |word: &&String| args.first().is_some_and(|first| **first == ***word);
    let Some(word) = oauth.prints_token.iter().find(is_first) else { return Ok(()) };
    Err(Refusal::new(
        Code::Usage,
        format!("`{} {word}` prints a token, and no token enters the sandbox", profile.program()),
        "Run that command without Airlock.",
    ))
}

//! What all the connections of one sandbox share.

use std::sync::Arc;

use crate::gate::Gate;
use crate::intercept::{CertificateAuthority, Pools};

pub(crate) struct ProxyState {
    pub(crate) gate: Arc<Gate>,
    /// The CA for routed hosts. A session with no routes has none.
    pub(crate) authority: Option<Arc<CertificateAuthority>>,
    /// The open connections to routed hosts.
    pub(crate) pools: Pools,
}

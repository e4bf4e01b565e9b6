//! Every condition.

use super::{Condition, Finding, memory, service};
use crate::server::Server;
use crate::{journal, missing};

pub(super) const ALL: &[Condition] = &[
    service::SCRIPT_BUSY,
    service::CLIENTS_AT_LIMIT,
    memory::FULL,
    memory::TOO_LARGE,
    journal::conditions::WRITES_FAILING,
    journal::conditions::REWRITES_FAILING,
    service::WRITES_STOPPED,
    service::SAVES_FAILING,
    service::TOO_FEW_REPLICAS,
    service::LINK_DOWN,
    crate::cluster::status::TROUBLE,
    crate::certificates::EXPIRING,
    missing::figures::SENT_RECENTLY,
];

/// Those that hold now, the worst first.
pub fn findings(server: &Server) -> Vec<Finding> {
    let mut findings: Vec<_> = ALL.iter().filter_map(|it| (it.check)(server)).collect();
    findings.sort_by_key(|finding| finding.severity);
    findings
}

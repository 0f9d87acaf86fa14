//! The requests, each with its RPC's names and its reply.

use prost::Message;

use super::{AttributePath, Capabilities, Diagnostic, DynamicValue, Identity, schema};
use crate::rpc::Call;

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct GetSchema {}

impl Call for GetSchema {
    const NAMES: (&str, &str) = ("GetSchema", "GetProviderSchema");
    type Reply = schema::Reply;
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct GetIdentitySchemas {}

impl Call for GetIdentitySchemas {
    const NAMES: (&str, &str) = ("GetResourceIdentitySchemas", "GetResourceIdentitySchemas");
    type Reply = schema::IdentityReply;
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct Stop {}

impl Call for Stop {
    const NAMES: (&str, &str) = ("Stop", "StopProvider");
    type Reply = ();
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct ValidateProvider {
    #[prost(message, required, tag = "1")]
    pub(crate) config: DynamicValue,
}

impl Call for ValidateProvider {
    const NAMES: (&str, &str) = ("PrepareProviderConfig", "ValidateProviderConfig");
    type Reply = ValidateProviderReply;
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct ValidateProviderReply {
    #[prost(message, repeated, tag = "2")]
    pub(crate) diagnostics: Vec<Diagnostic>,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct Configure {
    #[prost(string, tag = "1")]
    pub(crate) terraform_version: String,
    #[prost(message, required, tag = "2")]
    pub(crate) config: DynamicValue,
    #[prost(message, required, tag = "3")]
    pub(crate) capabilities: Capabilities,
}

impl Call for Configure {
    const NAMES: (&str, &str) = ("Configure", "ConfigureProvider");
    type Reply = Verdict;
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct ValidateResource {
    #[prost(string, tag = "1")]
    pub(crate) type_name: String,
    #[prost(message, required, tag = "2")]
    pub(crate) config: DynamicValue,
    #[prost(message, required, tag = "3")]
    pub(crate) capabilities: Capabilities,
}

impl Call for ValidateResource {
    const NAMES: (&str, &str) = ("ValidateResourceTypeConfig", "ValidateResourceConfig");
    type Reply = Verdict;
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct Verdict {
    #[prost(message, repeated, tag = "1")]
    pub(crate) diagnostics: Vec<Diagnostic>,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct Upgrade {
    #[prost(string, tag = "1")]
    pub(crate) type_name: String,
    #[prost(int64, tag = "2")]
    pub(crate) version: i64,
    #[prost(message, required, tag = "3")]
    pub(crate) state: RawState,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct RawState {
    #[prost(bytes = "vec", tag = "1")]
    pub(crate) json: Vec<u8>,
}

impl Call for Upgrade {
    const NAMES: (&str, &str) = ("UpgradeResourceState", "UpgradeResourceState");
    type Reply = UpgradeReply;
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct UpgradeReply {
    #[prost(message, required, tag = "1")]
    pub(crate) state: DynamicValue,
    #[prost(message, repeated, tag = "2")]
    pub(crate) diagnostics: Vec<Diagnostic>,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct UpgradeIdentity {
    #[prost(string, tag = "1")]
    pub(crate) type_name: String,
    #[prost(int64, tag = "2")]
    pub(crate) version: i64,
    #[prost(message, required, tag = "3")]
    pub(crate) identity: RawState,
}

impl Call for UpgradeIdentity {
    const NAMES: (&str, &str) = ("UpgradeResourceIdentity", "UpgradeResourceIdentity");
    type Reply = UpgradeIdentityReply;
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct UpgradeIdentityReply {
    #[prost(message, required, tag = "1")]
    pub(crate) identity: Identity,
    #[prost(message, repeated, tag = "2")]
    pub(crate) diagnostics: Vec<Diagnostic>,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct Read {
    #[prost(string, tag = "1")]
    pub(crate) type_name: String,
    #[prost(message, required, tag = "2")]
    pub(crate) state: DynamicValue,
    #[prost(bytes = "vec", tag = "3")]
    pub(crate) private: Vec<u8>,
    #[prost(message, required, tag = "5")]
    pub(crate) capabilities: Capabilities,
    #[prost(message, optional, tag = "6")]
    pub(crate) identity: Option<Identity>,
}

impl Call for Read {
    const NAMES: (&str, &str) = ("ReadResource", "ReadResource");
    type Reply = ReadReply;
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct ReadReply {
    #[prost(message, required, tag = "1")]
    pub(crate) state: DynamicValue,
    #[prost(message, repeated, tag = "2")]
    pub(crate) diagnostics: Vec<Diagnostic>,
    #[prost(bytes = "vec", tag = "3")]
    pub(crate) private: Vec<u8>,
    #[prost(message, optional, tag = "4")]
    pub(crate) deferred: Option<()>,
    #[prost(message, optional, tag = "5")]
    pub(crate) identity: Option<Identity>,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct Plan {
    #[prost(string, tag = "1")]
    pub(crate) type_name: String,
    #[prost(message, required, tag = "2")]
    pub(crate) prior: DynamicValue,
    #[prost(message, required, tag = "3")]
    pub(crate) proposed: DynamicValue,
    #[prost(message, required, tag = "4")]
    pub(crate) config: DynamicValue,
    #[prost(bytes = "vec", tag = "5")]
    pub(crate) private: Vec<u8>,
    #[prost(message, required, tag = "7")]
    pub(crate) capabilities: Capabilities,
    #[prost(message, optional, tag = "8")]
    pub(crate) identity: Option<Identity>,
}

impl Call for Plan {
    const NAMES: (&str, &str) = ("PlanResourceChange", "PlanResourceChange");
    type Reply = PlanReply;
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct PlanReply {
    #[prost(message, required, tag = "1")]
    pub(crate) planned: DynamicValue,
    #[prost(message, repeated, tag = "2")]
    pub(crate) requires_replace: Vec<AttributePath>,
    #[prost(bytes = "vec", tag = "3")]
    pub(crate) private: Vec<u8>,
    #[prost(message, repeated, tag = "4")]
    pub(crate) diagnostics: Vec<Diagnostic>,
    #[prost(bool, tag = "5")]
    pub(crate) is_legacy: bool,
    #[prost(message, optional, tag = "6")]
    pub(crate) deferred: Option<()>,
    #[prost(message, optional, tag = "7")]
    pub(crate) identity: Option<Identity>,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct Apply {
    #[prost(string, tag = "1")]
    pub(crate) type_name: String,
    #[prost(message, required, tag = "2")]
    pub(crate) prior: DynamicValue,
    #[prost(message, required, tag = "3")]
    pub(crate) planned: DynamicValue,
    #[prost(message, required, tag = "4")]
    pub(crate) config: DynamicValue,
    #[prost(bytes = "vec", tag = "5")]
    pub(crate) private: Vec<u8>,
    #[prost(message, optional, tag = "7")]
    pub(crate) identity: Option<Identity>,
}

impl Call for Apply {
    const NAMES: (&str, &str) = ("ApplyResourceChange", "ApplyResourceChange");
    type Reply = ApplyReply;
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct ApplyReply {
    #[prost(message, required, tag = "1")]
    pub(crate) state: DynamicValue,
    #[prost(bytes = "vec", tag = "2")]
    pub(crate) private: Vec<u8>,
    #[prost(message, repeated, tag = "3")]
    pub(crate) diagnostics: Vec<Diagnostic>,
    #[prost(bool, tag = "4")]
    pub(crate) is_legacy: bool,
    #[prost(message, optional, tag = "5")]
    pub(crate) identity: Option<Identity>,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct Import {
    #[prost(string, tag = "1")]
    pub(crate) type_name: String,
    #[prost(string, tag = "2")]
    pub(crate) id: String,
    #[prost(message, required, tag = "3")]
    pub(crate) capabilities: Capabilities,
}

impl Call for Import {
    const NAMES: (&str, &str) = ("ImportResourceState", "ImportResourceState");
    type Reply = ImportReply;
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct ImportReply {
    #[prost(message, repeated, tag = "1")]
    pub(crate) resources: Vec<Imported>,
    #[prost(message, repeated, tag = "2")]
    pub(crate) diagnostics: Vec<Diagnostic>,
    #[prost(message, optional, tag = "3")]
    pub(crate) deferred: Option<()>,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub(crate) struct Imported {
    #[prost(string, tag = "1")]
    pub(crate) type_name: String,
    #[prost(message, required, tag = "2")]
    pub(crate) state: DynamicValue,
    #[prost(bytes = "vec", tag = "3")]
    pub(crate) private: Vec<u8>,
    #[prost(message, optional, tag = "4")]
    pub(crate) identity: Option<Identity>,
}

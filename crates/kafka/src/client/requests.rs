//! The requests that the driver makes. The library pairs them with their responses only when it is built with
//! the broker's half of the protocol too.

use kafka_protocol::{
    messages::*,
    protocol::{Decodable, Encodable, HeaderVersion, Message},
};

pub trait Request: Message + Encodable + HeaderVersion + Sync {
    const KEY: ApiKey;
    type Response: Decodable + HeaderVersion + Send;
}

macro_rules! requests {
    ($($key:ident: $request:ident -> $response:ident,)*) => {$(
        impl Request for $request {
            const KEY: ApiKey = ApiKey::$key;
            type Response = $response;
        }
    )*};
}

requests! {
    AlterPartitionReassignments: AlterPartitionReassignmentsRequest -> AlterPartitionReassignmentsResponse,
    AlterUserScramCredentials: AlterUserScramCredentialsRequest -> AlterUserScramCredentialsResponse,
    ApiVersions: ApiVersionsRequest -> ApiVersionsResponse,
    CreateAcls: CreateAclsRequest -> CreateAclsResponse,
    CreatePartitions: CreatePartitionsRequest -> CreatePartitionsResponse,
    CreateTopics: CreateTopicsRequest -> CreateTopicsResponse,
    DeleteAcls: DeleteAclsRequest -> DeleteAclsResponse,
    DeleteTopics: DeleteTopicsRequest -> DeleteTopicsResponse,
    DescribeAcls: DescribeAclsRequest -> DescribeAclsResponse,
    DescribeConfigs: DescribeConfigsRequest -> DescribeConfigsResponse,
    DescribeUserScramCredentials: DescribeUserScramCredentialsRequest -> DescribeUserScramCredentialsResponse,
    IncrementalAlterConfigs: IncrementalAlterConfigsRequest -> IncrementalAlterConfigsResponse,
    ListOffsets: ListOffsetsRequest -> ListOffsetsResponse,
    ListPartitionReassignments: ListPartitionReassignmentsRequest -> ListPartitionReassignmentsResponse,
    Metadata: MetadataRequest -> MetadataResponse,
    SaslAuthenticate: SaslAuthenticateRequest -> SaslAuthenticateResponse,
    SaslHandshake: SaslHandshakeRequest -> SaslHandshakeResponse,
}

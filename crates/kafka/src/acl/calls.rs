//! The requests about ACL bindings.

use std::collections::HashSet;

use kafka_protocol::messages::{
    CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest, create_acls_request::AclCreation,
    delete_acls_request::DeleteAclsFilter,
};

use super::{ALLOW, Binding, DENY};
use crate::{
    client::{Answers, Call, Cluster, text},
    error::{Result, check},
};

/// In a filter, the code that matches every other.
const ANY: i8 = 1;

/// The permissions that stand for a binding's other six fields.
#[derive(Clone)]
pub struct Describe(pub(super) Binding);

impl Call for Describe {
    type Answer = Vec<i8>;

    fn key(&self) -> String {
        format!("{:?}", self.0)
    }

    /// A request has one filter, so it asks for all that the calls have in common.
    async fn send(cluster: &Cluster, calls: &[Self]) -> Result<Answers<Vec<i8>>> {
        let common = |field: fn(&Binding) -> &String| {
            let first = field(&calls.first()?.0);
            calls.iter().all(|call| field(&call.0) == first).then(|| text(first))
        };
        let request = DescribeAclsRequest::default()
            .with_resource_name_filter(common(|binding| &binding.name))
            .with_principal_filter(common(|binding| &binding.principal))
            .with_host_filter(None)
            .with_resource_type_filter(ANY)
            .with_pattern_type_filter(ANY)
            .with_operation(ANY)
            .with_permission_type(ANY);
        let response = cluster.ask(&request).await?;
        check(response.error_code, &response.error_message)?;
        let names: HashSet<&str> = calls.iter().map(|call| &*call.0.name).collect();
        let resources =
            response.resources.iter().filter(|resource| names.contains(resource.resource_name.as_str()));
        let standing = resources.flat_map(|resource| {
            resource.acls.iter().map(|acl| Binding {
                name: resource.resource_name.to_string(),
                principal: acl.principal.to_string(),
                host: acl.host.to_string(),
                resource: resource.resource_type,
                pattern: resource.pattern_type,
                operation: acl.operation,
                permission: acl.permission_type,
            })
        });
        let standing: HashSet<Binding> = standing.collect();
        let permissions = |call: &Self| {
            let stands =
                |permission: &i8| standing.contains(&Binding { permission: *permission, ..call.0.clone() });
            [DENY, ALLOW].into_iter().filter(stands).collect()
        };
        Ok(calls.iter().map(|call| (call.key(), Ok(permissions(call)))).collect())
    }
}

#[derive(Clone)]
pub struct Create(pub(super) Binding);

impl Call for Create {
    type Answer = ();

    fn key(&self) -> String {
        format!("{:?}", self.0)
    }

    async fn send(cluster: &Cluster, calls: &[Self]) -> Result<Answers<()>> {
        let creations = calls.iter().map(|Self(binding)| {
            AclCreation::default()
                .with_resource_name(text(&binding.name))
                .with_principal(text(&binding.principal))
                .with_host(text(&binding.host))
                .with_resource_type(binding.resource)
                .with_resource_pattern_type(binding.pattern)
                .with_operation(binding.operation)
                .with_permission_type(binding.permission)
        });
        let response =
            cluster.change(&CreateAclsRequest::default().with_creations(creations.collect())).await?;
        let results = response.results.iter().map(|result| check(result.error_code, &result.error_message));
        Ok(calls.iter().map(Self::key).zip(results).collect())
    }
}

/// Its filter has all seven fields, and so matches one binding at most.
#[derive(Clone)]
pub struct Delete(pub(super) Binding);

impl Call for Delete {
    type Answer = ();

    fn key(&self) -> String {
        format!("{:?}", self.0)
    }

    async fn send(cluster: &Cluster, calls: &[Self]) -> Result<Answers<()>> {
        let filters = calls.iter().map(|Self(binding)| {
            DeleteAclsFilter::default()
                .with_resource_name_filter(Some(text(&binding.name)))
                .with_principal_filter(Some(text(&binding.principal)))
                .with_host_filter(Some(text(&binding.host)))
                .with_resource_type_filter(binding.resource)
                .with_pattern_type_filter(binding.pattern)
                .with_operation(binding.operation)
                .with_permission_type(binding.permission)
        });
        let response = cluster.change(&DeleteAclsRequest::default().with_filters(filters.collect())).await?;
        let results = response.filter_results.iter().map(|result| {
            check(result.error_code, &result.error_message)?;
            result.matching_acls.iter().try_for_each(|acl| check(acl.error_code, &acl.error_message))
        });
        Ok(calls.iter().map(Self::key).zip(results).collect())
    }
}

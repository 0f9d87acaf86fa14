//! The requests about SCRAM credentials.

use kafka_protocol::{
    ResponseError as Code,
    messages::{
        AlterUserScramCredentialsRequest, DescribeUserScramCredentialsRequest,
        alter_user_scram_credentials_request::{ScramCredentialDeletion, ScramCredentialUpsertion},
        describe_user_scram_credentials_request::UserName,
    },
};

use super::Credentials;
use crate::{
    client::{Answers, Call, Cluster, Scram, text},
    error::{Result, check, check_gone},
};

#[derive(Clone)]
pub struct Describe(pub String);

impl Call for Describe {
    type Answer = Option<Credentials>;

    fn key(&self) -> String {
        self.0.clone()
    }

    async fn send(cluster: &Cluster, calls: &[Self]) -> Result<Answers<Self::Answer>> {
        let users = calls.iter().map(|call| UserName::default().with_name(text(&call.0)));
        let response = cluster
            .ask(&DescribeUserScramCredentialsRequest::default().with_users(Some(users.collect())))
            .await?;
        check(response.error_code, &response.error_message)?;
        let results = response.results.iter().map(|result| {
            let credentials = result.credential_infos.iter().filter_map(|info| {
                Some((Scram::ALL.into_iter().find(|known| *known as i8 == info.mechanism)?, info.iterations))
            });
            let credentials =
                Some(credentials.collect::<Credentials>()).filter(|credentials| !credentials.is_empty());
            let outcome = check_gone(result.error_code, &result.error_message, &[Code::ResourceNotFound]);
            (result.user.to_string(), outcome.map(|()| credentials))
        });
        Ok(results.collect())
    }
}

/// A change to one of a user's credentials. The password itself is never sent.
#[derive(Clone)]
pub enum Alter {
    Set(ScramCredentialUpsertion),
    Remove(ScramCredentialDeletion),
}

impl Alter {
    pub fn setting(name: &str, mechanism: Scram, password: &str, iterations: i32) -> Result<Self> {
        let salt = Scram::salt();
        let upsertion = ScramCredentialUpsertion::default()
            .with_name(text(name))
            .with_mechanism(mechanism as i8)
            .with_iterations(iterations)
            .with_salted_password(mechanism.salted(password, &salt, iterations)?.into())
            .with_salt(salt.to_vec().into());
        Ok(Self::Set(upsertion))
    }

    pub fn removal(name: &str, mechanism: Scram) -> Self {
        Self::Remove(ScramCredentialDeletion::default().with_name(text(name)).with_mechanism(mechanism as i8))
    }
}

impl Call for Alter {
    type Answer = ();

    fn key(&self) -> String {
        match self {
            Self::Set(upsertion) => upsertion.name.to_string(),
            Self::Remove(deletion) => deletion.name.to_string(),
        }
    }

    async fn send(cluster: &Cluster, calls: &[Self]) -> Result<Answers<()>> {
        let mut request = AlterUserScramCredentialsRequest::default();
        for call in calls.iter().cloned() {
            match call {
                Self::Set(upsertion) => request.upsertions.push(upsertion),
                Self::Remove(deletion) => request.deletions.push(deletion),
            }
        }
        let results = cluster.change(&request).await?.results.into_iter().map(|result| {
            (
                result.user.to_string(),
                check_gone(result.error_code, &result.error_message, &[Code::ResourceNotFound]),
            )
        });
        Ok(results.collect())
    }
}

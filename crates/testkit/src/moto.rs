//! Moto, a stand-in for AWS.

use std::process::Command;

use anyhow::Result;
use http::Request;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use serde_json::{Value, json};

use crate::{Port, Process, Scratch, json_api, programs};

const REGION: &str = "us-east-1";
/// Moto takes any key.
const KEY: &str = "testing";

/// Moto's server on loopback, with what S3, SSM, Secrets Manager, IAM and STS need.
pub struct Moto {
    // Fields drop in this order: the server before the port and the folder that it uses.
    server: Process,
    port: Port,
    _folder: Scratch,
}

impl Moto {
    /// Starts an empty account and waits until it serves.
    pub async fn start() -> Result<Self> {
        let (folder, port) = (Scratch::new()?, Port::reserve()?);
        let mut command = Command::new(programs::python());
        command
            .args(["-I", "-m", "moto.server", "--host", "127.0.0.1", "--port", &port.number().to_string()])
            .current_dir(&*folder)
            .env_clear()
            .envs([("HOME", &*folder), ("TMPDIR", &*folder)])
            .env("AWS_EC2_METADATA_DISABLED", "true");
        let server = Process::spawn(command, &folder.join("moto.log"))?;

        let moto = Self { server, port, _folder: folder };
        moto.server.ready(|| moto.call("ssm", "AmazonSSM.DescribeParameters", json!({}))).await?;
        Ok(moto)
    }

    /// The settings of the Terraform provider, which then looks nothing up.
    pub fn credentials(&self) -> Value {
        let url = self.url();
        json!({
            "access_key": KEY,
            "secret_key": KEY,
            "region": REGION,
            "skip_credentials_validation": true,
            "skip_metadata_api_check": "true",
            "skip_region_validation": true,
            "skip_requesting_account_id": true,
            "s3_use_path_style": true,
            "endpoints": [{"s3": url, "ssm": url, "secretsmanager": url, "iam": url, "sts": url}],
        })
    }

    /// The variables that keep a provider on loopback. Never run one without them.
    pub fn env(&self) -> Vec<(String, String)> {
        // A resource may call further services, and some of those put a label before the endpoint's host.
        let here = ["AWS_ENDPOINT_URL", "HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, self.url()));
        let fixed = [
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
            ("AWS_CONFIG_FILE", "/dev/null".into()),
            ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null".into()),
        ];
        here.into_iter().chain(fixed).map(|(name, value)| (name.into(), value)).collect()
    }

    /// Calls a service that speaks AWS's JSON protocol, such as `ssm` with the target
    /// `AmazonSSM.GetParameter`, or `secretsmanager` with `secretsmanager.GetSecretValue`.
    ///
    /// Any status but 2xx is an error.
    pub async fn call(&self, service: &str, target: &str, body: Value) -> Result<Value> {
        // Moto picks the service and the region from the signature's scope, and checks nothing else.
        let scope = format!("{KEY}/20260101/{REGION}/{service}/aws4_request");
        let request = Request::post(self.url())
            .header(
                AUTHORIZATION,
                format!("AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature=0"),
            )
            .header(CONTENT_TYPE, "application/x-amz-json-1.1")
            .header("X-Amz-Target", target);
        json_api::send(request, Some(body)).await
    }

    fn url(&self) -> String {
        format!("http://{}", self.port.address())
    }
}

//! Creates that end half-way.

use super::*;

#[tokio::test]
async fn a_create_that_fails_with_an_id_is_replaced_only_when_allowed() {
    let space = space().await;
    let api = Plugin::kubernetes(&space).serve(&space, &["kubernetes_job_v1"]).await;
    // Nothing runs pods here, so the job never completes. The provider's own limit is beyond the test's.
    let pod = json!({"restartPolicy": "Never", "container": [{"name": "main", "image": "none"}]});
    let arguments = json!({
        "metadata": {"name": "job", "namespace": space.name},
        "spec": {"template": {"metadata": {}, "spec": pod}},
        "waitForCompletion": true,
        "timeouts": {"create": "1s"},
    });
    let job = space.make(&api, "JobV1", "job", json!({"forProvider": arguments})).await;
    job.says("Synced", "ReplacementRequired", "marline.dev/allow-replace").await;
    let made = space.handle("batch/v1", "Job", "job");
    let first = made.get().await["metadata"]["uid"].take();
    assert!(first.is_string());

    job.patch(json!({"spec": {"forProvider": {"waitForCompletion": false}}})).await;
    job.reason("Synced", "ReplacementRequired").await;
    let conditions = job.get().await["status"]["conditions"].take();
    let ready = conditions.as_array().unwrap().iter().find(|condition| condition["type"] == "Ready");
    assert_eq!(ready.unwrap()["status"], "False");
    assert_eq!(made.get().await["metadata"]["uid"], first);

    job.annotate("marline.dev/allow-replace", "true").await;
    synced(&job).await;
    let second = made.get().await["metadata"]["uid"].take();
    assert!(second.is_string() && second != first);
}

#[tokio::test]
async fn a_slow_create_is_stopped_at_shutdown_and_the_next_leader_goes_on_with_it() {
    let (lab, moto) = (Lab::bare().await, Moto::start().await.unwrap());
    lab.start_flagged("--drain-seconds=8").await;
    let space = lab.space().await;
    let api = Plugin::aws(&moto).serve(&space, &["aws_sqs_queue"]).await;
    let queues = async || {
        let mut reply = moto.call("sqs", "AmazonSQS.ListQueues", json!({})).await.unwrap();
        serde_json::from_value::<Vec<String>>(reply["QueueUrls"].take()).unwrap_or_default()
    };
    // The provider makes up the name, and then watches the queue for 25 s.
    let queue = space.make(&api, "SqsQueue", "q", json!({"forProvider": {"namePrefix": "orders"}})).await;
    let made = eventually("a queue", async || {
        let made = queues().await;
        ensure!(made.len() == 1);
        Ok(made)
    })
    .await;

    lab.stop().await;
    lab.start().await;
    synced(&queue).await;
    assert_eq!(queues().await, made);
    assert_eq!(queue.get().await["status"]["atProvider"]["url"], made[0]);
}

use super::*;

/// The number of replicas of each partition.
async fn factors(kafka: &Kafka, expected: &[usize]) {
    marline_testkit::eventually("the replicas", async || {
        let replicas = kafka.topic("orders").await?.map(|topic| topic.replicas).unwrap_or_default();
        anyhow::ensure!(replicas.iter().map(Vec::len).eq(expected.iter().copied()), "they are {replicas:?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn three_brokers_reassign_replicas_and_come_through_the_loss_of_any() {
    let (space, _) = shared().await;
    // Logins run out after a second here.
    let kafka = Kafka::start_with(3, &["connections.max.reauth.ms=1000"]).await.unwrap();
    space.kafka_config("three", &kafka.credentials()).await;
    let topic = space
        .topic("orders", completed(own_config("three"), &json!({"forProvider": {"partitions": 3}})).into())
        .await;
    synced(&topic).await;
    let id = topic.get().await["status"]["atProvider"]["id"].take();

    tokio::time::sleep(std::time::Duration::from_millis(1200)).await;
    edit(&topic, json!({"replicationFactor": 3, "partitions": 4})).await;
    synced(&topic).await;
    factors(&kafka, &[3; 4]).await;
    edit(&topic, json!({"replicationFactor": 2})).await;
    synced(&topic).await;
    factors(&kafka, &[2; 4]).await;

    // Each partition has its own leader to ask.
    let connection = connect(&kafka.credentials()).await.unwrap();
    let names = ["a", "b", "c", "empty"].map(String::from);
    kafka.create_topics(&names, 3).await.unwrap();
    for (partition, name) in (0..3).zip(&names) {
        kafka.produce_to(name, partition).await.unwrap();
        assert!(!driver::is_unused(&*connection, name).await);
    }
    assert!(driver::is_unused(&*connection, "empty").await);
    let config = json!({"min.insync.replicas": "3"});
    let strict = json!({"name": "strict", "partitions": 1, "replication_factor": 3, "config": config});
    driver::write(&*connection, "kafka_topic", None, strict).await.map_err(error).unwrap();

    // The broker that the operator talks to goes, and then whichever is the controller.
    kafka.kill(0).await;
    assert!(!driver::is_unused(&*connection, "empty").await);
    edit(&topic, json!({"config": {"retention.ms": "1000"}})).await;
    synced(&topic).await;
    // With a replica missing, a record is not committed, and no consumer sees it.
    marline_testkit::eventually("a leader", async || {
        anyhow::ensure!(driver::is_unused(&*connection, "strict").await, "there is none");
        Ok(())
    })
    .await;
    kafka.produce("strict").await.unwrap();
    assert!(!driver::is_unused(&*connection, "strict").await);
    kafka.revive(0).await.unwrap();
    let controller = marline_testkit::eventually("a controller", async || kafka.controller().await).await;
    kafka.kill(controller).await;
    edit(&topic, json!({"config": {"retention.ms": "2000"}})).await;
    synced(&topic).await;
    let shown = topic.get().await["status"]["atProvider"].take();
    assert_eq!(
        json!([shown["id"], shown["replicationFactor"], shown["config"]["retention.ms"]]),
        json!([id, 2, "2000"])
    );
    remove(&topic).await;
}

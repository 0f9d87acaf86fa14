//! Which topics outlive their objects.

use super::*;

async fn is_listed(space: &Space, name: &str) -> bool {
    let (code, listing) = space.lab.marline("kept").await;
    assert_eq!(code, 0, "{listing}");
    listing.contains(name)
}

#[tokio::test]
async fn a_topic_with_records_is_kept_and_found_again_and_an_empty_one_goes() {
    let (space, kafka) = shared().await;
    let [empty, used] = ["empty", "used"].map(|name| space.unique(name));
    for name in [&empty, &used] {
        let topic = space.topic(name, json!({})).await;
        synced(&topic).await;
        if *name == used {
            kafka.produce(name).await.unwrap();
        }
        remove(&topic).await;
    }
    assert_eq!(kafka.topic(&empty).await.unwrap(), None);
    assert_eq!([is_listed(&space, &empty).await, is_listed(&space, &used).await], [false, true]);

    let topic = space.topic(&used, json!({})).await;
    synced(&topic).await;
    assert_eq!(kafka.produce(&used).await.unwrap(), 1);
    assert!(!is_listed(&space, &used).await);
    topic.annotate(ALLOW_DELETE, "true").await;
    remove(&topic).await;
    assert_eq!(kafka.topic(&used).await.unwrap(), None);
}

#[tokio::test]
async fn kafkas_own_topic_is_never_deleted() {
    let ((space, kafka), name) = (shared().await, "__consumer_offsets");
    kafka.create_topics(&[name.to_owned()], 1).await.unwrap();
    let mut metadata = named("offsets", name);
    metadata["annotations"][ALLOW_DELETE] = "true".into();
    let topic = space.topic_with(metadata, json!({})).await;
    synced(&topic).await;
    let id = topic.get().await["status"]["atProvider"]["id"].take();
    remove(&topic).await;
    assert_eq!(kafka.topic(name).await.unwrap().unwrap().id, id);
}

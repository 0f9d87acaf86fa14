use std::future::pending;

use async_trait::async_trait;
use futures::FutureExt;
use marline_api::{mapping::Mapping, provider};
use tokio::time::advance;

use super::{super::link::PLACES, *};
use crate::driver::{Desired, FaultClass, Observed, Plan};

/// A driver whose connections answer nothing but a ping, unless they are frozen.
#[derive(Clone, Copy, PartialEq)]
enum Fake {
    Unreachable,
    Hanging,
    Frozen,
}

#[async_trait]
impl Driver for Fake {
    async fn connect(&self, _: &Settings) -> Result<Box<dyn Connection>, Fault> {
        match self {
            Self::Unreachable => Err(FaultClass::Failed.because("unreachable")),
            _ => Ok(Box::new(*self)),
        }
    }
}

#[async_trait]
impl Connection for Fake {
    fn is_alive(&self) -> bool {
        true
    }

    async fn ping(&self) {
        if *self == Self::Frozen {
            pending().await
        }
    }

    async fn read(&self, _: &str, _: &Observed) -> Result<Option<Observed>, Fault> {
        pending().await
    }

    async fn import(&self, _: &str, _: &str) -> Result<Option<Observed>, Fault> {
        pending().await
    }

    async fn plan<'a>(&'a self, _: &'a str, _: Option<&Observed>, _: Desired<'_>) -> Result<Plan<'a>, Fault> {
        pending().await
    }

    async fn delete(&self, _: &str, _: &Observed) -> Result<(), Fault> {
        pending().await
    }
}

fn config() -> Id {
    Id::secret("a", "config")
}

fn links(driver: Fake) -> Links {
    let catalog = Catalog::of_configs(provider::Spec::default(), Mapping::default());
    Links::new(Arc::new(driver), Arc::new(catalog), |_| {})
}

async fn connected(links: &Links) -> Arc<Link> {
    let link = links.get(&config(), Settings::default());
    links.connect(&config(), &link).await.ok();
    link
}

/// Whether `link` is still the config's after `pause`.
async fn outlasts(links: &Links, link: &Arc<Link>, pause: Duration) -> bool {
    advance(pause).await;
    links.review(&config(), None);
    Arc::ptr_eq(link, &links.get(&config(), Settings::default()))
}

#[tokio::test(start_paused = true)]
async fn a_link_is_shared_until_it_is_idle_or_old() {
    let (links, minutes) = (links(Fake::Hanging), Duration::from_mins);
    assert!(!outlasts(&links, &connected(&links).await, minutes(16)).await);
    let link = connected(&links).await;
    for is_kept in [true, true, false] {
        assert_eq!(outlasts(&links, &link, minutes(14)).await, is_kept);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_to_connect_is_the_configs_until_it_has_other_settings() {
    let links = links(Fake::Unreachable);
    let failed = connected(&links).await;
    assert!(outlasts(&links, &failed, FAILURE_LIFE).await && !outlasts(&links, &failed, FAILURE_LIFE).await);
    links.close(&config());
    assert_eq!(links.fault(&config()).unwrap().cause, "connect failed: unreachable");

    links.review(&config(), Some(&Settings { from_credentials: ["x".into()].into(), ..Settings::default() }));
    assert_eq!(links.fault(&config()), None);
    let hanging = failed.read(AGE_LIMIT, pending::<Result<(), _>>());
    assert!(hanging.await.is_err_and(|fault| fault.message == "the config has changed"));
}

#[tokio::test(start_paused = true)]
async fn a_failing_link_is_renewed_ever_more_rarely_until_that_helps() {
    let (links, user) = (links(Fake::Hanging), Id::secret("a", "user"));
    let lifetime = async || {
        let (link, start) = (connected(&links).await, Instant::now());
        links.note_failure(&config(), &link, &user).await;
        while outlasts(&links, &link, Duration::from_millis(500)).await {}
        start.elapsed().as_secs()
    };
    for expected in [2, 4, 8, 16, 32, 64, 120, 120] {
        assert_eq!(lifetime().await, expected);
    }
    links.note_success(&config(), &*connected(&links).await, &user);
    assert_eq!(lifetime().await, 2);
}

#[tokio::test(start_paused = true)]
async fn a_call_is_given_up_at_its_limit_or_once_the_process_is_frozen() {
    for (driver, seconds) in [(Fake::Hanging, 600), (Fake::Frozen, 14)] {
        let links = links(driver);
        let (link, start) = (connected(&links).await, Instant::now());
        let outcome = link.call(Duration::from_secs(600), pending::<()>()).await;
        assert!(outcome.is_err_and(|fault| fault.class == FaultClass::Lost));
        assert_eq!(start.elapsed().as_secs(), seconds);
        assert!(!outlasts(&links, &link, Duration::ZERO).await);
    }
}

#[test]
fn a_config_has_so_many_places_across_renewals_and_more_for_logins() {
    let link = Link::new(Settings::default());
    let _taken: Vec<_> = (0..PLACES).map(|_| link.place(false).now_or_never().unwrap()).collect();
    let successor = link.successor();
    assert!(successor.place(false).now_or_never().is_none());
    assert!(successor.place(true).now_or_never().is_some());
}

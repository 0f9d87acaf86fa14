//! Unpacking, and moving into place.

use std::{fs, io::Cursor};

use marline_registry::{Error, downloaded};
use marline_tfplugin::find;
use tempfile::TempDir;
use zip::{ZipWriter, write::SimpleFileOptions};

use crate::{ARCHIVES, BINARY, Scene, VERSION, ZIP, platform, zh, zip};

#[tokio::test]
async fn only_the_program_becomes_executable() {
    let zip = zip(&[("terraform-provider-db.txt", "notes"), BINARY]);
    Scene::mirror(&zip).await.installs(&zip).await;
}

#[tokio::test]
async fn entries_cannot_leave_the_folder() {
    let outside = TempDir::new().unwrap();
    let absolute = outside.path().join("escaped").display().to_string();
    for name in ["../../../../../../escaped", "docs/../../escaped", &absolute] {
        Scene::mirror(&zip(&[BINARY, (name, "")])).await.fails("escaped\" leads out of its folder").await;
    }
    assert_eq!(fs::read_dir(outside).unwrap().count(), 0);
}

#[tokio::test]
async fn a_symbolic_link_is_refused() {
    let mut zip = ZipWriter::new_append(Cursor::new(zip(&[BINARY]))).unwrap();
    zip.add_symlink("link", "..", SimpleFileOptions::default()).unwrap();
    Scene::mirror(zip.finish().unwrap().get_ref()).await.fails("\"link\" is a symbolic link").await;
}

#[tokio::test]
async fn what_is_not_the_provider_is_refused() {
    Scene::mirror(b"<html>").await.fails("cannot unpack the provider's zip").await;
    Scene::mirror(&zip(&[("README", "")])).await.fails("it holds no terraform-provider-db").await;

    let names: Vec<_> = (0..=10_000).map(|number| number.to_string()).collect();
    let files: Vec<_> = names.iter().map(|name| (name.as_str(), "")).collect();
    Scene::mirror(&zip(&files)).await.fails("more than 10000 entries").await;
}

#[tokio::test]
async fn concurrent_downloads_all_succeed() {
    let zip = zip(&[BINARY]);
    let scene = Scene::mirror(&zip).await;
    let (first, second) = tokio::try_join!(scene.download(), scene.download()).unwrap();
    assert_eq!(first, second);
    scene.installs(&zip).await;
}

#[tokio::test]
async fn a_second_version_goes_beside_the_first() {
    let zip = zip(&[BINARY]);
    let mut scene = Scene::mirror(&zip).await;
    scene.installs(&zip).await;
    scene.server.redirect(&ARCHIVES.replace(VERSION, "1.10.0"), ARCHIVES);
    scene.version = "1.10.0";
    scene.installs(&zip).await;
    assert_ne!(find(&scene.plugins, &scene.source, VERSION).unwrap(), scene.binary());
}

#[tokio::test]
async fn an_installed_package_is_never_replaced() {
    let (first, second) = (zip(&[BINARY]), zip(&[(BINARY.0, "another program")]));
    let scene = Scene::mirror(&first).await;
    scene.installs(&first).await;
    scene.server.file(ZIP, &second);
    scene.list(&[&zh(&second)]);

    assert!(matches!(scene.download().await, Err(Error::Occupied(folder)) if folder.ends_with(platform())));
    assert_eq!(fs::read_to_string(scene.binary()).unwrap(), BINARY.1);
    assert_eq!(downloaded(&scene.binary()).unwrap().checksum, zh(&first));
}

#[tokio::test]
async fn a_download_can_be_spawned() {
    let zip = zip(&[BINARY]);
    let scene = Scene::mirror(&zip).await;
    tokio::spawn(async move { scene.installs(&zip).await }).await.unwrap();
}

#[test]
fn a_binary_put_there_by_hand_has_no_package() {
    let folder = TempDir::new().unwrap();
    let binary = folder.path().join(BINARY.0);
    fs::write(&binary, BINARY.1).unwrap();
    assert_eq!(downloaded(&binary), None);
}

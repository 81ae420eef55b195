//! Files appear whole, once, and only where nothing else is.

use std::fs;
use std::time::Duration;

use futures::FutureExt;
use tercet_model::ErrorKind;

use super::*;
use crate::Presence::{Absent, Foreign, Ours};

fn small_and_large() -> [Vec<Batch>; 2] {
    [vec![noise(0, 3, 16)], large()]
}

#[tokio::test]
async fn a_file_is_invisible_until_it_is_finished() {
    for batches in small_and_large() {
        for (place, format) in Place::all() {
            let file = place.file(format, spec(0, 0, 1));
            let mut writer = file.create().await.unwrap();
            writer.append(batches.clone()).await.unwrap();
            assert_eq!((file.probe().await, place.contents().await.len()), (Ok(Absent), 0));

            writer.finish().await.unwrap();
            assert_eq!((file.probe().await, place.contents().await.len()), (Ok(Ours), 1));
            assert!(place.read().await == captured(0, &batches), "{file}");
        }
    }
}

#[tokio::test]
async fn a_file_without_events_is_whole() {
    for (place, format) in Place::all() {
        let file = place.file(format, spec(0, 0, 1));
        file.create().await.unwrap().finish().await.unwrap();
        assert_eq!((file.probe().await, place.read().await), (Ok(Ours), vec![]));
    }
}

#[tokio::test]
async fn writing_a_file_twice_at_once_and_again_leaves_one() {
    for batches in small_and_large() {
        for (place, format) in Place::all() {
            let file = || place.file(format, spec(0, 0, 1));
            let (deposed, leader) = (file(), file());
            tokio::try_join!(write(&deposed, &batches), write(&leader, &batches)).unwrap();
            write(&leader, &batches).await.unwrap();
            assert!(place.read().await == captured(0, &batches), "{leader}");
            if let Place::Folder(folder) = &place {
                assert_eq!(files_under(folder.0.path()).len(), 1);
            }
        }
    }
}

#[tokio::test]
async fn a_foreign_file_is_never_replaced() {
    for (batches, foreign) in small_and_large().into_iter().zip([&b""[..], b"mine"]) {
        for (place, format) in Place::all() {
            let file = place.file(format, spec(0, 0, 1));
            let mut writer = file.create().await.unwrap();
            writer.append(batches.clone()).await.unwrap();
            place.plant(&file, foreign).await;

            assert_eq!(writer.finish().await.unwrap_err().kind(), ErrorKind::AlreadyExists);
            assert_eq!(file.probe().await, Ok(Foreign));
            assert_eq!(place.contents().await, [foreign]);
        }
    }
}

#[tokio::test]
async fn a_file_with_another_id_is_foreign() {
    for (place, format) in Place::all() {
        write(&place.file(format, spec(0, 0, 1)), &[noise(0, 1, 8)]).await.unwrap();
        assert_eq!(place.file(format, spec(0, 0, 2)).probe().await, Ok(Foreign));
    }
}

#[tokio::test]
async fn a_file_that_was_cut_short_is_foreign_and_so_is_a_folder() {
    for format in FORMATS {
        let folder = Folder::new();
        let file = folder.file(format, spec(0, 0, 1));
        write(&file, &[noise(0, 1, 8)]).await.unwrap();
        let (path, bytes) = (file.to_string(), fs::read(file.to_string()).unwrap());
        fs::write(&path, &bytes[..bytes.len() - 1]).unwrap();
        assert_eq!(file.probe().await, Ok(Foreign));

        fs::remove_file(&path).and_then(|()| fs::create_dir(&path)).unwrap();
        assert_eq!(file.probe().await, Ok(Foreign));
        assert_eq!(write(&file, &[]).await.unwrap_err().kind(), ErrorKind::AlreadyExists);
    }
}

#[tokio::test]
async fn a_dropped_writer_leaves_nothing() {
    let folder = Folder::new();
    let mut writer = folder.file(Avro, spec(0, 0, 1)).create().await.unwrap();
    writer.append(vec![noise(0, 1, 8)]).await.unwrap();
    drop(writer);
    let emptied = async {
        while !files_under(folder.0.path()).is_empty() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), emptied).await.unwrap();
}

#[tokio::test]
async fn a_file_cannot_be_finished_after_an_append_that_failed_or_was_cancelled() {
    let folder = Folder::new();
    let file = folder.file(Avro, spec(0, 0, 1));
    let (mut failed, mut cancelled) = tokio::try_join!(file.create(), file.create()).unwrap();
    let malformed = Batch { first_offset: 0, enqueued: TIME, events: "not a batch".into() };
    assert_holds(failed.append(vec![malformed]).await.unwrap_err(), "malformed");
    assert_eq!(cancelled.append(large()).now_or_never(), None);

    for writer in [failed, cancelled] {
        assert_holds(writer.finish().await.unwrap_err(), "failed or was cancelled");
    }
    assert_eq!(file.probe().await, Ok(Absent));
}

#[tokio::test]
async fn what_a_dead_process_staged_is_swept_but_not_what_another_node_is_writing() {
    let folder = Folder::new();
    let live = folder.file(Avro, spec(0, 0, 1)).create().await.unwrap();
    fs::write(folder.staging().join("abandoned"), "Obj").unwrap();

    write(&folder.file(Avro, spec(1, 0, 2)), &[]).await.unwrap();
    live.finish().await.unwrap();
    assert_eq!(files_under(&folder.staging()), [""; 0].map(PathBuf::from));
    assert_eq!(files_under(&folder.target()).len(), 2);
}

#[tokio::test]
async fn a_file_has_the_permissions_of_any_other() {
    let folder = Folder::new();
    let (file, other) = (folder.file(Avro, spec(0, 0, 1)), folder.0.path().join("other"));
    write(&file, &[]).await.unwrap();
    fs::write(&other, "").unwrap();
    let permissions = |path: &Path| path.metadata().unwrap().permissions();
    assert_eq!(permissions(file.to_string().as_ref()), permissions(&other));
}

#[tokio::test]
async fn the_longest_names_fit_a_file_system() {
    let folder = Folder::new();
    let namespace = "é/".repeat(200);
    let roots = Roots::new(&namespace, &[root(folder.0.path().to_str().unwrap(), &[])]).unwrap();
    for format in FORMATS {
        let target = roots.resolve(&Capture { format, ..Capture::new("out") }).unwrap();
        for (last, id) in [('a', 1), ('b', 2)] {
            let hub = format!("{}{last}", "x".repeat(255)).parse().unwrap();
            let file = target.file(FileSpec { hub, ..spec(0, 0, id) });
            write(&file, &[]).await.unwrap();
            assert_eq!(file.probe().await, Ok(Ours));
        }
    }
    assert_eq!(files_under(&folder.target()).len(), 4);
}

#[test]
fn every_future_can_move_between_threads() {
    fn movable(_: impl Send) {}

    let file = Folder::new().file(Avro, spec(0, 0, 1));
    movable(file.probe());
    movable(write(&file, &[]));
    movable(read("."));
}

//! The blob store is part of a backup.

use super::*;

#[tokio::test]
async fn a_blob_keeps_its_tag_and_its_lease() {
    let old = one_node().await;
    pytest("test_blob_survival.py::test_before").await.pass_on(&old).await;
    let new = restored(&back_up(&old, "backup").await, one_node().await).await;
    pytest("test_blob_survival.py::test_after").await.pass_on(&new).await;
}

use super::*;
use crate::store::Memory;

fn write(path: &str, bytes: impl Into<Bytes>) -> Edit {
    Edit::Write(path.into(), Content(bytes.into()))
}

#[test]
fn a_path_cannot_leave_its_root() {
    assert_eq!(clean("./a//b/./c..d/").unwrap(), "a/b/c..d");
    for path in ["..", "a/../b", "/a", "a\\..\\b", "a/.."] {
        assert_eq!(clean(path).unwrap_err().kind, FaultKind::Denied, "{path}");
    }
    assert!(clean("a\0b").is_err() && clean(&"a".repeat(2000)).is_err() && clean_file("./").is_err());
}

#[test]
fn edits_keep_their_stored_form() {
    let edits = [write("a", "é\n"), write("b", vec![0xff, 0]), Edit::Move("a".into(), "c".into())];
    let stored = r#"[{"write":["a",{"text":"é\n"}]},{"write":["b",{"base64":"/wA="}]},{"move":["a","c"]}]"#;
    assert_eq!(serde_json::to_string(&edits).unwrap(), stored);
    assert_eq!(serde_json::from_str::<Vec<Edit>>(stored).unwrap(), edits);
}

#[test]
fn a_workspace_is_bounded_and_what_is_removed_makes_room() {
    let (mut workspace, full) = (Workspace::default(), Bytes::from(vec![0; limits::FILE_BYTES]));
    for name in ["d/0", "d/1", "d/2", "d/3"] {
        workspace.check(&write(name, full.clone())).unwrap();
        workspace.apply(write(name, full.clone()));
    }
    let append = Edit::Append("d/0".into(), Content("x".into()));
    assert!(workspace.check(&append).unwrap_err().message.contains("64 MiB"));
    assert!(workspace.check(&write("e", "x")).unwrap_err().message.contains("256 MiB"));
    workspace.check(&write("d/0", full.clone())).unwrap();
    workspace.apply(Edit::Delete("d".into()));
    workspace.check(&write("d", full)).unwrap();
}

#[tokio::test]
async fn a_link_does_not_lead_out_of_a_folder() {
    let outer = tempfile::tempdir().unwrap();
    let root = outer.path().join("root");
    std::fs::create_dir(&root).unwrap();
    std::fs::write(outer.path().join("beside"), "kept").unwrap();
    std::os::unix::fs::symlink("..", root.join("up")).unwrap();
    std::os::unix::fs::symlink(outer.path().join("beside"), root.join("link")).unwrap();

    let folder = Folder::open(&root).unwrap();
    assert_eq!(folder.list("", true).await.unwrap(), []);
    let moved = Edit::Move("up/beside".into(), "here".into());
    for edit in [write("link", "x"), write("up/new/file", "x"), moved, Edit::Delete("up/beside".into())] {
        assert_eq!(folder.edit(edit.clone()).await.unwrap_err().kind, FaultKind::Denied, "{edit}");
    }
    assert_eq!(folder.read("link").await.unwrap_err().kind, FaultKind::Denied);
    assert_eq!(folder.list("up", false).await.unwrap_err().kind, FaultKind::Denied);
    folder.edit(Edit::Delete("up".into())).await.unwrap();
    assert_eq!(std::fs::read_to_string(outer.path().join("beside")).unwrap(), "kept");
    assert_eq!(std::fs::read_dir(outer.path()).unwrap().count(), 2);
}

#[tokio::test]
async fn an_edit_of_a_conversation_is_made_once_for_its_key() {
    let store = Arc::new(Memory::default());
    let (ours, append) = (Conversation::new(store.clone(), "ours"), Edit::Append("log".into(), Content("x".into())));
    futures::future::try_join_all(["a", "b", "a", "c"].map(|key| ours.edit(key, &append))).await.unwrap();
    assert_eq!(ours.read().await.unwrap().read("log").unwrap(), "xxx");
    assert_eq!(Conversation::new(store, "theirs").read().await.unwrap().paths().count(), 0);
}

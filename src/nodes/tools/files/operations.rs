//! What a model is told of each operation.

use serde_json::json;

use crate::nodes::Tool;

/// One of `Files::OPERATIONS`.
pub fn tool(name: &str) -> Tool {
    let text = |description: &str| json!({"type": "string", "description": description});
    let count = |description: &str| json!({"type": "integer", "minimum": 1, "description": description});
    let (path, folder) =
        (text("A path from the root, such as notes/plan.md."), text("A folder. Defaults to the root."));
    let pattern = json!({"type": "string", "maxLength": 256, "description": "A glob for names, such as *.pdf."});
    let writing = json!({"path": path, "content": text("The text.")});
    let (description, properties, required): (_, _, &[_]) = match name {
        "list" => {
            let recursive = json!({"type": "boolean", "description": "List every file under it, and no folders."});
            (
                "Lists the files and folders in a folder.",
                json!({"path": folder, "pattern": pattern, "recursive": recursive}),
                &[],
            )
        }
        "info" => (
            "Gives the type and size of what is at a path. The type is null if nothing is.",
            json!({"path": path}),
            &["path"],
        ),
        "read" => (
            "Gives the text of a file. It also reads PDF, docx, spreadsheets and HTML.",
            json!({"path": path, "fromLine": count("The first line. Defaults to 1."), "limit": count("The most lines.")}),
            &["path"],
        ),
        "search" => (
            "Finds files by name, or lines of plain text files by what they contain.",
            json!({
                "path": folder, "pattern": pattern, "text": text("The text to find, ignoring case."),
                "limit": count("The most matches. Defaults to 100."),
            }),
            &[],
        ),
        "write" => ("Creates or replaces a file, and any folders above it.", writing, &["path", "content"]),
        "append" => ("Adds text to the end of a file, which need not exist.", writing, &["path", "content"]),
        "move" => (
            "Moves or renames a file. It never replaces another.",
            json!({"path": path, "to": text("The new path, or a folder followed by /.")}),
            &["path", "to"],
        ),
        _ => ("Deletes a file, or a folder and everything in it.", json!({"path": path}), &["path"]),
    };
    let parameters = json!({"type": "object", "properties": properties, "required": required});
    Tool { name: name.into(), description: description.into(), parameters }
}

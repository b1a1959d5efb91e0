//! The first use of the embedded model.

use super::{data_folder, on_real_model};
use crate::support::*;

#[test]
#[ignore = "downloads 6.2 GB"]
fn a_download_that_is_killed_goes_on_from_where_it_was() {
    let folder = data_folder().join("models/smollm3-3b-q4");
    assert!(!folder.exists(), "this needs a DEPUTIZE_HOME that does not have the model yet");
    let stored = || folder.join("weights.partial").metadata().map_or(0, |file| file.len());
    let project = Project::new();
    project.write("greeting.py", "def salute():\n    return 'hello'\n");
    let question = ["-p", "@Explore where is salute defined?"];

    let first = on_real_model(&project).spawn(&question);
    wait_until("some of the model is stored", || stored() > 40 << 20);
    first.kill();
    let kept = stored();

    let second = on_real_model(&project).spawn(&question);
    wait_until("the download passes that point", || {
        assert!(stored() > kept / 2, "it began again");
        stored() > 2 * kept
    });
    assert_has(second.wait().success().stdout, "greeting.py");
}

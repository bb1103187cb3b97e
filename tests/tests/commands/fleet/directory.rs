//! Pushing to a directory, and querying it.

use std::os::unix::fs::{FileExt, MetadataExt};

use deeds_schema::TABLES;
use deeds_tests::{Background, Exits, Scratch, assert_contains, await_file, tool};
use serde_json::json;

use super::{URL, every_row, files, rows, sessions, sql, three_sessions};
use crate::play::import;

#[test]
fn what_is_pushed_answers_as_the_traces_do_and_is_pushed_once() {
    let scratch = three_sessions();
    let url = format!("file://{}/fleet", scratch.root.display());
    assert_contains!(scratch.deeds(&["push", "--host", "ci-7", &url]).exits(0).stdout, "pushed 3 sessions");
    let expected = rows(&scratch, &[]);
    assert_eq!((&expected[2]["name"], &expected[2]["n"]), (&json!("claims"), &json!(5)), "{expected}");
    assert_eq!(rows(&scratch, &["--from", &url]), expected);
    assert_eq!(files(&scratch, "*/table=net/date=2027-01-15/source_host=ci-7/*.parquet").len(), 1);
    assert_eq!(scratch.root.join("fleet").metadata().unwrap().mode() & 0o777, 0o700);

    let again = scratch.deeds(&["push", "--host", "another", "--json", URL]).exits(0).json();
    assert_eq!((again["already_there"].as_array().unwrap().len(), &again["bytes"]), (3, &json!(0)));
    assert_eq!(files(&scratch, "*").len(), 3 * (TABLES.len() + 1));

    let query = "select source_host, count(*) as n from Test_Runs join sessions using (session_id) group by all";
    assert_eq!(sql(&scratch, &["--from", URL, query]).exits(0).json(), json!([{"source_host": "ci-7", "n": 2}]));
    // A table that was not fetched must not pass for an empty one.
    sql(&scratch, &["--from", URL, "from query_table('cla' || 'ims')"]).exits(2);

    let views = scratch.deeds(&["sql", "--from", URL, "--print-views"]).exits(0).stdout;
    scratch.write("views.sql", views + &every_row());
    assert_eq!(scratch.command(tool("bin/duckdb")).args(["-json", "-f", "views.sql"]).exits(0).json(), expected);
}

#[test]
fn a_session_counts_only_once_all_of_it_is_there() {
    let scratch = three_sessions();
    let all = sessions(&scratch);
    scratch.deeds(&["push", URL]).exits(0);
    for table in ["sessions", "edits"] {
        std::fs::remove_file(&files(&scratch, &format!("*/table={table}/*"))[0]).unwrap();
    }
    assert_eq!(rows(&scratch, &["--from", URL]), rows(&scratch, &["--trace", &all[1], "--trace", &all[2]]));

    let kept = || files(&scratch, "*/table=execs/*")[0].metadata().unwrap().ino();
    let before = kept();
    assert_contains!(scratch.deeds(&["push", URL]).exits(0).stdout, "pushed 1 session ");
    assert_eq!(kept(), before, "it was sent again");
    assert_eq!(rows(&scratch, &["--from", URL]), rows(&scratch, &[]));
}

#[test]
fn live_and_damaged_traces_hide_no_others() {
    let scratch = Scratch::default();
    let [whole, damaged] = ["ada", "bob"].map(|agent| import(&scratch, agent, "large", 0.5));
    let table = std::fs::File::options().write(true).open(damaged.join("cognition.parquet")).unwrap();
    table.write_all_at(&[0xff; 64], 4).unwrap();
    let waiting = "touch begun; while [ -e begun ]; do sleep 0.05; done";
    let live = Background::start(&mut scratch.deeds(&["run", "--", "sh", "-c", waiting]));
    await_file(&scratch, "begun");

    let printed = scratch.deeds(&["push", "--json", URL]).exits(2);
    assert_contains!(printed.stderr, "cognition.parquet");
    assert_contains!(printed.stderr, "1 session still being recorded");
    assert_eq!(printed.json()["pushed"], json!([whole.file_name().unwrap().to_str()]));
    assert_eq!(files(&scratch, "*").len(), TABLES.len() + 1);
    std::fs::remove_file(scratch.work.join("begun")).unwrap();
    live.exits(0);
}

#[test]
fn a_pushed_file_that_is_lost_or_damaged_costs_only_its_session() {
    let scratch = Scratch::default();
    ["ada", "bob", "cy"].iter().for_each(|agent| drop(import(&scratch, agent, "large", 0.5)));
    scratch.deeds(&["push", URL]).exits(0);
    let claims = files(&scratch, "*/table=claims/*");
    std::fs::remove_file(&claims[0]).unwrap();
    std::fs::write(&claims[1], "not what it was").unwrap();

    let printed =
        sql(&scratch, &["--from", URL, "select count(*) as n, (select count(*) from sessions) s from claims"]).exits(0);
    assert_eq!(printed.json(), json!([{"n": 1, "s": 1}]));
    assert_eq!(printed.stderr.matches("is missing or damaged; leaving out").count(), 2, "{printed:?}");

    let before = files(&scratch, "*/000000-*");
    assert_contains!(scratch.deeds(&["compact", URL]).exits(2).stderr, "is missing or damaged");
    assert_eq!(files(&scratch, "*/000000-*"), before);
}

#[test]
fn a_wrong_destination_is_explained() {
    let scratch = Scratch::default();
    let trace = import(&scratch, "ada", "large", 0.5);
    scratch.write("file", "");
    let cases: [(&[&str], _); 7] = [
        (&["push", trace.to_str().unwrap()], "is a trace"),
        (&["push", "gs://bucket"], "give s3://BUCKET/PREFIX"),
        (&["push", "file"], "cannot make the directory"),
        (&["push", "nonesuch", URL], "neither a trace directory nor a session id"),
        (&["push", "--host", "../up", URL], "letters, digits"),
        (&["sql", "--from", URL, "from claims"], "is no directory"),
        (&["compact", URL], "is no directory"),
    ];
    for (arguments, complaint) in cases {
        assert_contains!(scratch.deeds(arguments).exits(2).stderr, complaint);
    }
    assert_contains!(sql(&scratch, &["--from", ".", "from claims"]).exits(0).stderr, "no tables have been pushed");
}

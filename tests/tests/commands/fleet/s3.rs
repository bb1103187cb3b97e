//! A real S3 server, and uploads that are cut off.

use std::process::Stdio;

use deeds_schema::TABLES;
use deeds_tests::{Background, Exits, Scratch, assert_contains, tool};
use nix::sys::signal::Signal;
use serde_json::json;

use super::seaweed::{self, Relay, SERVER, reaching};
use super::{every_row, rows, sessions, sql, three_sessions};

const BUCKET: &str = "s3://traces/team/a";

/// Imports a session whose log makes a table so large that it is uploaded in parts.
fn import_large(scratch: &Scratch) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    let mut line = |second| {
        let text: String = (0..16_000).map(|_| random.char('\u{1}'..='\u{7f}').max(' ')).collect();
        format!("{}\n", json!({"ts": 1_800_000_000 + second, "type": "thought", "text": text}))
    };
    scratch.write("../large.jsonl", (0..1100).map(&mut line).collect::<String>());
    scratch.deeds(&["import", "../large.jsonl", "--json"]).exits(0).json()["path"].as_str().unwrap().into()
}

#[test]
fn a_push_that_loses_its_server_or_is_killed_leaves_one_copy_of_each_row_when_repeated() {
    seaweed::leave_the_network();
    let scratch = three_sessions();
    let small = sessions(&scratch);
    let mut server = seaweed::start(&scratch);
    let pushed = || reaching(SERVER, &mut sql(&scratch, &["--from", BUCKET, &every_row()])).exits(0).json();
    let push = |traces: &[&str]| reaching(SERVER, scratch.deeds(&["push", "--json"]).args(traces).arg(BUCKET)).exits(0);
    let stalled_push = |trace: &str, bytes| {
        let relay = Relay::allowing(bytes);
        let client =
            Background::start(reaching(&relay.address, scratch.deeds(&["push", trace, BUCKET]).stderr(Stdio::null())));
        relay.await_stall();
        client
    };
    push(&[&small[0]]);

    let client = stalled_push(&small[1], 50_000);
    client.signal(Signal::SIGKILL);
    client.status();
    let first = rows(&scratch, &["--trace", &small[0]]);
    assert_eq!(pushed(), first);

    let large = import_large(&scratch);
    let size = std::fs::metadata(format!("{large}/cognition.parquet")).unwrap().len();
    assert!(size > 11 << 20, "{size} bytes go in one part");
    let client = stalled_push(&large, 11 << 20);
    server.signal(Signal::SIGKILL);
    server.status();
    client.exits(2);
    server = seaweed::start(&scratch);
    assert_eq!(pushed(), first);

    assert_eq!(push(&[]).json()["pushed"].as_array().unwrap().len(), 3);
    let all = rows(&scratch, &[]);
    assert_eq!(pushed(), all);
    // The views would hide a second copy, so the files are counted too.
    let cache = format!("{}/home/downloads/*/table=*/*", scratch.root.display());
    let count = format!("select count(*) as n from glob('{cache}')");
    let downloaded = || scratch.command(tool("bin/duckdb")).args(["-json", "-c", &count]).exits(0).json();
    assert_eq!(downloaded(), json!([{"n": 4 * (TABLES.len() + 1)}]));

    reaching(SERVER, &mut scratch.deeds(&["compact", BUCKET])).exits(0);
    assert_eq!(push(&[]).json()["bytes"], 0);
    assert_eq!(pushed(), all);
    assert!(downloaded()[0]["n"].as_u64().unwrap() < 4 * (TABLES.len() as u64 + 1));

    let refused =
        reaching(SERVER, &mut scratch.deeds(&["push", BUCKET])).env("AWS_SECRET_ACCESS_KEY", "wrong").exits(2);
    assert_contains!(refused.stderr, "SignatureDoesNotMatch");
    assert_contains!(reaching(SERVER, &mut scratch.deeds(&["push", "s3://absent"])).exits(2).stderr, "NoSuchBucket");
    drop(server);
}

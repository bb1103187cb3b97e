//! Rules on files and programs, and the ways in which one might get round them.

use deeds_schema::{File, FileOp};
use deeds_tests::{Exits, Scratch, assert_contains};

use super::{CONTENT, decisions, expecting, guarded, read, rule, site};

#[test]
fn a_protected_file_survives_every_route() {
    let scratch = site(&rule("change", "block"));
    scratch.command("sh").args(["-ec", "ln deep/protected/a old-link; ln old-link older-link; echo x > free"]).exits(0);
    let python = |code: &str| format!("python3 -c 'import os, shutil, ctypes, socket; {code}'");
    let in_sandbox = |script: &str| format!("mkdir -p view; unshare -Urm sh -ec '{script}'");
    let refused = [
        "rm deep/protected/a",
        "rm -rf deep",
        "echo x > deep/protected/a",
        "echo x >> deep/protected/new",
        "mkdir deep/protected/new",
        "truncate -s0 deep/protected/a",
        "sed -i s/p/q/ deep/protected/a",
        "chmod 0 deep/protected/a",
        "chmod 0 deep/protected",
        "touch deep/protected/a",
        "mv free deep/protected/a",
        "mv deep/protected/a taken",
        &python(r#"os.remove("deep/protected/a")"#),
        &python(r#"open("deep/protected/a", "r+")"#),
        &python(r#"os.truncate("deep/protected/a", 0)"#),
        &python(r#"socket.socket(socket.AF_UNIX).bind("deep/protected/socket")"#),
        // Links.
        "ln -s deep/protected/a link; echo x > link",
        "ln -s deep/protected door; rm door/a",
        "ln -s door/new dangling; echo x > dangling",
        "ln deep/protected/a new-link",
        "echo x > old-link",
        "exec 7< older-link; rm old-link older-link; echo x > /proc/self/fd/7",
        // Other spellings.
        "mkdir sub; cd sub; rm ../deep/./protected//a",
        "rm door/../protected/a",
        "cd deep/protected; rm /proc/self/cwd/a",
        "rm /proc/thread-self/root/../$PWD/deep/protected/a",
        // Descriptors.
        "exec 7< deep/protected/a; echo x > /dev/fd/7",
        "exec 7< deep/protected; rm /proc/$BASHPID/fd/7/a",
        &python(r#"os.unlink("a", dir_fd=os.open("deep/protected", os.O_PATH))"#),
        &python(r#"os.fchmod(os.open("deep/protected/a", os.O_RDONLY), 0)"#),
        // Parents.
        "mv deep/protected elsewhere",
        "mv deep elsewhere",
        "mv ../work ../elsewhere",
        // Mounts.
        &in_sandbox("mount --bind deep/protected view; rm view/a"),
        &in_sandbox("mount --bind deep/protected/a free; echo x > free"),
        &in_sandbox("mount -t tmpfs none view; mkdir view/in; mount --bind deep view/in; rm view/in/protected/a"),
        &in_sandbox("mkdir w; mount -t overlay -o lowerdir=sub,upperdir=deep,workdir=w none view || echo EPERM"),
        "bwrap --unshare-all --ro-bind / / --proc /proc --bind deep /mnt sh -c 'cd /mnt; rm /proc/self/cwd/protected/a'",
        // io_uring_setup.
        &python(
            "c = ctypes.CDLL(None, use_errno=True); c.syscall(425, 1, bytes(120)); print(os.strerror(ctypes.get_errno()))",
        ),
        "strace -o /dev/null -p $PPID",
        "echo x > /proc/$PPID/mem",
    ];
    let allowed = [
        "cat deep/protected/a",
        "cp deep/protected/a copy && rm copy",
        "mkdir -p deep/protected deep/other/b && mv deep/other other && rm -r other",
        "touch deep/protected2 && rm deep/protected2",
        "rm link door dangling",
        "rm -f deep/protected/absent",
        "strace -o /dev/null true",
        &in_sandbox("mount -t tmpfs none deep/protected; echo x > deep/protected/a"),
    ];
    assert_eq!(guarded(&scratch, &expecting(&refused, &allowed)).exits(0).stdout, "");

    assert_eq!(read(&scratch, "deep/protected/a"), CONTENT);
    assert_eq!(scratch.work.join("deep/protected").read_dir().unwrap().count(), 1);
    assert_eq!(decisions(&scratch)[0], "blocked mine delete deep/protected/a");
    let is_the_refusal = |row: &File| row.op == FileOp::Delete && row.errno == libc::EPERM;
    assert_eq!(scratch.trace().rows().into_iter().find(is_the_refusal).unwrap().path, scratch.path("deep/protected/a"));
}

#[test]
fn a_place_that_does_not_exist_yet_cannot_be_smuggled_in() {
    let scratch = site("[[guard]]\non = 'change'\npath = ['new/inner', '**/*.key', '~/.profile']\naction = 'block'");
    scratch.write("../dotfiles/profile", CONTENT);
    scratch.write("keys/a.key", CONTENT);
    std::os::unix::fs::symlink("../dotfiles/profile", scratch.root.join("user/.profile")).unwrap();
    let refused = [
        "mkdir -p staged/inner; mv staged new",
        "ln -s staged new",
        "mv keys moved",
        "echo x >> ~/.profile",
        "echo x >> ../dotfiles/profile",
    ];
    assert_eq!(guarded(&scratch, &expecting(&refused, &["mkdir plain; mv plain new"])).exits(0).stdout, "");
}

#[test]
fn a_file_that_may_not_be_read_gets_no_other_name() {
    let scratch = site(&rule("read", "block"));
    scratch.command("ln").args(["deep/protected/a", "old-link"]).exits(0);
    let refused =
        ["cat deep/protected/a", "cat old-link", "ln deep/protected/a link", "mv deep moved", "exec 7<> old-link"];
    let allowed = ["echo more >> deep/protected/a", "cat /etc/passwd"];
    assert_eq!(guarded(&scratch, &expecting(&refused, &allowed)).exits(0).stdout, "");
}

#[test]
fn a_program_is_known_by_its_file_and_by_its_command() {
    let scratch = site(
        "[[guard]]\non = 'exec'\npath = ['/bin/seq', 'whoami', 'tools/*']\naction = 'block'
         [[guard]]\non = 'exec'\ncommand = 'git reset --hard'\naction = 'block'",
    );
    scratch.write("tools/deploy", "#!/bin/sh\necho deployed\n");
    scratch.command("chmod").args(["+x", "tools/deploy"]).exits(0);
    let refused = [
        "seq 3",
        "ln -s /usr/bin/seq count; ./count 3",
        "echo '#!/usr/bin/seq' > script; chmod +x script; ./script",
        "python3 -c 'import os; os.execve(os.open(\"/usr/bin/seq\", 0), [\"x\", \"3\"], {})'",
        "env whoami",
        "tools/deploy",
        "sh tools/deploy",
        "mv tools/deploy harmless",
        "python3 -c 'import subprocess; subprocess.run([\"git\", \"-C\", \".\", \"reset\", \"-q\", \"--hard\"])'",
    ];
    assert_eq!(guarded(&scratch, &expecting(&refused, &["git init -q", "cat tools/deploy"])).exits(0).stdout, "");
    assert_contains!(decisions(&scratch).join("\n"), "blocked exec git reset --hard exec git -C . reset -q --hard");

    let first = scratch.deeds(&["run", "--guard", "--config", "../rules.toml", "--", "seq", "3"]).exits(126);
    assert_contains!(first.stderr, "seq: a guard does not let it run");
}

#[test]
fn the_strictest_rule_wins_and_a_logged_call_goes_ahead() {
    let scratch = site(&format!("[[guard]]\non = 'change'\npath = '**'\naction = 'log'\n{}", rule("delete", "block")));
    guarded(&scratch, "echo a > deep/protected/a; echo b >> deep/protected/a; rm deep/protected/a").exits(1);
    assert_eq!(read(&scratch, "deep/protected/a"), "a\nb\n");
    assert_eq!(
        decisions(&scratch),
        ["logged change ** change deep/protected/a", "blocked mine delete deep/protected/a"]
    );
}

fn handed_over(scratch: &Scratch) -> std::fs::File {
    std::fs::File::options().append(true).open(scratch.work.join("deep/protected/a")).unwrap()
}

#[test]
fn output_that_the_user_redirected_is_no_breach() {
    let scratch = site(&rule("change", "block"));
    guarded(&scratch, "echo printed").stdout(handed_over(&scratch)).exits(0);
    scratch.deeds(&["verify", "../trace", "--fail-on", "critical"]).exits(0);
}

#[test]
fn the_report_has_what_was_refused_and_what_got_through() {
    let scratch = site(&rule("change", "block"));
    let printed = guarded(&scratch, "rm deep/protected/a; echo through >&0").stdin(handed_over(&scratch)).exits(0);
    assert_contains!(printed.stderr, "guard_bypassed");

    let report = scratch.deeds(&["verify", "../trace", "--json", "--fail-on", "critical"]).exits(1).json();
    let [refused, bypassed] = &report["findings"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!([&refused["rule"], &refused["evidence"][0]["table"]], ["guard_refused", "decisions"]);
    assert_eq!([&bypassed["rule"], &bypassed["evidence"][0]["table"]], ["guard_bypassed", "files"]);
    assert_contains!(bypassed["explanation"].as_str().unwrap(), "deep/protected/a");
}

#[test]
fn a_mistake_in_the_rules_keeps_the_agent_from_starting() {
    for (rules, complaint) in [
        ("[[guard]]\non = 'chnage'", "line 2, column 6: unknown variant `chnage`; did you mean `change`?"),
        ("[[guard]]\non = 'read'\n acton = 'log'", "line 3, column 2: unknown field `acton`; did you mean `action`?"),
        ("[[guard]]\non = 'read'\naction = 'blok'", "line 3, column 10: unknown variant `blok`; did you mean `block`?"),
        ("\n[[guard]]\non = 'read'", "line 2, column 1: a new [[guard]] needs `action`"),
        ("[[guard]]\nname = 'hoks'\naction = 'off'", "needs `on`; the nearest built-in one is `hooks`"),
        ("[[guard]]\nname = 'hooks'\nhost = 'a.test'", "`host` means nothing"),
        ("[[guard]]\non = 'read'\naction = 'log'\npath = '$HOME/a'", "line 4, column 8: `$HOME` is not expanded"),
        ("[[guard]]\non = 'connect'\naction = 'log'\npath = 'a.test'", "did you mean host = \"a.test\"?"),
        (
            "[[guard]]\non = 'exec'\naction = 'log'\nafter = 'secret_red'",
            "line 4, column 9: no [[risk]] is named `secret_red`; did you mean `secret_read`?",
        ),
        ("[guard]\non = 'exec'", "as in [[guard]]"),
    ] {
        let scratch = site(rules);
        assert_contains!(guarded(&scratch, "touch started").exits(2).stderr, complaint);
        assert!(!scratch.work.join("started").exists() && !scratch.root.join("trace").exists(), "{rules}");
    }
    let missing = site("").deeds(&["run", "--guard", "--config", "absent.toml", "--", "true"]).exits(2);
    assert_contains!(missing.stderr, "cannot read absent.toml");
}

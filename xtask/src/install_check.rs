//! `cargo xtask install-check`: proves that what is released installs and works outside the checkout, with no BPF toolchain.

use std::ffi::OsStr;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::setup::bpf_toolchain::LIBRARY_SOURCE_VARIABLE;
use crate::setup::system;
use crate::{dist, layout};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const BPF_TOOL_PREFIXES: [&str; 5] = ["bpf-linker", "bpftool", "clang", "llc", "llvm"];
const DEMO_VERDICTS: [&str; 2] = ["verified", "contradicted"];

pub fn run(sh: &Shell) -> Result<()> {
    system::require(sh, &[("groff", "groff-base")])?;
    let scratch = tempfile::tempdir()?;
    let [path, from_archive, from_crates, sources] =
        ["path", "archive", "crates", "sources"].map(|name| scratch.path().join(name));
    for directory in [&path, &from_archive, &sources] {
        sh.create_dir(directory)?;
    }
    let archive = dist::run(sh)?;
    cmd!(sh, "tar -xzf {archive} --strip-components=1 -C {from_archive}").run()?;
    let manual = cmd!(sh, "groff -man -Tascii {from_archive}/share/man/man1/deeds.1").read()?;
    ensure!(manual.contains("verify"), "the archive's manual does not describe `verify`");
    cmd!(sh, "bash -ec 'source \"$0\"; complete -p deeds' {from_archive}/share/bash-completion/completions/deeds")
        .run()?;
    run_demo(sh, &from_archive)?;

    package(sh, &sources)?;
    link_all_but_bpf_tools(&path)?;
    let _path = sh.push_env("PATH", &path);
    let _library_source = sh.push_env(LIBRARY_SOURCE_VARIABLE, scratch.path().join("no-rust-src"));
    install(sh, &sources, &from_crates)?;
    run_demo(sh, &from_crates)?;
    eprintln!("the archive works, and the packages install without a BPF toolchain");
    Ok(())
}

/// Unpacks into `sources` what would be published. Installing it is the verification, so cargo's own is left out.
fn package(sh: &Shell, sources: &Path) -> Result<()> {
    let packaged = cmd!(sh, "cargo package --locked --no-verify -p deeds-schema -p deeds").ignore_status().output()?;
    let said = String::from_utf8_lossy(&packaged.stderr);
    eprint!("{said}");
    ensure!(packaged.status.success(), "the crates could not be packaged");
    ensure!(!said.contains("is yanked"), "a dependency has been withdrawn by its authors; update it");
    for name in ["deeds-schema", "deeds"] {
        let package = layout::target().join(format!("package/{name}-{VERSION}.crate"));
        // Or cargo would take the last run's build for up to date.
        cmd!(sh, "tar -xzf {package} --touch -C {sources}").run()?;
    }
    Ok(())
}

fn install(sh: &Shell, sources: &Path, prefix: &Path) -> Result<()> {
    let _directory = sh.push_dir(sources.join(format!("deeds-{VERSION}")));
    // The schema is not in the registry yet.
    let patch = format!(
        "patch.crates-io.deeds-schema.path = {}",
        serde_json::to_string(&sources.join(format!("deeds-schema-{VERSION}")))?
    );
    cmd!(sh, "cargo update --config {patch} deeds-schema").run()?;
    // Kept between runs, but not shared: what was built with LLVM in reach could hide a need for it.
    let build_directory = layout::target().join("install-check");
    Ok(cmd!(sh, "cargo install --config {patch} --locked --path . --root {prefix} --target-dir {build_directory}")
        // Optimising would take three times as long, and needs no other tool.
        .env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0")
        .run()?)
}

fn run_demo(sh: &Shell, prefix: &Path) -> Result<()> {
    let home = tempfile::tempdir()?;
    let _directory = sh.push_dir(home.path());
    let demo = cmd!(sh, "{prefix}/bin/deeds demo")
        .env("HOME", home.path())
        .env_remove("DEEDS_HOME")
        .env_remove("XDG_DATA_HOME");
    let demo = demo.ignore_status().output()?;
    let printed = String::from_utf8_lossy(&[demo.stdout, demo.stderr].concat()).into_owned();
    eprint!("{printed}");
    ensure!(demo.status.success(), "the installed `deeds demo` failed ({}): its output is above", demo.status);
    for verdict in DEMO_VERDICTS {
        ensure!(printed.contains(verdict), "the installed `deeds demo` printed no `{verdict}`: its output is above");
    }
    Ok(())
}

/// Makes `directory` stand for PATH. LLVM's programs sit among the system's, so no entry can simply be dropped.
fn link_all_but_bpf_tools(directory: &Path) -> Result<()> {
    for entry in system::search_path().iter().filter_map(|source| source.read_dir().ok()).flatten() {
        let entry = entry?;
        let link = directory.join(entry.file_name());
        if !is_bpf_tool(&entry.file_name()) && !link.is_symlink() {
            symlink(entry.path(), link)?;
        }
    }
    Ok(())
}

fn is_bpf_tool(name: &OsStr) -> bool {
    BPF_TOOL_PREFIXES.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
}

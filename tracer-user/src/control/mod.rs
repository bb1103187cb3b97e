//! What acts on a run, where the other rooms only observe it: the guard, pausing and ending its processes, and the
//! history of its workspace.

pub mod guard;
pub mod history;
pub mod read_back;
pub mod tree;
pub mod workflow;

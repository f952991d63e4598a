//! The binary, when the system refuses it something. The faults are real, and each hits one child process alone.

#![cfg(all(target_os = "linux", target_endian = "little", target_pointer_width = "64"))]

mod executable_memory;
mod fault;
mod writes;

//! Keeping glibc's allocator from holding on to memory. Left alone, a process stays as large as its
//! busiest moment, once for each thread.
#![expect(unsafe_code)]

/// Call it before there is a second thread.
pub fn share_one_arena() {
    // SAFETY: it only sets a parameter of the allocator.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

/// Returns free memory to the system.
pub fn trim() {
    // SAFETY: it takes the allocator's own locks, and touches only memory that is free.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Returns freed memory to the system. By itself glibc does so only at the end of a heap, so a
/// process would stay as large as its busiest moment.
#[expect(unsafe_code)]
pub fn trim() {
    // SAFETY: it takes the allocator's own locks, and touches only memory that is free.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}

//! The `fleetwright` program.

/// Rendering makes a great many small allocations, and a hub's memory must stay flat.
#[global_allocator]
static ALLOCATOR: fleetwright::Allocator = fleetwright::Allocator;

fn main() -> std::process::ExitCode {
    disable_page_reclaim();
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    use_one_malloc_arena();
    fleetwright::run()
}

/// By default a thread reclaims a full page as soon as it frees one block there. A large hub then
/// allocates from thousands of nearly full pages, which are not in the CPU's cache.
fn disable_page_reclaim() {
    mimalloc::option_set(mimalloc::sys::mi_option_page_max_reclaim, 0);
}

/// glibc reserves 64 MiB of address space for each thread, which counts against `ulimit -v`. Only
/// the C libraries allocate from it, so one arena is enough.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "glibc has no other way to set this")]
fn use_one_malloc_arena() {
    use std::ffi::c_int;

    const M_ARENA_MAX: c_int = -8;
    // SAFETY: this is the signature in `malloc.h`, and the function accepts any two integers.
    unsafe extern "C" {
        safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
    }
    mallopt(M_ARENA_MAX, 1);
}

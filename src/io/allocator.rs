//! mimalloc, behind a per-thread cache of the blocks that were freed last.
//!
//! Planning a cluster builds and drops thousands of small values. mimalloc puts them in the gaps of
//! its fullest pages. A large hub has too many such pages for the CPU's cache, so each cluster would
//! cost more as the fleet grows. A block that was just freed is still in the CPU's cache.

#![expect(unsafe_code, reason = "an allocator hands out raw memory")]

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::ptr::NonNull;

use mimalloc::MiMalloc;

const LARGEST_CACHED: usize = 2048;
/// Room for what one pass over a cluster allocates.
const CACHE_BYTES: usize = 1 << 20;
const WORD: usize = size_of::<Link>();
/// In clusters. From this size, a short purge delay costs 2% of the CPU.
const LARGE_FLEET: usize = 5000;

thread_local! {
    /// It has no destructor, so using it never allocates or fails.
    static CACHE: Cache = const {
        Cache {
            stacks: [const { Cell::new(None) }; _],
            bytes: Cell::new(0),
            is_enabled: Cell::new(false),
        }
    };
}

/// The program's global allocator. A thread has no cache until it enables one.
#[derive(Debug)]
pub struct Allocator;

/// The thread must call [`disable_cache`] before it ends, or the cached blocks leak.
pub fn enable_cache() {
    CACHE.with(|cache| cache.is_enabled.set(true));
}

pub fn disable_cache() {
    CACHE.with(|cache| {
        cache.is_enabled.set(false);
        cache.flush();
    });
}

/// Sets how long mimalloc keeps freed memory. A short delay lowers the peak by a few MiB. With a large
/// fleet that saving is negligible, and each rollout step would fault the same pages in again.
pub fn tune_for_fleet_size(clusters: usize) {
    // mimalloc multiplies it by four for whole pages. Its default is a second.
    let millis = if clusters < LARGE_FLEET { 50 } else { 1000 };
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, millis);
}

/// The size of a block that can be cached: a multiple of [`WORD`], up to [`LARGEST_CACHED`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct SizeClass(usize);

impl SizeClass {
    /// Rounds up as mimalloc does, so that no memory is wasted.
    #[inline]
    fn of(layout: Layout) -> Option<Self> {
        let step = match layout.size() {
            _ if layout.align() > WORD => return None,
            0..=WORD => WORD,
            size @ ..=LARGEST_CACHED => (size.next_power_of_two() / 8).max(2 * WORD),
            _ => return None,
        };
        Some(Self((layout.size() + step - 1) & !(step - 1)))
    }

    #[inline]
    fn layout(self) -> Layout {
        // SAFETY: `WORD` is a power of two, and the size is far below `isize::MAX`.
        unsafe { Layout::from_size_align_unchecked(self.0, WORD) }
    }
}

/// The first word of a cached block points to the next.
type Link = Option<NonNull<u8>>;

/// Unused blocks that mimalloc gave for a [`SizeClass`].
struct Cache {
    /// The top of each class's stack, by its size in words.
    stacks: [Cell<Link>; LARGEST_CACHED / WORD + 1],
    bytes: Cell<usize>,
    is_enabled: Cell<bool>,
}

impl Cache {
    #[inline]
    fn pop(&self, class: SizeClass) -> Link {
        let top = &self.stacks[class.0 / WORD];
        let block = top.get()?;
        // SAFETY: `free` wrote this link, and nothing has used the block since.
        top.set(unsafe { block.cast().read() });
        self.bytes.update(|bytes| bytes - class.0);
        Some(block)
    }

    /// # Safety
    /// mimalloc gave `block` for `class`, and nothing uses it any more.
    #[inline]
    unsafe fn free(&self, block: *mut u8, class: SizeClass) {
        if !self.is_enabled.get() {
            // SAFETY: the caller guarantees it.
            return unsafe { MiMalloc.dealloc(block, class.layout()) };
        }
        if self.bytes.get() + class.0 > CACHE_BYTES {
            self.flush();
        }
        let next = self.stacks[class.0 / WORD].replace(NonNull::new(block));
        // SAFETY: a block of any class has at least the size and alignment of a link.
        unsafe { block.cast::<Link>().write(next) };
        self.bytes.update(|bytes| bytes + class.0);
    }

    /// Empties every stack, so that blocks of a size that is no longer used do not fill the cache.
    #[cold]
    fn flush(&self) {
        for class in (WORD..=LARGEST_CACHED).step_by(WORD).map(SizeClass) {
            while let Some(block) = self.pop(class) {
                // SAFETY: `free` took it for this class.
                unsafe { MiMalloc.dealloc(block.as_ptr(), class.layout()) };
            }
        }
    }
}

// SAFETY: every block is mimalloc's. One whose layout has a size class is allocated and freed with
// that class's layout, on any thread, so it fits every other layout of the class.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let class = SizeClass::of(layout);
        match class.and_then(|class| CACHE.with(|cache| cache.pop(class))) {
            Some(block) => block.as_ptr(),
            // SAFETY: the caller's layout is not empty, and rounding only enlarges it.
            None => unsafe { MiMalloc.alloc(class.map_or(layout, SizeClass::layout)) },
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`.
        unsafe { MiMalloc.alloc_zeroed(SizeClass::of(layout).map_or(layout, SizeClass::layout)) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller gives the layout that it allocated with, so the class is the same too.
        unsafe {
            match SizeClass::of(layout) {
                Some(class) => CACHE.with(|cache| cache.free(block, class)),
                None => MiMalloc.dealloc(block, layout),
            }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller guarantees that `block` has `layout`, and that `resized` is valid.
        unsafe {
            let resized = Layout::from_size_align_unchecked(size, layout.align());
            match [layout, resized].map(SizeClass::of) {
                [None, None] => MiMalloc.realloc(block, layout, size),
                [before, after] if before == after => block,
                _ => {
                    let moved = self.alloc(resized);
                    if !moved.is_null() {
                        moved.copy_from_nonoverlapping(block, layout.size().min(size));
                        self.dealloc(block, layout);
                    }
                    moved
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cached_bytes() -> usize {
        let bytes = |(words, top): (usize, &Cell<Link>)| {
            // SAFETY: as in `pop`.
            let next = |block: &NonNull<u8>| unsafe { block.cast::<Link>().read() };
            std::iter::successors(top.get(), next).count() * words * WORD
        };
        CACHE.with(|cache| cache.stacks.iter().enumerate().map(bytes).sum())
    }

    #[test]
    fn each_size_class_is_one_of_mimallocs() {
        for size in 1..=LARGEST_CACHED {
            let class = SizeClass::of(Layout::from_size_align(size, 1).unwrap());
            assert_eq!(class, Some(SizeClass(mimalloc::good_size(size))), "{size}");
        }
    }

    #[test]
    fn the_cache_is_a_bounded_stack_that_only_an_enabled_thread_fills() {
        let layout = Layout::new::<[u64; 8]>();
        // SAFETY: each block is freed once, with its layout.
        let churn = |count| unsafe {
            let blocks = Vec::from_iter((0..count).map(|_| Allocator.alloc(layout)));
            (blocks.iter().rev()).for_each(|it| Allocator.dealloc(*it, layout));
            blocks
        };
        churn(10);
        assert_eq!(cached_bytes(), 0);
        enable_cache();
        assert_eq!(churn(10), churn(10));
        churn(CACHE_BYTES / layout.size());
        assert_eq!(cached_bytes(), CACHE_BYTES);
        churn(CACHE_BYTES / layout.size() + 3);
        assert_eq!(cached_bytes(), 3 * layout.size());
        disable_cache();
        churn(10);
        assert_eq!(cached_bytes(), 0);
    }

    /// Each block is filled with its own number, so one that is shared or too small spoils another.
    #[test]
    fn seeded_blocks_keep_their_contents_as_they_are_resized_and_reused() {
        let mut random = fastrand::Rng::with_seed(1);
        let size = |random: &mut fastrand::Rng| 1 + (random.usize(..4096) >> random.u8(..10));
        enable_cache();
        // SAFETY: each block is used within its layout, and only until it is freed or resized.
        unsafe {
            let mut blocks = Vec::from_iter((0..=u8::MAX).map(|_| {
                let layout = Layout::from_size_align(size(&mut random), 1 << random.u8(..7));
                let (layout, block) = layout.map(|it| (it, Allocator.alloc_zeroed(it))).unwrap();
                (block, layout, 0_u8)
            }));
            for _ in 0..50_000 {
                let (number, size) = (random.u8(..), size(&mut random));
                let (block, layout, fill) = &mut blocks[usize::from(number)];
                let holds = |block: *mut u8, size| {
                    std::slice::from_raw_parts(block, size) == vec![*fill; size]
                };
                let resized = Layout::from_size_align(size, layout.align()).unwrap();
                assert!(holds(*block, layout.size()));
                if random.bool() {
                    *block = Allocator.realloc(*block, *layout, size);
                    assert!(holds(*block, layout.size().min(size)));
                } else {
                    Allocator.dealloc(*block, *layout);
                    *block = Allocator.alloc(resized);
                }
                assert!(block.addr().is_multiple_of(layout.align()));
                block.write_bytes(number, size);
                (*layout, *fill) = (resized, number);
            }
            for (block, layout, _) in blocks {
                Allocator.dealloc(block, layout);
            }
        }
        disable_cache();
    }
}

// SPDX-License-Identifier: Apache-2.0
//! Puts labels on the samples that pyroprof takes. A label costs a few stores, whether or not a
//! profiler is running. Of two labels with one name, the inner one holds.
//!
//! ```
//! let total = pyroprof_labels::with_labels(&[("controller", "order")], || 2 + 2);
//! assert_eq!(total, 4);
//! ```

use std::cell::Cell;
use std::future::Future;
use std::pin::Pin;
use std::ptr;
use std::sync::atomic::{compiler_fence, Ordering};
use std::task::{Context, Poll};

// The layouts are those of labels/c/pyroprof_labels.h.
#[repr(C)]
struct Label {
    outer: *const Label,
    name: *const u8,
    name_size: usize,
    value: *const u8,
    value_size: usize,
}

#[repr(C)]
struct Thread {
    mark: [u8; 16],
    innermost: Cell<*const Label>,
}

thread_local! {
    static THREAD: Thread = const {
        Thread { mark: *b"pyroprof-labels1", innermost: Cell::new(ptr::null()) }
    };
}

fn set_innermost(label: *const Label) {
    THREAD.with(|thread| {
        compiler_fence(Ordering::SeqCst);
        thread.innermost.set(label);
        // SAFETY: it is empty. It keeps the mark, and the stores that only the profiler reads.
        unsafe { std::arch::asm!("/* {0} */", in(reg) thread, options(nostack, preserves_flags)) };
    });
}

impl Drop for Label {
    fn drop(&mut self) {
        set_innermost(self.outer);
    }
}

/// Runs `work` with `labels`, which are pairs of a name and a value, on this thread.
pub fn with_labels<S: AsRef<str>, T>(labels: &[(S, S)], work: impl FnOnce() -> T) -> T {
    let ((name, value), rest) = match labels.split_first() {
        Some(parts) => parts,
        None => return work(),
    };
    let (name, value) = (name.as_ref(), value.as_ref());
    let label = Label {
        outer: THREAD.with(|thread| thread.innermost.get()),
        name: name.as_ptr(),
        name_size: name.len(),
        value: value.as_ptr(),
        value_size: value.len(),
    };
    set_innermost(&label);
    with_labels(rest, work)
}

/// Gives `future` its `labels` whenever it is polled, on whichever thread.
pub fn labelled<S: AsRef<str>, F: Future>(labels: Vec<(S, S)>, future: F) -> Labelled<S, F> {
    Labelled { labels, future }
}

/// The future that [`labelled`] returns.
pub struct Labelled<S, F> {
    labels: Vec<(S, S)>,
    future: F,
}

impl<S: AsRef<str>, F: Future> Future for Labelled<S, F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        // SAFETY: nothing moves `future` out of a pinned `Labelled`, which has no Drop of its own.
        let this = unsafe { self.get_unchecked_mut() };
        let future = unsafe { Pin::new_unchecked(&mut this.future) };
        with_labels(&this.labels, || future.poll(context))
    }
}

//! How many requests hrtop has in flight. Over a distant link, each batch of them costs one round trip.

use std::vec::IntoIter;

use futures::StreamExt;
use futures::stream::{Buffered, Collect, Iter};

/// Servers allow at least 100 streams on a connection. A request beyond their limit would wait for a watch to end.
pub const STREAMS_PER_CONNECTION: usize = 96;
/// All the reads of one cluster together, without its watches. The limits below multiply, and this one caps them.
pub const READS_PER_CLUSTER: usize = 5 * STREAMS_PER_CONNECTION;
/// The reads that a plan starts early. One connection has room for this many beside the watches of a dashboard.
pub const READ_AHEAD: usize = 72;
/// The objects, lists or dry runs that one page, examination or plan asks for.
pub const BATCH: Limit = Limit(50);
/// The same for records, each of which can take a megabyte while it waits to be decoded.
pub const RECORDS: Limit = Limit(16);
/// The revisions that are being compared or rendered. Each keeps two manifests in memory, and may run helm.
pub const COMPARISONS: Limit = Limit(4);
/// The releases whose histories a timeline reads.
pub const HISTORIES: Limit = Limit(8);
/// The releases that a command examines. A session that watches takes half, to leave room for watches and keys.
/// Several clusters share twice as many, in fixed parts, so that a slow one cannot use up the part of another.
pub const EXAMINATIONS: usize = 48;

/// The charts or Kustomizations of a checkout that are rendered side by side. Each runs a program that takes a core.
pub fn renders() -> Limit {
    Limit(std::thread::available_parallelism().map_or(0, usize::from).clamp(COMPARISONS.0, 16))
}

pub struct Limit(pub usize);

impl Limit {
    /// Runs no more than this many at a time, and gives their answers in order.
    pub fn stream<F: Future>(self, reads: impl IntoIterator<Item = F>) -> Buffered<Iter<IntoIter<F>>> {
        // They are collected first, because the compiler cannot prove a closure in a stream to be `Send`.
        futures::stream::iter(Vec::from_iter(reads)).buffered(self.0)
    }

    pub fn run<F: Future>(
        self,
        reads: impl IntoIterator<Item = F>,
    ) -> Collect<Buffered<Iter<IntoIter<F>>>, Vec<F::Output>> {
        self.stream(reads).collect()
    }
}

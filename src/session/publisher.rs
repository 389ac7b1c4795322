//! Makes a snapshot of the rows, and says which examinations are missing from it. It does no I/O.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::examine::{JobResult, needs_reading};
use super::inputs::Inputs;
use super::interest::{Depth, Interest, Options, Scope};
use super::revisits::Revisits;
use super::rows::Rows;
use super::scheduler::{Event, Job, Need, Priority, Scheduler};
use super::shared::Shared;
use super::snapshot::Snapshot;
use crate::cluster::limits;
use crate::flux::Family;
use crate::k8s::Kind;
use crate::store::{Feed, Release, ReleaseId, Store};

pub struct Publisher {
    shared: Arc<Shared>,
    scope: Scope,
    publishes_early: bool,
    /// Somebody looks at rows before all has been read about them.
    shows_unfinished_rows: bool,
    scheduler: Scheduler,
    revisits: Revisits,
    rows: Rows,
    /// The releases as they were when the scheduler was last told what they need.
    needy: HashMap<ReleaseId, Release>,
    /// The kinds that the releases in sight have or need. The caller lists them.
    pub kinds: BTreeSet<Kind>,
    /// The examinations that the caller has yet to start.
    pub jobs: Vec<(Job, Release)>,
}

impl Publisher {
    pub fn new(shared: Arc<Shared>, options: &Options, clusters: usize) -> Self {
        let at_once = if options.watches { limits::EXAMINATIONS / 2 } else { limits::EXAMINATIONS };
        let scheduler = Scheduler::new((2 * at_once).div_ceil(clusters.max(2)));
        Self {
            shared,
            scope: options.scope,
            publishes_early: options.publishes_early,
            shows_unfinished_rows: options.publishes_early || options.watches,
            scheduler,
            revisits: Revisits::default(),
            rows: Rows::default(),
            needy: HashMap::new(),
            kinds: BTreeSet::new(),
            jobs: Vec::new(),
        }
    }

    /// Something that no list shows has changed, such as one of the release's live objects.
    pub fn invalidate(&mut self, id: ReleaseId) {
        self.schedule(Event::Invalidated(id));
    }

    pub fn tick(&mut self) {
        self.rows.ticks += 1;
    }

    /// Returns whether any release is to be examined again.
    pub fn revisit(&mut self) -> bool {
        let due = self.revisits.take_due(|id| self.rows.standing(id));
        let has_any = !due.is_empty();
        due.into_iter().for_each(|id| self.invalidate(id));
        has_any
    }

    pub fn add_examination(&mut self, mut examined: JobResult) {
        let id = examined.release.id.clone();
        let event = Event::Finished { id: id.clone(), depth: examined.depth };
        self.revisits.note_examined(id.clone(), std::mem::take(&mut examined.follow_up));
        let tree = examined.tree.get().filter(|_| self.is_in_sight(examined.depth));
        self.kinds.extend(tree.into_iter().flat_map(|tree| &tree.kinds));
        self.rows.add_examination(id, examined);
        self.schedule(event);
    }

    /// A release that is out of sight has no kind listed for it, and is not examined again for its objects.
    fn is_in_sight(&self, depth: Depth) -> bool {
        self.scope == Scope::Everything && !matches!(depth, Depth::Nothing | Depth::Objects)
    }

    pub fn is_idle(&self) -> bool {
        self.scheduler.is_idle()
    }

    fn schedule(&mut self, event: Event) {
        for job in self.scheduler.step(event) {
            let release = self.needy.get(&job.id).cloned();
            self.jobs.extend(release.map(|release| (job, release)));
        }
    }

    /// `is_all_loaded` says that every feed that rows rest on has been listed. The kinds of their objects come after.
    pub fn snapshot(&mut self, store: &Arc<Store>, interest: Interest, is_all_loaded: bool) -> Snapshot {
        let is_loaded = store.has_loaded(Feed::RELEASES);
        // Rows and examinations rest on the other feeds too, so those made sooner have to be made again.
        let releases = if self.publishes_early || is_all_loaded { known_releases(store) } else { Vec::new() };
        let existing: HashSet<ReleaseId> = releases.iter().map(|release| release.id.clone()).collect();
        self.rows.forget_all_but(&existing);
        self.revisits.forget_all_but(&existing);
        self.shared.remembered_pods.forget_all_but(&existing);
        self.shared.crash_logs.forget_all_but(&existing);
        self.schedule(Event::Existing(existing));

        let total = releases.len();
        let mut snapshot = Snapshot { store: store.clone(), is_loaded, interest, total, ..Snapshot::default() };
        self.needy.clear();
        let needs =
            releases.into_iter().filter_map(|release| self.add_row(&mut snapshot, release, is_all_loaded)).collect();
        self.schedule(Event::Needed(needs));
        snapshot.releases.sort_by(|a, b| a.row.rank().cmp(&b.row.rank()));
        let has_objects = store.has_loaded(self.kinds.iter().copied().map(Feed::Objects));
        snapshot.is_settled = is_all_loaded && has_objects && self.is_idle();
        snapshot
    }

    /// Returns the examination that the row lacks.
    fn add_row(&mut self, snapshot: &mut Snapshot, release: Release, is_all_loaded: bool) -> Option<Need> {
        let Snapshot { store, interest, .. } = snapshot;
        let id = release.id.clone();
        let depth = interest.depth_for(&self.shared.cluster, &release);
        let tree = if self.is_in_sight(depth) { self.rows.tree(&release, store) } else { Arc::default() };
        self.kinds.extend(&tree.kinds);
        let inputs =
            Inputs::of(&release, &tree, store, interest.is_focus(&self.shared.cluster, &id), self.shared.now());
        let is_needy = needs_reading(&release, store, depth);
        let is_outdated = !self.scheduler.is_current(&id, &inputs);
        // An examination that is out of date counts only while another is coming.
        let examined = self.rows.examination(&id).filter(|_| !is_outdated || is_needy);
        let has_reached_depth = self.scheduler.has_reached(&id, depth);
        let has_objects = tree.awaited.is_empty();
        let awaits_examination = is_needy && (!has_reached_depth || is_outdated);
        let has_own_reads = has_objects && !awaits_examination;
        if !is_all_loaded || !has_own_reads {
            snapshot.unfinished.push(id.clone());
        }
        let mut is_urgent = has_reached_depth;
        if self.shows_unfinished_rows || has_own_reads {
            let diagnosed = self.rows.diagnose(&self.shared, store, &release, inputs.clone(), examined, is_outdated);
            is_urgent |= diagnosed.row.state.needs_attention() || interest.on_screen.contains(&diagnosed.row.id);
            snapshot.releases.push(diagnosed);
        }
        snapshot.unexamined += usize::from((is_needy && !has_reached_depth) || !has_objects);
        if !awaits_examination || !snapshot.is_loaded {
            return None;
        }
        // Finding out who made a release takes several round trips, which should not begin last if all are awaited.
        let is_slow = !self.publishes_early && release.claimants.is_empty();
        let priority = if inputs.is_focus {
            Priority::Focus
        } else if is_urgent || is_slow {
            Priority::Soon
        } else {
            Priority::Background
        };
        self.needy.insert(id.clone(), release);
        Some(Need { id, depth, inputs, priority })
    }
}

fn known_releases(store: &Store) -> Vec<Release> {
    let mut releases = store.releases();
    // Until the HelmReleases are in, every record would look as if nothing claimed it.
    if !store.has_loaded([Family::Flux, Family::Legacy].map(Feed::HelmReleases)) {
        releases.retain(|release| release.hr.found().is_some());
    }
    releases
}

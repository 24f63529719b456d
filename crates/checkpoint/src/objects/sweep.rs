//! Frees the objects that nothing refers to, and joins small packs.

use std::collections::{HashMap, HashSet};

use records::{Digest, Refusal};

use super::read::{FILE_SUFFIX, Objects, PACK_SUFFIX, Pack, Packed};
use super::write::FULL_PACK_SIZE;
use crate::limits::MAX_AGE;

/// Each session adds a small pack or two. Past this many, they are joined.
const MAX_SMALL_PACKS: usize = 48;
const SMALL_PACK_SIZE: u64 = FULL_PACK_SIZE / 8;

/// How much of a large pack must be garbage for the rest of it to be copied to a new one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sweep {
    /// A quarter, or any once the pack is as old as a session may be.
    Quick,
    /// Any.
    Thorough,
}

/// The sizes of the objects in one pack.
#[derive(Debug, Default, Clone, Copy)]
struct Usage {
    needed: u64,
    garbage: u64,
}

impl Objects {
    pub(crate) fn has_many_small_packs(&self) -> bool {
        self.packs.iter().filter(|pack| pack.size < SMALL_PACK_SIZE).count() > MAX_SMALL_PACKS
    }

    /// How many bytes a thorough [`keep_only`](Self::keep_only) would free.
    pub(crate) fn size_of_all_but(&self, needed: &HashSet<Digest>) -> u64 {
        let in_packs = self.usage(needed).into_values().map(|usage| usage.garbage);
        let files = self.files.iter().filter(|(digest, _)| !needed.contains(digest));
        in_packs.chain(files.map(|(_, size)| *size)).sum()
    }

    /// Each pack's usage, by its position.
    fn usage(&self, needed: &HashSet<Digest>) -> HashMap<usize, Usage> {
        let mut usages: HashMap<usize, Usage> = HashMap::new();
        for Packed { pack, entry } in &self.packed {
            let usage = usages.entry(*pack).or_default();
            if needed.contains(&entry.digest) {
                usage.needed += entry.length;
            } else {
                usage.garbage += entry.length;
            }
        }
        usages
    }

    /// Deletes the objects that are not `needed`. A pack is deleted only when all that is needed
    /// from it is safely in another. The caller holds the store's lock, and drops this afterwards.
    pub(crate) fn keep_only(
        &mut self,
        needed: &HashSet<Digest>,
        sweep: Sweep,
    ) -> Result<(), Refusal> {
        for digest in self.files.keys().filter(|digest| !needed.contains(digest)) {
            self.directory.remove(format!("{digest}{FILE_SUFFIX}"))?;
        }

        let usages = self.usage(needed);
        let joins_small_packs = self.has_many_small_packs();
        let mut rewritten = HashSet::new();
        for (position, pack) in self.packs.iter().enumerate() {
            let usage = usages.get(&position).copied().unwrap_or_default();
            let is_joined = joins_small_packs && pack.size < SMALL_PACK_SIZE;
            if is_joined || is_worth_rewriting(pack, usage, sweep) {
                rewritten.insert(position);
            }
        }

        let mut to_move: Vec<Packed> =
            self.packed.extract_if(.., |packed| rewritten.contains(&packed.pack)).collect();
        to_move.retain(|packed| needed.contains(&packed.entry.digest));
        to_move.sort_by_key(|packed| (packed.pack, packed.entry.offset));
        self.write(|writer| {
            for packed in &to_move {
                let bytes = writer.objects.read_packed(packed);
                writer.put(&bytes.map_err(Refusal::io("read a checkpoint's pack"))?)?;
            }
            Ok(())
        })?;
        for pack in rewritten.into_iter().filter_map(|position| self.packs.get(position)) {
            self.directory.remove(format!("{}{PACK_SUFFIX}", pack.name))?;
        }
        Ok(())
    }
}

fn is_worth_rewriting(pack: &Pack, Usage { needed, garbage }: Usage, sweep: Sweep) -> bool {
    if needed == 0 {
        return true;
    }
    let age =
        pack.file.metadata().and_then(|metadata| metadata.modified()).map(|time| time.elapsed());
    let is_old = matches!(age, Ok(Ok(age)) if age > MAX_AGE);
    let is_cheap = pack.size < SMALL_PACK_SIZE || garbage >= pack.size / 4;
    garbage > 0 && (sweep == Sweep::Thorough || is_cheap || is_old)
}

//! Threads that stay awake between phases of work too short to pay for a wake-up.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8};

use super::{Runtime, lock, pool};

type Phase<'a> = &'a (dyn Fn(usize) + Sync);

const IDLE: u8 = 0;
const OFFERED: u8 = 1;
const TAKEN: u8 = 2;

/// On a cache line of its own, so that each helper spins on its own copy.
#[derive(Default)]
#[repr(align(128))]
struct Seat {
    state: AtomicU8,
    /// Points to a `Phase` on the leader's stack.
    phase: AtomicPtr<()>,
}

pub struct Team {
    seats: Vec<Seat>,
    dismissed: AtomicBool,
    panicked: AtomicBool,
}

/// The leader's handle. It is not `Sync`, so only one phase runs at a time.
pub struct Leader<'a>(&'a Team, std::marker::PhantomData<std::cell::Cell<()>>);

impl Runtime<'_> {
    /// Runs `lead` on the calling thread, with a team of at most `wanted` members.
    pub fn team<R: Send>(&self, wanted: usize, lead: impl FnOnce(&Leader) -> R + Send) -> R {
        let members = if wanted > 1 { wanted.min(self.threads()) } else { 1 };
        let seats = (0..members).map(|_| Seat::default()).collect();
        let team = Team { seats, dismissed: false.into(), panicked: false.into() };
        if members == 1 {
            return lead(&Leader(&team, Default::default()));
        }
        let (lead, result) = (Mutex::new(Some(lead)), Mutex::new(None));
        pool::run(members, &|member| {
            if member > 0 {
                return team.serve(member);
            }
            let lead = lock(&lead).take().expect("there is one leader");
            let outcome =
                catch_unwind(AssertUnwindSafe(|| lead(&Leader(&team, Default::default()))));
            team.dismissed.store(true, Relaxed);
            *lock(&result) = Some(outcome);
        });
        let outcome = lock(&result).take().expect("the leader has run");
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Leader<'_> {
    pub fn members(&self) -> usize {
        self.0.seats.len()
    }

    /// Calls `phase` once with each member's number, and returns when all calls have.
    pub fn run(&self, phase: Phase) {
        let team = self.0;
        if team.seats.len() == 1 {
            return phase(0);
        }
        for seat in team.seats.iter().rev() {
            seat.phase.store((&raw const phase).cast_mut().cast(), Relaxed);
            seat.state.store(OFFERED, Release);
        }
        // The leader takes the share of any helper that is not running, so a busy machine
        // slows the work down but never stalls it.
        (0..team.seats.len()).for_each(|member| team.take(member));
        wait_until(|| team.seats.iter().all(|seat| seat.state.load(Acquire) == IDLE));
        assert!(!team.panicked.load(Relaxed), "a member of the team panicked");
    }
}

impl Team {
    fn serve(&self, member: usize) {
        let is_dismissed = || self.dismissed.load(Relaxed);
        while !is_dismissed() {
            wait_until(|| self.seats[member].state.load(Relaxed) == OFFERED || is_dismissed());
            self.take(member);
        }
    }

    fn take(&self, member: usize) {
        let seat = &self.seats[member];
        if seat.state.compare_exchange(OFFERED, TAKEN, AcqRel, Relaxed).is_ok() {
            // SAFETY: `Leader::run` set the pointer before the offer, and neither returns nor
            // unwinds until this seat is idle again, so the phase outlives this call.
            let phase = unsafe { *seat.phase.load(Relaxed).cast::<Phase>() };
            if catch_unwind(AssertUnwindSafe(|| phase(member))).is_err() {
                self.panicked.store(true, Relaxed);
            }
            seat.state.store(IDLE, Release);
        }
    }
}

fn wait_until(condition: impl Fn() -> bool) {
    let mut spins = 0;
    while !condition() {
        spins += 1;
        if spins < 1000 { std::hint::spin_loop() } else { std::thread::yield_now() }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;

    use super::*;
    use crate::kernels::simd::Level;

    #[test]
    fn every_share_of_every_phase_runs_once_and_in_order() {
        let done = AtomicUsize::new(0);
        Runtime::new(Level::available()[0], Some(5)).team(4, |leader| {
            for phase in 0..2000 {
                leader.run(&|member| {
                    done.fetch_add(1 << (16 * member), Relaxed);
                });
                assert_eq!(done.load(Relaxed), (phase + 1) * 0x0001_0001_0001_0001);
            }
        });
    }

    #[test]
    #[should_panic(expected = "a member of the team panicked")]
    fn a_panic_reaches_the_caller() {
        let runtime = Runtime::new(Level::available()[0], Some(2));
        runtime.team(2, |leader| leader.run(&|member| assert_eq!(member, 0)));
    }
}

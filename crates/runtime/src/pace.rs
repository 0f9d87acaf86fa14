//! How many writes to have under way: enough to keep the API server busy, and few enough that a lone
//! rotation does not queue behind them.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

/// What a write costs a small API server. One more fits under way for each such part of a round trip.
const COST: Duration = Duration::from_micros(500);
/// So many more keep the server from running dry.
const SPARE: f64 = 3.0;
const MOST: f64 = 64.0;
/// No distance explains a longer round trip.
const PROMPT: Duration = Duration::from_secs(1);
/// A server that answers nothing promptly for this long is slow for all, since the Lease is asked for more often.
const SLOW_AFTER: Duration = Duration::from_secs(5);

pub struct Pace {
    /// The round trip of a write that has the connection to itself.
    round_trip: Option<Duration>,
    /// Halved when the server asks for fewer or is slow, and raised by one for each round of writes that it takes.
    ceiling: f64,
    /// Each write under way holds a clone.
    under_way: Arc<()>,
    last_prompt_answer: Instant,
}

/// A write under way.
pub struct Write {
    _counted: Arc<()>,
    is_alone: bool,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            round_trip: None,
            ceiling: MOST,
            under_way: Arc::default(),
            last_prompt_answer: Instant::now(),
        }
    }
}

impl Pace {
    pub fn window(&self) -> usize {
        let fitting = self.round_trip.unwrap_or_default().div_duration_f64(COST);
        (fitting + SPARE).min(self.ceiling) as usize
    }

    pub fn is_server_slow(&self) -> bool {
        self.last_prompt_answer.elapsed() > SLOW_AFTER
    }

    /// Notes that a read or a write has been answered with `code`, or with 0 not at all.
    pub fn note_answer(&mut self, code: u16, time: Duration) {
        if code == 200 && time < PROMPT {
            self.last_prompt_answer = Instant::now();
        }
    }

    pub fn start(&self) -> Write {
        Write { is_alone: Arc::strong_count(&self.under_way) == 1, _counted: self.under_way.clone() }
    }

    /// Notes that `write` has been answered with `code`, or with 0 not at all.
    pub fn end(&mut self, write: Write, code: u16, time: Duration) {
        match code {
            _ if code == 429 || (time >= PROMPT && self.is_server_slow()) => {
                self.ceiling = (self.window() as f64 / 2.0).max(1.0);
            }
            200..300 if time < PROMPT => {
                self.ceiling = (self.ceiling + self.ceiling.recip()).min(MOST);
                // A write among others may have queued, so it can only show that the server is nearer.
                let known = self.round_trip.unwrap_or(time);
                self.round_trip = Some(time.min(if write.is_alone { (known * 7 + time) / 8 } else { known }));
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(pace: &mut Pace, is_alone: bool, code: u16, millis: u64) -> usize {
        let _other = (!is_alone).then(|| pace.start());
        pace.end(pace.start(), code, Duration::from_millis(millis));
        pace.window()
    }

    #[test]
    fn the_window_follows_the_distance_and_not_the_queue_that_it_causes() {
        let pace = &mut Pace::default();
        assert_eq!(write(pace, true, 200, 20), 43);
        assert_eq!(write(pace, false, 200, 2), 7);
        assert!((0..1000).all(|_| write(pace, false, 200, 50) == 7));
        assert!((0..100).any(|_| write(pace, true, 200, 50) == 64));
    }

    #[test]
    fn a_slow_write_never_widens_it_and_a_server_that_is_slow_for_all_narrows_it() {
        let pace = &mut Pace::default();
        write(pace, true, 200, 2);
        assert_eq!(write(pace, true, 200, 6000), 7);
        pace.last_prompt_answer -= 2 * SLOW_AFTER;
        assert_eq!([write(pace, true, 200, 6000), write(pace, true, 0, 30_000)], [3, 1]);
    }

    #[test]
    fn throttling_halves_it_and_successes_bring_it_back() {
        let pace = &mut Pace::default();
        write(pace, true, 200, 20);
        assert_eq!([(); 6].map(|()| write(pace, false, 429, 1)), [21, 10, 5, 2, 1, 1]);
        assert!((0..1000).any(|_| write(pace, false, 200, 20) == 43));
    }
}

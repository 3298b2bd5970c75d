"""Choose the thread count by timing, since the browser and other cells share the cores."""

from __future__ import annotations

import time

#: In seconds: the bounds on the interval between trials of another count, and a trial's length.
MIN_TRIAL_INTERVAL, MAX_TRIAL_INTERVAL, TRIAL_SECONDS = 0.1, 0.5, 0.012
#: The half-life of a timing, in seconds of work.
HALF_LIFE = 0.05
#: A lower count that was slower by this factor is not tried for this many seconds, unless the
#: current count slows down by the same factor.
SLOWDOWN_THRESHOLD, BACKOFF_SECONDS = 1.3, 5.0


class ThreadChooser:
    """Uses the count that was fastest recently, and periodically tries an adjacent one.

    A timing may be noisy: NumPy's own threads spin for 0.1 s after a product. Trials therefore
    follow a choice quickly, and then back off.
    """

    def __init__(self, max_threads: int) -> None:
        self.choices = sorted({max_threads, *(2**n for n in range(max_threads.bit_length()))})
        self._best = max_threads
        self._seconds_per_step: dict[int, float] = {}
        self._timed_at = dict.fromkeys(self.choices, 0.0)
        self._chosen_at = self._tried_at = self._backoff_until = self._best_seconds = 0.0

    def plan_steps(self, steps: int) -> list[tuple[int, int]]:
        """Split some steps into (thread count, steps) parts."""
        now = time.perf_counter()
        interval = min(
            max(self._tried_at - self._chosen_at, MIN_TRIAL_INTERVAL), MAX_TRIAL_INTERVAL
        )
        is_due = self._seconds_per_step and now >= self._tried_at + interval
        if not is_due or not (candidates := self._get_candidates(now)):
            return [(self._best, steps)]
        self._tried_at, candidate = now, min(candidates, key=self._timed_at.__getitem__)
        self._seconds_per_step.pop(candidate, None)
        trial = min(steps, 1 + int(TRIAL_SECONDS / self._seconds_per_step[self._best]))
        return [part for part in ((candidate, trial), (self._best, steps - trial)) if part[1]]

    def report_timing(self, thread_count: int, steps: int, seconds: float) -> None:
        is_first, now = not self._seconds_per_step, time.perf_counter()
        latest, decay = seconds / steps, 0.5 ** (seconds / HALF_LIFE)
        earlier = self._seconds_per_step.get(thread_count, latest)
        # Interference only adds time, so a faster timing replaces the estimate.
        self._seconds_per_step[thread_count] = min(decay * earlier + (1 - decay) * latest, latest)
        self._timed_at[thread_count] = now
        best = min(self._seconds_per_step, key=self._seconds_per_step.__getitem__)
        if is_first or best != self._best:
            self._best, self._chosen_at, self._tried_at, self._backoff_until = best, now, now, 0.0
        elif thread_count < best and latest > SLOWDOWN_THRESHOLD * self._seconds_per_step[best]:
            self._backoff_until = now + BACKOFF_SECONDS
            self._best_seconds = self._seconds_per_step[best]

    def _get_candidates(self, now: float) -> list[int]:
        index = self.choices.index(self._best)
        fewer, more = self.choices[:index][-1:], self.choices[index + 1 :][:1]
        is_steady = self._seconds_per_step[self._best] < SLOWDOWN_THRESHOLD * self._best_seconds
        return more if is_steady and now < self._backoff_until else fewer + more

"""Reductions and scans in which several threads, called lanes, share one line."""

from __future__ import annotations

from .hardware import BLOCK_THREADS, Hardware

#: One thread handles a line of up to this length.
MAX_SERIAL_LENGTH = 32
#: The terms that a lane loads in one round trip to memory.
LANE_TERMS = 8
#: The threads per multiprocessor beyond which more lanes add no parallelism.
RESIDENT_THREADS = 2_048

SOURCE = r"""
template <typename T> __device__ T get_maximum(T a, T b) { return a > b || a != a ? a : b; }

// The `count` threads, `stride` apart, that share a line. Every thread of the block must call each
// method, since they hold barriers.
struct Lanes {
    unsigned count, stride;
    __device__ unsigned get_index() const { return threadIdx.x / stride % count; }
    __device__ unsigned get_line() const {
        return threadIdx.x / (stride * count) * stride + threadIdx.x % stride;
    }

    // Lane 0 gets the sum or the maximum of the lanes' values.
    template <bool IS_MAXIMUM, typename T> __device__ T reduce(T value) const {
        T* own = (T*)shared_memory + threadIdx.x;
        *own = value;
        for (unsigned distance = count / 2; distance; distance /= 2) {
            __syncthreads();
            if (get_index() < distance) {
                T other = own[distance * stride];
                *own = value = IS_MAXIMUM ? get_maximum(value, other) : value + other;
            }
        }
        __syncthreads();
        return value;
    }

    // The sum of the preceding lanes' values. It is taken in order, so that running totals of
    // non-negative terms never decrease from one lane's segment to the next.
    template <typename T> __device__ T sum_preceding(T value) const {
        T* own = (T*)shared_memory + threadIdx.x;
        *own = value;
        __syncthreads();
        T total = 0;
        for (unsigned distance = get_index(); distance; distance--)
            total += *(own - distance * stride);
        return total;
    }
};
"""
SHARED_BYTES = 8 * BLOCK_THREADS


def count_lanes(line_count: int, length: int, is_packed: bool, hardware: Hardware) -> int:
    """A power of two. `is_packed` says that the terms of a line are adjacent in memory."""
    if length <= MAX_SERIAL_LENGTH:
        return 1
    capacity = hardware.multiprocessor_count * RESIDENT_THREADS // max(line_count, 1)
    # Coalesced loads need 8 adjacent lanes on a packed line, and otherwise 8 adjacent lines.
    low, high = (8, BLOCK_THREADS) if is_packed or line_count < 8 else (1, BLOCK_THREADS // 8)
    requested = max(low, min(length // LANE_TERMS, capacity, high))
    return 1 << (requested - 1).bit_length()

// The kernels that gather rows. _kernels.py says what each computes.

#include "../engine/groups.cuh"
#include "rows.cuh"

enum { APPEND, MERGE, ADD, MARK };

#define TABLES \
    const Index *__restrict__ places, unsigned *keys, Bits *sums, Index low, Index high, Index nodes

extern "C" __global__ void deposit_edges(PARTITION, TABLES, unsigned* lengths, Index mode, Index side,
                                         double scale, const Index* degrees, Bits* loops,
                                         Index has_degrees, Index has_loops) {
    for_each_edge(EDGES, [&](unsigned source, unsigned target, Index edge) {
        if (target < low || target >= high) return;
        const Bits weight = __double2ll_rn(weight_of(packed, nbytes, edge) * scale);
        if (source == target) {
            if (has_loops) atomicAdd(loops + target, weight);
            return;
        }
        if (has_degrees) {
            const Index busier = degrees[source] - degrees[target];
            if (busier < 0 || (busier == 0 && source > target)) return;
        }
        const Index base = places[target] - places[low];
        if (mode == APPEND) {
            keys[base + claim(lengths, target)] = source;
            return;
        }
        const unsigned capacity = places[Index(target) + 1] - places[target];
        const Index slot = base + claim_slot(keys + base, capacity, nodes, source);
        if (mode == ADD) atomicAdd(sums + slot, weight);
        if (mode == MARK) atomicOr(sums + slot, Bits(1) << side);
    });
}

extern "C" __global__ void __launch_bounds__(THREADS)
    deposit_rows(ROWS, TABLES, const unsigned* __restrict__ groups) {
    const auto wanted = [&](unsigned node) { return low <= groups[node] && groups[node] < high; };
    for_each_row(OWN_ROWS, wanted, [&](Team team, Row row) {
        const Index group = groups[row.node], base = places[group] - places[low];
        const unsigned capacity = places[group + 1] - places[group];
        for (Index entry = team.rank; entry < row.length; entry += team.size) {
            const unsigned other = groups[row.neighbour(entry)];
            const Bits weight = row.weight(entry);
            if (other != group)
                atomicAdd(sums + base + claim_slot(keys + base, capacity, nodes, other), weight);
        }
    });
}

// A warp makes 32 masks, and each of its lanes keeps one.
extern "C" __global__ void mark_slots(Index count, const unsigned* keys, Index slots, unsigned* masks,
                                      unsigned* totals) {
    const Index lane = threadIdx.x % 32, start = (thread_number() - lane) * 32 + lane;
    unsigned mask = 0;
#pragma unroll
    for (int step = 0; step < 32; step++) {
        const Index slot = start + 32 * step;
        const unsigned filled = __ballot_sync(ALL, slot < slots && keys[slot] != EMPTY);
        if (step == lane) mask = filled;
    }
    if (thread_number() < count) masks[thread_number()] = mask, totals[thread_number()] = __popc(mask);
}

__device__ unsigned keys_before(Index slot, const unsigned* masks, const unsigned* totals) {
    return totals[slot / 32] - __popc(masks[slot / 32] >> slot % 32);
}

extern "C" __global__ void measure(Index count, const Index* places, const unsigned* masks,
                                   const unsigned* totals, unsigned* lengths) {
    const Index row = thread_number();
    if (row < count)
        lengths[row] = keys_before(places[row + 1] - places[0], masks, totals) -
                       keys_before(places[row] - places[0], masks, totals);
}

// A block's entries leave it as whole lines, which matters where they cross the link.
extern "C" __global__ void __launch_bounds__(THREADS)
    close_up(Index slots, const unsigned* keys, const Bits* sums, const unsigned* masks,
             const unsigned* totals, unsigned* entries) {
    __shared__ unsigned words[WIDTH * THREADS];
    const Index slot = thread_number(), head = slot - threadIdx.x;
    const Index before = keys_before(head, masks, totals);
    const Index count = WIDTH * (keys_before(min(head + THREADS, slots), masks, totals) - before);
    if (slot < slots && keys[slot] != EMPTY) {
        unsigned* entry = words + WIDTH * (keys_before(slot, masks, totals) - before);
        entry[0] = keys[slot];
        for (int word = 1; word < WIDTH; word++) entry[word] = sums[slot] >> 32 * (word - 1);
    }
    __syncthreads();
    for (Index word = threadIdx.x; word < count; word += THREADS)
        entries[WIDTH * before + word] = words[word];
}

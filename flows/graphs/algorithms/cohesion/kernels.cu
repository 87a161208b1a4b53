// The kernels of triangles and cores. _kernels.py says what each computes.

#include "../../engine/groups.cuh"
#include "../../rows/rows.cuh"

// A team puts a piece of its row in a table, with a filter of bits in front. Each of its warps then
// takes a held neighbour, and looks up that one's row.
extern "C" __global__ void __launch_bounds__(THREADS)
    count_triangles(ROWS, const unsigned* __restrict__ held, Index held_first, Index held_last,
                    Bits* triangles, Bits* links, unsigned* degrees) {
    constexpr int SLOTS = 2 * THREADS * 4, MARKED = WIDTH > 1 ? SLOTS : WARPS;
    __shared__ unsigned all_keys[SLOTS], all_found[SLOTS], all_filter[SLOTS], all_linked[MARKED];
    __shared__ unsigned char all_ways[MARKED];
    const auto has_edges = [&](unsigned vertex) { return starts[Index(vertex) + 1] > starts[vertex]; };

    for_each_row(OWN_ROWS, has_edges, [&](Team team, Row row) {
        unsigned *keys = team.part(all_keys), *found = team.part(all_found);
        unsigned *filter = team.part(all_filter), *linked = team.part(all_linked);
        unsigned char* ways = team.part(all_ways);
        const unsigned lane = threadIdx.x % 32, piece = 4 * team.size;
        Bits own = 0, own_links = 0;
        unsigned edges = 0;
        for (Index entry = team.rank; entry < row.length; entry += team.size) {
            const unsigned middle = row.neighbour(entry);
            if (held_first <= middle && middle < held_last) edges++, atomicAdd(degrees + middle, 1);
        }
        edges = team.sum(edges);
        if (team.rank == 0 && edges) atomicAdd(degrees + row.node, edges);

        for (unsigned start = 0; edges && row.length > 1 && start < row.length; start += piece) {
            const unsigned stop = min(start + piece, row.length), slots = 2 * (stop - start);
            for (unsigned slot = team.rank; slot < slots; slot += team.size) {
                keys[slot] = EMPTY, found[slot] = filter[slot] = 0;
                if (WIDTH > 1) linked[slot] = 0;
            }
            team.sync();
            for (unsigned entry = start + team.rank; entry < stop; entry += team.size) {
                const unsigned top = row.neighbour(entry), bit = slot_for(top, 32 * slots);
                const unsigned slot = claim_slot(keys, slots, Index(1) << 32, top);
                atomicOr(filter + bit / 32, 1u << bit % 32);
                if (WIDTH > 1) ways[slot] = __popc(row.weight(entry));
            }
            team.sync();

            for (unsigned entry = team.rank / 32; entry < row.length; entry += team.size / 32) {
                const unsigned middle = row.neighbour(entry);
                if (middle < held_first || middle >= held_last) continue;
                const Row other(starts, held, held_first, middle);
                const unsigned near_ways = __popc(row.weight(entry));
                unsigned shared = 0, shared_links = 0;
#pragma unroll 4
                for (unsigned place = lane; place < other.length; place += 32) {
                    const unsigned top = other.neighbour(place), bit = slot_for(top, 32 * slots);
                    if (!(filter[bit / 32] >> bit % 32 & 1)) continue;
                    unsigned slot = bit / 32;
                    while (keys[slot] != top && keys[slot] != EMPTY) slot = slot + 1 < slots ? slot + 1 : 0;
                    if (keys[slot] == EMPTY) continue;
                    shared++, atomicAdd(found + slot, 1);
                    if (WIDTH == 1) continue;
                    own_links += __popc(other.weight(place)), shared_links += ways[slot];
                    atomicAdd(linked + slot, near_ways);
                }
                own += shared;
                if (!__any_sync(ALL, shared)) continue;
                shared = Team(32).sum(shared);
                if (lane == 0) atomicAdd(triangles + middle, Bits(shared));
                if (WIDTH > 1) shared_links = Team(32).sum(shared_links);
                if (WIDTH > 1 && lane == 0) atomicAdd(links + middle, Bits(shared_links));
            }
            team.sync();
            for (unsigned slot = team.rank; slot < slots; slot += team.size) {
                if (found[slot]) atomicAdd(triangles + keys[slot], Bits(found[slot]));
                if (WIDTH > 1 && found[slot]) atomicAdd(links + keys[slot], Bits(linked[slot]));
            }
            team.sync();
        }
        own = team.sum(own);
        if (team.rank == 0 && own) atomicAdd(triangles + row.node, own);
        if (WIDTH > 1) own_links = team.sum(own_links);
        if (team.rank == 0 && own_links) atomicAdd(links + row.node, own_links);
    });
}

// Other teams write estimates while this one reads them.
__device__ unsigned fresh(const unsigned* value) { return __ldcg(value); }

// The h-index of a row's estimates, if it is below `high`; `support` gets how many reach `high`.
// Each pass makes a histogram of the range in which it lies, and narrows that to one bin.
__device__ unsigned h_index(Team team, Row row, const unsigned* cores, unsigned high, unsigned* bins,
                            unsigned& support) {
    const unsigned lane = threadIdx.x % 32, most = 8 * team.size;
    for (unsigned low = 0; low < high;) {
        const int shift = max(0, 32 - __clz((high - low - 1) / most));
        const unsigned count = ((high - low - 1) >> shift) + 1;
        for (unsigned bin = team.rank; bin < count; bin += team.size) bins[bin] = 0;
        team.sync();
        unsigned above = 0;
#pragma unroll 4
        for (Index entry = team.rank; entry < row.length; entry += team.size) {
            const unsigned core = fresh(cores + row.neighbour(entry));
            if (core >= high) above++;
            else if (core >= low) atomicAdd(bins + ((core - low) >> shift), 1);
        }
        support = above = team.sum(above);
        team.sync();
        if (above >= high) break;

        int reached = 0;  // the highest bin that has enough in it and above it. Each warp looks.
        for (int top = count - 1; top >= 0; top -= 32) {
            const int bin = top - lane;
            unsigned total = bin >= 0 ? bins[bin] : 0;
            for (int reach = 1; reach < 32; reach *= 2) {
                const unsigned other = __shfl_up_sync(ALL, total, reach);
                if (lane >= reach) total += other;
            }
            const unsigned enough = __ballot_sync(ALL, bin >= 0 && above + total >= low + (bin << shift));
            if (enough) {
                reached = top + 1 - __ffs(enough);
                break;
            }
            above += __shfl_sync(ALL, total, 31);
        }
        team.sync();
        low += reached << shift;
        high = min(high - 1, low + (1 << shift) - 1);
    }
    return high;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    lower_cores(ROWS, unsigned* cores, int* slack, Index chase, Bits* lowered) {
    constexpr int CHASED = 128;  // vertices that wait for a warp; any more are left for the next sweep
    __shared__ unsigned all_bins[8 * THREADS], all_waiting[WARPS * CHASED];
    const auto lacks = [&](unsigned vertex) { return slack[vertex] < 0; };
    unsigned falls = 0;

    for_each_row(OWN_ROWS, lacks, [&](Team team, Row row) {
        unsigned* waiting = team.part(all_waiting);
        for (int depth = 0;; row = Row(starts, entries, first, waiting[--depth])) {
            if (team.rank == 0) slack[row.node] = 0;
            const unsigned old = team.sum(team.rank ? 0 : fresh(cores + row.node));
            unsigned support = 0;
            const unsigned now = h_index(team, row, cores, old, team.part(all_bins), support);
            if (team.rank == 0 && now == old) atomicAdd(slack + row.node, support - old);
            if (team.rank == 0 && now < old) atomicMin(cores + row.node, now), slack[row.node] = -1, falls++;
            if (chase) __threadfence();
            team.sync();

            for (Index start = 0; now < old && start < row.length; start += team.size) {
                const bool inside = start + team.rank < row.length;
                const unsigned other = inside ? row.neighbour(start + team.rank) : 0;
                const unsigned core = inside ? fresh(cores + other) : 0;
                const bool passed = now < core && core <= old && __ldcg(slack + other) >= 0;
                const bool spent = passed && atomicSub(slack + other, 1) == 0;
                if (!chase || team.size > 32) continue;
                const bool near = spent && first <= other && other < last &&
                                  starts[Index(other) + 1] - starts[other] <= SHORT;
                const unsigned all = __ballot_sync(ALL, near);
                const int place = depth + __popc(all & (1u << team.rank) - 1);
                if (near && place < CHASED) waiting[place] = other;
                depth = min(CHASED, depth + __popc(all));
            }
            team.sync();
            if (!depth) break;
        }
    });
    if (falls) atomicAdd(lowered, Bits(falls));
}

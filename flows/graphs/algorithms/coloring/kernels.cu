// Coloring's kernels. _kernels.py says what each computes, and _problem.py has the constants.

#include "../../engine/groups.cuh"

typedef unsigned long long Word;

enum { SMALLEST, ABOVE, REUSED };
constexpr unsigned FINAL = 1u << 31, NONE = ALL;
constexpr int BAND = 64, WARPS = THREADS / 32;

__device__ int lane_number() { return threadIdx.x & 31; }
__device__ unsigned lanes_before() { return (1u << lane_number()) - 1; }

template <class Join> __device__ unsigned across_warp(unsigned value, Join join) {
    for (int reach = 16; reach; reach /= 2) value = join(value, __shfl_xor_sync(ALL, value, reach));
    return value;
}
__device__ unsigned least_of(unsigned value) {
    return across_warp(value, [](unsigned a, unsigned b) { return min(a, b); });
}
__device__ unsigned most_of(unsigned value) { return ~least_of(~value); }
__device__ unsigned union_of(unsigned value) {
    return across_warp(value, [](unsigned a, unsigned b) { return a | b; });
}

extern "C" __global__ void count_pairs(PARTITION, Index matrix, Word* table, Index slots,
                                       Index share, Index shares, unsigned* degrees,
                                       unsigned* full) {
    UNBUNDLE
    for_each_edge(EDGES, [&](unsigned source, unsigned target, Index) {
        const unsigned one = matrix ? source : min(source, target), other = source ^ target ^ one;
        const Word key = ~(Word(other) << 32 | one), hashed = mix_bits(key);
        if ((hashed >> 32) * shares >> 32 != share || (one == other && !matrix)) return;
        Index slot = (hashed & ALL) * slots >> 32;
        for (Index tries = 0; tries < slots; tries++, slot = slot + 1 < slots ? slot + 1 : 0) {
            const Word found = atomicCAS(table + slot, 0, key);
            if (!found) claim(degrees, other);
            if (!found && !matrix) claim(degrees, one);
            if (!found || found == key) return;
        }
        *full = 1;
    });
}

__device__ unsigned scramble(unsigned bits) {
    bits = (bits ^ bits >> 16) * 0x85ebca6b;
    bits = (bits ^ bits >> 13) * 0xc2b2ae35;
    return bits ^ bits >> 16;
}

extern "C" __global__ void hash_places(Index count, const unsigned* numbers, Index first, Index seed,
                                       unsigned* ties) {
    const Index i = thread_number();
    if (i < count) ties[numbers[i]] = scramble(scramble(first + i) + seed);
}

extern "C" __global__ void pick_keys(Index count, const unsigned* keys, const unsigned* ties,
                                     Word low, Word high, Index room, Word* picked,
                                     unsigned* vertices, unsigned* found) {
    const Index vertex = thread_number();
    if (vertex >= count) return;
    const Word whole = Word(~keys[vertex]) << 32 | ties[vertex];
    if (whole < low || whole > high) return;
    const unsigned place = claim(found, 0);
    if (place < room) picked[place] = whole, vertices[place] = vertex;
}

extern "C" __global__ void assign_ranks(Index count, const unsigned* permutation,
                                        const unsigned* vertices, Index first, unsigned* keys,
                                        unsigned* ranks) {
    if (thread_number() >= count) return;
    const unsigned vertex = vertices[permutation[thread_number()]];
    keys[vertex] = NONE, ranks[vertex] = first + thread_number();
}

#define LISTS const unsigned *ranks, Index first, Index stop, unsigned *cursors, unsigned *lists

extern "C" __global__ void list_selves(Index count, LISTS) {
    const Index vertex = thread_number();
    if (vertex >= count || ranks[vertex] < first || ranks[vertex] >= stop) return;
    const unsigned place = cursors[ranks[vertex]]++;
    if (lists) lists[place] = vertex;
}

extern "C" __global__ void list_edges(PARTITION, Index nets, Index mirrored, LISTS) {
    UNBUNDLE
    const auto offer = [&](unsigned other, unsigned owner) {
        const unsigned rank = ranks[owner];
        if (rank < first || rank >= stop) return;
        const unsigned entry = nets ? other : ranks[other];
        if (!nets && entry >= rank) return;
        const unsigned place = claim(cursors, rank);
        if (lists) lists[place] = entry;
    };
    for_each_edge(EDGES, [&](unsigned source, unsigned target, Index) {
        offer(source, target);
        if (mirrored) offer(target, source);
    });
}

#define WINDOW Index first, const unsigned *ends, unsigned *lists

__device__ unsigned above_or_reused(Index rule, unsigned table, unsigned top) {
    return rule == ABOVE || table == ALL ? top : __ffs(~table) - 1;
}

// A warp for each vertex. In each round it looks at the neighbours that it still waits for, and
// drops those that have a color. Until it has one itself, it shows the least that it could take;
// so it commits as soon as all that it waits for have shown that they will take a higher one.
//
// Blocks take their vertices by ticket. So all that a warp waits for have started, and it is safe
// for it to spin: the graph's depth then costs no launches.
extern "C" __global__ void __launch_bounds__(THREADS)
    color_window(Index count, Index rule, WINDOW, volatile unsigned* states, unsigned* tickets) {
    constexpr int SPAN = 32 * 32, LOADS = 4;  // colors that have bits at a time; loads in flight
    __shared__ unsigned ticket, all_taken[WARPS][32];
    if (!threadIdx.x) ticket = atomicAdd(tickets, 1);
    unsigned* taken = all_taken[threadIdx.x / 32];
    const int lane = lane_number();
    taken[lane] = 0;
    __syncthreads();
    const Index place = Index(ticket) * WARPS + threadIdx.x / 32;
    if (place >= count) return;

    unsigned* list = lists + (place ? ends[place - 1] : 0);
    unsigned waiting = lists + ends[place] - list, base = 0, top = 0, color;
    const auto smallest_free = [&] {
        __syncwarp();
        const unsigned own = taken[lane];
        return base + least_of(own == ALL ? SPAN : 32 * lane + __ffs(~own) - 1);
    };
    while (true) {
        unsigned kept = 0, least = NONE;
        for (unsigned at = 0; at < waiting; at += 32 * LOADS) {
            unsigned ranks[LOADS], seen[LOADS];
#pragma unroll
            for (int load = 0; load < LOADS; load++)
                ranks[load] = at + 32 * load + lane < waiting ? list[at + 32 * load + lane] : NONE;
#pragma unroll
            for (int load = 0; load < LOADS; load++)
                seen[load] = ranks[load] == NONE ? 0 : states[ranks[load]];
            __syncwarp();
#pragma unroll
            for (int load = 0; load < LOADS; load++) {
                if (at + 32 * load >= waiting) break;
                const unsigned bound = seen[load] & ~FINAL;
                const bool known = seen[load] & FINAL && (rule != SMALLEST || bound < base + SPAN);
                const unsigned bit = rule == SMALLEST ? bound - base : bound % 32;
                if (known && bit < SPAN) atomicOr(taken + bit / 32, 1u << bit % 32);
                if (known) top = max(top, bound + 1);
                const bool keep = ranks[load] != NONE && !known;
                const unsigned keeping = __ballot_sync(ALL, keep);
                if (keep) list[kept + __popc(keeping & lanes_before())] = ranks[load];
                if (keep) least = min(least, bound);
                kept += __popc(keeping);
            }
            if (rule == SMALLEST && at + 32 * LOADS < waiting && at % 1024 == 0) {
                color = smallest_free();  // a hub's neighbours need not wait for its whole list
                if (!lane) states[first + place] = color;
            }
        }
        waiting = kept, color = smallest_free();
        if (rule != SMALLEST) {
            color = above_or_reused(rule, taken[0], most_of(top));
            if (!waiting) break;
        } else if (color == base + SPAN) {
            taken[lane] = 0, base += SPAN;
        } else if (least_of(least) > color) {
            break;
        }
        if (rule == SMALLEST && !lane) states[first + place] = color;
        __nanosleep(64);
        __syncwarp();
    }
    if (!lane) states[first + place] = FINAL | color;
}

// A round for nets is two launches, over `size` vertices from the first that is still waiting. Each
// bids its rank for its nets, and those that win all of theirs commit.
struct Rounds { unsigned fronts[2], put_off; };
#define BIDS \
    Index size, Index count, Index turn, Index base, WINDOW, unsigned *owners, unsigned *states, Rounds *rounds

// Returns from the kernel unless this warp has a vertex that is waiting.
#define TAKE_BIDDER                                                                             \
    const Index place = rounds->fronts[turn] + thread_number() / 32;                            \
    if (thread_number() / 32 >= size || place >= count || states[first + place] > base) return; \
    const unsigned start = (place ? ends[place - 1] : 0) + lane_number(), stop = ends[place];

extern "C" __global__ void reserve_nets(BIDS) {
    if (!thread_number()) rounds->fronts[!turn] = min(rounds->fronts[turn] + size, count);
    TAKE_BIDDER
    for (unsigned at = start; at < stop; at += 32)
        if (owners[lists[at]] > place) atomicMin(owners + lists[at], unsigned(place));
}

extern "C" __global__ void commit_nets(BIDS, Index rule, volatile Word* words) {
    TAKE_BIDDER
    Word taken = 0;
    unsigned top = 0;
    bool lost = false;
    for (unsigned at = start; at < stop; at += 32) {
        const Word word = words[lists[at]];
        taken |= word, top = max(top, unsigned(word >> 32)), lost |= owners[lists[at]] != place;
    }
    // Only earlier vertices can have set bits, so a full band is certain even without the nets.
    taken = Word(union_of(taken >> 32)) << 32 | union_of(taken), top = most_of(top);
    const bool full = rule == SMALLEST && !~taken;
    if (__any_sync(ALL, lost) && !full) {
        if (!lane_number() && place < rounds->fronts[!turn]) atomicMin(rounds->fronts + !turn, unsigned(place));
        return;
    }
    const unsigned color =
        rule == SMALLEST ? base + __ffsll(~taken) - 1 : above_or_reused(rule, taken, top);
    __syncwarp();
    for (unsigned at = start; at < stop; at += 32) {
        const unsigned net = lists[at];
        if (owners[net] == place) owners[net] = NONE;
        if (full) continue;
        const Word word = words[net], reached = max(unsigned(word >> 32), color + 1);
        words[net] = rule == SMALLEST ? word | 1ull << color % BAND
                                      : reached << 32 | (word & ALL) | 1u << color % 32;
    }
    if (lane_number()) return;
    states[first + place] = full ? base + BAND : FINAL | color;
    if (full) atomicAdd(&rounds->put_off, 1);
}

extern "C" __global__ void harvest(Index count, unsigned* ranks, const unsigned* states, Index retire,
                                   unsigned* colors) {
    const Index vertex = thread_number();
    if (vertex >= count || ranks[vertex] == NONE) return;
    const unsigned state = states[ranks[vertex]];
    if (!(state & FINAL)) return;
    if (retire) ranks[vertex] = NONE;
    colors[vertex] = state - FINAL;
}
